"""The files of Deeplearning4j, BigDL, Keras and TensorFlow count only after any export."""

import hashlib
import io
import zipfile

import pytest

from modelet.cli.deploy.package import gather
from modelet.errors import InvalidSpec, ModelLoadFailed, ModelNotFound
from modelet.gate.pin import pin_of
from modelet.limits import LIMITS
from modelet.spec.model import Model
from modelet.storage import locate, verify
from tests.support.in_process import manage, sources_at
from tests.support.stores.fetching import contents, fetch, write_files
from tests.support.stores.site import Reply, file_reply


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "x" * 100)
    return content.getvalue()


ENTRIES = ("configuration.json", "coefficients.bin")
NETWORK = zipped(*ENTRIES)
KERAS = zipped("config.json", "model.weights.h5")
WITHOUT_WEIGHTS = b"\n\x03abc:\x27com.intel.analytics.bigdl.nn.Sequential"
WEIGHTS = b"\0\0\x0e\x89"
FILES = {
    "net.zip": ("Deeplearning4j", NETWORK),
    "net.bin": ("Deeplearning4j", NETWORK),
    "net.fb": ("SameDiff", b"\x18\0\0\0\x14\0\x22\0"),
    "net.model": ("BigDL", WITHOUT_WEIGHTS + b"global_storage"),
    "net.keras": ("Keras", KERAS),
    "net.h5": ("Keras", b"\x89HDF\r\n\x1a\nmodel_config"),
    "net.pb": ("GraphDef", b"\n\x10\n\x01x\x12\x0bPlaceholder"),
}
ALL = {name: content for name, (_, content) in FILES.items()}
ONNX = b"\x08\x07\x12\x02me"
XGBOOST = b'{"learner": {"attributes"'


@pytest.mark.parametrize("name", FILES)
def test_it_is_found_alone_and_among_files_of_the_same_suffixes(name, tmp_path):
    others = {
        "spiece.model": b"\n\x0e\n\x05<unk>\x15",
        "best.h5": b"\x89HDF\r\n",
        "a.zip": zipped("a"),
    }
    write_files(tmp_path, {name: ALL[name], **others})

    for files in (fetch(tmp_path), fetch(tmp_path / name)):
        assert (files.format, files.model) == (FILES[name][0], tmp_path / name)


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"net.onnx": ONNX}, "ONNX"),
        ({"onnx/model.onnx": ONNX}, "ONNX"),
        ({"saved_model.pb": b""}, "SavedModel"),
        ({"model.json": XGBOOST}, "XGBoost"),
        ({"model.safetensors": b"", "config.json": b"{}"}, "Transformers"),
    ],
)
def test_any_other_model_beside_them_comes_first(files, found, tmp_path):
    assert fetch(write_files(tmp_path, ALL | files)).format == found
    assert fetch(tmp_path, file="net.keras").format == "Keras"


@pytest.mark.parametrize("name", FILES)
def test_a_lone_table_model_beside_it_is_served_only_where_it_always_was(name, tmp_path):
    write_files(tmp_path, {name: ALL[name], "fraud.json": XGBOOST})

    if name in ("net.fb", "net.pb"):
        assert fetch(tmp_path).format == "XGBoost"
    else:
        with pytest.raises(ModelNotFound, match=f"one of 'fraud.json', '{name}'"):
            fetch(tmp_path)


@pytest.mark.parametrize("name", [name for name in FILES if name != "net.zip"])
@pytest.mark.parametrize(("content", "found"), [(ONNX, "ONNX"), (XGBOOST, "XGBoost")])
def test_a_suffix_proves_nothing(name, content, found, tmp_path):
    assert fetch(write_files(tmp_path, {name: content}) / name).format == found


NEWCOMERS = [
    *({name: content} for name, content in ALL.items()),
    {"model.json": XGBOOST},
    {"model.safetensors": b"", "config.json": b"{}"},
]


def second_version(folder, files, **fields):
    (source,) = sources_at(write_files(folder / "2", files).parent, **fields)
    source.list_versions()
    return source.store.open(2, source.spec, lambda: None)


@pytest.mark.parametrize("files", NEWCOMERS, ids="+".join)
@pytest.mark.parametrize("export", ["1/net.onnx", "3/model.savedmodel/saved_model.pb"])
def test_a_version_is_passed_over_among_exports_unless_it_is_asked_for(files, export, tmp_path):
    found = second_version(tmp_path, files).format
    write_files(tmp_path, {export: ONNX})

    with pytest.raises(ModelNotFound, match=f"set spec.model.format to {found}"):
        second_version(tmp_path, files)
    for fields in ({"format": found}, {"versions": {"specific": [2]}}, {"file": max(files)}):
        assert second_version(tmp_path, files, **fields).format == found


