"""Safetensors also lie beside models of other formats, which are served as if they did not."""

import pytest

from modelet.advice import PEFT_ADAPTER
from modelet.cli.deploy.package import gather
from modelet.cli.target import read_target
from modelet.errors import ModelLoadFailed, ModelNotFound
from modelet.formats.unsupported import explain_repository, refuse_unsupported
from modelet.spec.model import Model
from modelet.storage.stores.buckets.versions import unwanted_versions
from tests.support.in_process import sources_at
from tests.support.stores.fetching import fetch, refusal, write_files
from tests.support.stores.fixtures import start_site  # noqa: F401
from tests.support.stores.site import file_reply

INDEX = "model.safetensors.index.json"
_CONTENTS = {
    ".safetensors": b'\x08\0\0\0\0\0\0\0{"a": 1}',
    ".ubj": b"{i\x07learner",
    ".pkl": b"\x80\x04]\x94.",
    "index.json": b'{"weight_map": {"a": "1.safetensors"}}',
}


def write(folder, names):
    """Every model.safetensors gets its config.json."""
    names = {*names.split()}
    names |= {n.rpartition("model.")[0] + "config.json" for n in names if "model.safet" in n}
    content = {
        n: next((c for end, c in _CONTENTS.items() if n.endswith(end)), b"{}") for n in names
    }
    return write_files(folder, content)


def found(folder, **fields):
    opened = (
        source.store.open(version, source.spec, lambda: None)
        for source in sources_at(folder, **fields)
        for version in sorted(source.list_versions())
    )
    return [f"{each.format} {each.model.relative_to(folder)}" for each in opened]


@pytest.mark.parametrize(
    ("names", "models"),
    [
        ("model.safetensors pytorch_model.bin 2_Dense/model.safetensors", ["Transformers ."]),
        (f"{INDEX} 1.safetensors", ["Transformers ."]),
        ("model.safetensors runs/1/events checkpoint-5/model.safetensors", ["Transformers ."]),
        ("1/model.safetensors logs/2/events", ["Transformers 1"]),
        ("a/1/model.onnx b/1/model.safetensors", ["ONNX a/1/model.onnx", "Transformers b/1"]),
        ("model.safetensors net.onnx", ["ONNX net.onnx"]),
        ("model.safetensors onnx/model.onnx", ["ONNX onnx/model.onnx"]),
        ("model.safetensors saved_model.pb", ["SavedModel ."]),
        ("model.safetensors model.ubj", ["XGBoost model.ubj"]),
        ("model.safetensors 1/model.onnx", ["ONNX 1/model.onnx"]),
        ("model.safetensors 1/trees.ubj", ["XGBoost 1/trees.ubj"]),
        ("a/1/model.onnx source/model.safetensors", ["ONNX a/1/model.onnx"]),
    ],
)
def test_they_count_where_there_is_no_other_model(tmp_path, names, models):
    assert found(write(tmp_path, names)) == models


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("model.safetensors head.pkl", "'head.pkl', 'model.safetensors'"),
        ("a.onnx b.onnx model.safetensors", "'b.onnx', 'model.safetensors'"),
        ("inner/model.safetensors", "'inner/model.safetensors'"),
        ("1/model.onnx 2/model.safetensors", "set spec.model.format to Transformers"),
        ("model.safetensors 1/model.safetensors", "both a model and numbered versions"),
        ("a/1/model.safetensors b/model.safetensors", "'b' has no numbered version"),
    ],
)
def test_an_unclear_folder_is_refused_with_its_choices(tmp_path, names, words):
    with pytest.raises(ModelNotFound, match=words):
        found(write(tmp_path, names))


@pytest.mark.parametrize("marker", ["model.safetensors", INDEX])
def test_naming_them_picks_them_beside_an_onnx_file(tmp_path, marker):
    folder = write(tmp_path / "bert", f"{marker} model.onnx")
    target = read_target(str(folder / marker))

    assert fetch(folder, file=marker).format == fetch(folder / marker).format == "Transformers"
    assert (target.name, gather(target.models[0], tmp_path).file) == ("bert", marker)


def test_naming_them_never_gives_the_saved_model_of_their_folder(tmp_path):
    write(tmp_path, "model.safetensors saved_model.pb")

    assert "a folder of its own" in refusal("InvalidSpec", tmp_path, file="model.safetensors")


def test_naming_the_shards_never_gives_the_single_file_that_an_earlier_save_left(tmp_path):
    write(tmp_path, f"model.safetensors {INDEX} 1.safetensors")

    assert "remove the older" in refusal("InvalidSpec", tmp_path, file=INDEX)
    assert "remove the older" in refusal("InvalidSpec", tmp_path / INDEX)
    assert fetch(tmp_path, file="model.safetensors").model == tmp_path


@pytest.mark.parametrize(
    ("names", "remedy"),
    [
        ("adapter_config.json adapter_model.safetensors optimizer.pt", PEFT_ADAPTER),
        ("config.json model.fp16.safetensors", "that plain name"),
    ],
)
def test_other_safetensors_are_refused_with_their_own_remedy(tmp_path, names, remedy):
    files = {name: _CONTENTS[".safetensors"] for name in names.split() if "safet" in name}
    write_files(tmp_path, {name: files.get(name, b"{}" * 99) for name in names.split()})

    assert remedy in refusal("ModelNotFound", tmp_path)
    assert remedy in explain_repository(names.split())


@pytest.mark.parametrize(
    ("names", "unwanted"),
    [
        ("1/model.safetensors 2/model.safetensors logs/3/events", ["1"]),
        ("model.safetensors runs/1/events runs/2/events", []),
        ("model.safetensors 1/model.onnx 2/model.onnx", ["1"]),
    ],
)
def test_a_buckets_older_versions_are_not_downloaded(names, unwanted):
    assert unwanted_versions(names.split(), Model.parse({"uri": "s3://a/b"})) == unwanted


def test_the_weights_alone_are_not_downloaded_from_a_web_server(start_site):  # noqa: F811
    site = start_site(lambda request: file_reply(request, b"weights"))

    assert "as an archive" in refusal("ModelNotFound", f"{site.url}/model.safetensors")


@pytest.mark.parametrize("part", ["1.safetensors", "2_Dense/model.safetensors", "vocab.txt"])
def test_a_git_lfs_pointer_in_place_of_a_part_is_refused(tmp_path, part):
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    refuse_unsupported(write_files(write(tmp_path, INDEX), {"pytorch_model.bin": pointer}))

    with pytest.raises(ModelLoadFailed, match="Git LFS pointer"):
        refuse_unsupported(write_files(tmp_path, {part: pointer}))
