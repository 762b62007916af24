"""What every format must do, wherever its model is kept."""

import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
import yaml

from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import make_plan
from modelet.errors import ModelLoadFailed, ModelNotFound, StartupError
from modelet.formats import FORMATS
from modelet.formats.contents import runs_code
from modelet.gate.pin import pin_of
from modelet.spec.formats import SUPPORT, Format
from tests.support.cli import modelet
from tests.support.in_process import manage, serve_in_process, sources_at
from tests.support.resources import a_service
from tests.support.stores.fetching import contents, fetch, tar_of
from tests.support.stores.site import file_reply


@pytest.fixture
def assert_serves(name, sample):
    def assert_serves(path):
        client = serve_in_process(path, **sample.fields)
        assert client.manager.catalog.first.files.format == name
        assert client.answer("predict", instances=sample.instances) == sample.predictions
        return client

    return assert_serves


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "iris"


@pytest.fixture
def model(write, folder):
    return write(folder)


def service_file(model, sample, folder):
    service = a_service(model={"uri": str(model), **sample.fields})
    (file := folder / "service.yaml").write_text(yaml.safe_dump(service))
    return file


def test_the_table_and_the_spec_name_the_same_formats():
    assert [each.name for each in FORMATS.values()] == [*FORMATS] == [*SUPPORT]
    assert tuple(FORMATS) == get_args(Format)


def test_reading_the_table_imports_no_backend():
    code = "import sys, modelet.formats.unsupported; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert {"modelet.backends", "numpy", "onnx", "tensorflow"}.isdisjoint(imported)


def test_it_runs_code_only_if_its_resource_says_so(model):
    """Or the container with the stores' credentials would load it. A sample sets no field."""
    assert not runs_code(model)


def test_no_file_alone_picks_a_format_that_always_runs_code():
    signs = [(f.suffixes, f.markers, f.recognises) for f in FORMATS.values() if f.runs_code]

    assert signs == [((), (), None)] * len(signs)


def test_it_is_served_by_its_own_path(model, assert_serves):
    assert_serves(model)


def test_it_is_found_in_a_folder_among_other_files(model, folder, assert_serves):
    (folder / "README.md").write_text("A model.")

    assert fetch(folder).model == model
    assert_serves(folder)


def test_it_is_found_in_numbered_versions(write, folder, assert_serves):
    write(folder / "1")
    newest = write(folder / "2")

    served = assert_serves(folder).manager.catalog.first

    assert (served.version, served.files.model) == (2, newest)


def test_it_is_found_in_a_folder_of_models(write, folder, name, sample):
    write(folder / "a/1")
    write(folder / "b/1")

    if sample.fields:  # Nodes cannot be named for a whole folder of models.
        found = {
            e.name: e.store.open(max(e.list_versions()), e.spec, int).format
            for e in sources_at(folder)
        }
    else:
        found = {each.name: each.files.format for each in manage(folder).catalog.versions()}

    assert found == {"a": name, "b": name}


def test_it_is_found_in_an_archive(model, folder, tmp_path, assert_serves):
    packed = {f"iris/{path}": content for path, content in contents(folder).items()}
    (tmp_path / "iris.tgz").write_bytes(tar_of(packed))

    assert_serves(fetch(tmp_path / "iris.tgz").root)


def test_only_its_own_files_come_from_the_hub(model, folder, hub, name, assert_serves):
    hub.push("README.md", "model.safetensors", **contents(folder))

    files = fetch("hf://owner/model")

    assert (files.format, contents(files.root)) == (name, contents(folder))
    assert_serves(files.root)


def test_it_comes_whole_from_a_web_server(model, folder, start_site, assert_serves):
    """A folder cannot be listed there, so it comes as an archive."""
    files = contents(folder) | {"iris.tgz": tar_of(contents(folder))}
    site = start_site(lambda request: file_reply(request, files.get(request.path[1:])))

    assert_serves(fetch(f"{site.url}/{model.name if model.is_file() else 'iris.tgz'}").root)


def test_its_metadata_is_given_by_the_open_inference_protocol(model, assert_serves):
    client = assert_serves(model)

    assert client.get("/v2/models/m").json()["platform"]
    assert client.get("/v2/models/m/config").json()["backend"]


def test_the_pin_covers_each_of_its_files(model, folder):
    pinned = pin_of(sources_at(model), [])
    for path, content in contents(folder).items():
        (folder / path).write_bytes(content + b" ")
        assert not pinned.admits(pin_of(sources_at(model), [])), path
        (folder / path).write_bytes(content)

    assert pinned.admits(pin_of(sources_at(model), []))


def test_its_checks_and_contract_are_kept_as_a_stable_model_and_as_a_canary(
    model, sample, name, tmp_path
):
    def check(predictions):
        request, response = {"instances": sample.instances}, {"predictions": predictions}
        checks = [{"name": "known", "request": request, "expect": {"response": response}}]
        fields = {"uri": str(model), "checks": checks, **sample.fields}
        fields |= {"format": name} if SUPPORT[name].image else {}
        service = a_service(model=fields, canary={"percent": 10, "model": fields})
        (file := tmp_path / "service.yaml").write_text(yaml.safe_dump(service))
        return modelet("check", file, "--against", file).stdout

    assert check(sample.predictions).count("passes") == 2
    with pytest.raises(StartupError, match="known"):
        check(np.add(sample.predictions, 1).tolist())


@pytest.mark.parametrize(
    "name", [n for n in FORMATS if FORMATS[n].is_translated_file], indirect=True
)
def test_export_writes_what_answers_as_a_translated_model_does(model, name, sample, tmp_path):
    modelet("export", service_file(model, sample, tmp_path), "-o", tmp_path / "exported")

    client = serve_in_process(tmp_path / "exported")
    assert client.manager.catalog.first.files.format == FORMATS[name].translation.into
    assert client.answer("predict", instances=sample.instances) == sample.predictions


def test_inspect_names_its_format(model, name):
    assert name in modelet("inspect", model).stdout


def test_a_git_lfs_pointer_in_its_place_is_refused(model, name):
    file = model if model.is_file() else model / FORMATS[name].markers[0]
    file.write_text("version https://git-lfs.github.com/spec/v1\n")

    with pytest.raises(ModelLoadFailed, match="Git LFS pointer"):
        manage(model)


def test_a_folder_without_a_model_is_told_what_to_hold(name, tmp_path):
    (tmp_path / "README.md").write_text("No model.")

    with pytest.raises(ModelNotFound) as raised:
        fetch(tmp_path)

    assert (*FORMATS[name].suffixes, *FORMATS[name].markers)[0] in str(raised.value)


def test_init_declares_it_where_that_picks_an_image(model, name):
    written = yaml.safe_load(modelet("init", model).stdout)["spec"]["model"]

    assert written.get("format") == (name if SUPPORT[name].image else None)


@pytest.mark.parametrize("load", [True, False])
def test_deploy_uploads_all_of_it_for_an_image_that_runs_it(
    model, folder, name, sample, tmp_path, load
):
    options = DeployOptions(to="s3://models", load=load)
    target = service_file(model, sample, tmp_path) if sample.fields else model

    (service,) = make_plan(str(target), options, tmp_path).services

    members = service.uploads[0].package.members
    assert {path: file.read_bytes() for path, file in members.items()} == contents(folder)
    declared = service.resource["spec"]["model"].get("format")
    assert declared == (name if SUPPORT[name].image else None)