def test_a_pin_does_not_change_when_a_version_gets_what_its_export_is_made_from(tmp_path):
    write_files(tmp_path, {"1/net.onnx": ONNX, "2/README.md": b""})
    pinned = pin_of(sources_at(tmp_path), [])

    assert pin_of(sources_at(write_files(tmp_path, {"2/net.keras": KERAS})), []) == pinned


def test_an_archive_may_hold_a_keras_model_and_its_checkpoint(tmp_path):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.writestr("net.keras", KERAS)
        archive.writestr("model.weights.h5", b"\x89HDF\r\n")

    assert fetch(tmp_path / "run.zip").model.name == "net.keras"


def test_a_zip_that_holds_another_model_too_is_an_archive(tmp_path):
    write_files(tmp_path, {"net.zip": zipped(*ENTRIES, "net.onnx")})

    assert fetch(tmp_path / "net.zip").model.name == "net.onnx"


@pytest.mark.parametrize("tag", [True, False])
def test_a_zip_from_a_web_server_stays_whole_and_brings_its_labels(start_site, tag):
    files = {"/net.zip": NETWORK, "/labels.txt": b"a"}
    site = start_site(lambda request: file_reply(request, files.get(request.path), tag=tag))
    signatures = [{"name": "s", "method": "Classify", "classLabelsFile": "labels.txt"}]
    digest = f"sha256:{hashlib.sha256(NETWORK).hexdigest()}"

    for _ in ("downloaded", "cached"):
        found = fetch(f"{site.url}/net.zip", signatures=signatures, digest=digest)
        assert contents(found.folder) == {"net.zip": NETWORK, "labels.txt": b"a"}


def test_a_zip_in_a_config_map_stays_whole(tmp_path, monkeypatch):
    mounted = write_files(tmp_path / "mounted", {"net.zip": NETWORK})
    monkeypatch.setattr(locate, "mount_point", lambda source: str(mounted))

    for uri in ("configmap://iris/net.zip", "configmap://iris"):
        spec = Model.parse({"uri": uri})
        files = verify(locate.fetch_into(spec, tmp_path / "staging"), spec)
        assert (files.format, files.model.read_bytes()) == ("Deeplearning4j", NETWORK)


def test_a_weight_file_comes_along_though_other_names_are_refused(start_site, tmp_path):
    files = {"net.model": WITHOUT_WEIGHTS, "net.weight": WEIGHTS}
    site = start_site(
        lambda asked: file_reply(asked, files[n]) if (n := asked.path[1:]) in files else Reply(403)
    )
    local = write_files(tmp_path / "local", files | {"other.bin": b"else"}) / "net.model"

    assert contents(fetch(f"{site.url}/net.model").folder) == files
    assert [*gather(Model.parse({"uri": str(local)}), tmp_path / "up").members] == [*files]


def test_a_digest_that_leaves_out_the_weight_file_is_refused(tmp_path):
    model = write_files(tmp_path, {"net.model": WITHOUT_WEIGHTS, "w": WEIGHTS}) / "net.model"

    with pytest.raises(InvalidSpec, match="but not its weights in 'w'"):
        manage(model, digest=fetch(model).digest)


@pytest.mark.parametrize("name", ["net.zip", "net.keras"])
@pytest.mark.parametrize(
    ("limit", "most", "field"),
    [("archive_bytes", 199, "maxArchiveMiB"), ("archive_entries", 1, "maxArchiveEntries")],
)
def test_the_archive_limits_apply(name, limit, most, field, tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, limit, most)

    with pytest.raises(ModelLoadFailed, match=field):
        manage(write_files(tmp_path, ALL) / name)


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("net.zip", {}, "has no normalizer.bin"),
        ("net.fb", {}, "only for a Deeplearning4j zip"),
        ("net.zip", {"format": "ONNX"}, "only for a Deeplearning4j zip"),
        ("net.zip", {"entrypoint": "a:B"}, "only for a Deeplearning4j zip"),
    ],
)
def test_normalizer_is_refused_where_it_has_no_effect(name, fields, words, tmp_path):
    with pytest.raises(InvalidSpec, match=words):
        manage(write_files(tmp_path, ALL) / name, normalizer="Apply", **fields)
