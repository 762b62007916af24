"""Table models are found by their first bytes, and never take the place of another model."""

import io
import os
import pickle

import joblib
import pytest
import sklearn
from sklearn.dummy import DummyClassifier

from modelet.errors import InvalidSpec, ModelNotFound
from modelet.formats import format_of
from modelet.formats.contents import needed_packages, runs_code
from modelet.spec.model import Model
from modelet.spec.uri import HubUri
from modelet.storage.stores.buckets.versions import unwanted_versions
from modelet.storage.stores.hub.download import choose_model, needed_files
from tests.support.in_process import manage, sources_at
from tests.support.stores.fetching import fetch, write_files

PICKLE = pickle.dumps(DummyClassifier())
XGBOOST = b'{"learner":{"attributes":{}}}'
LIGHTGBM = b"tree\nversion=v4\n"
ONNX = b"\x08\x09"
PLAIN = {"config.json": b"{}", "vocab.txt": b"tree\n", "requirements.txt": b"xgboost\n"}
STRAYS = {"model.pkl": PICKLE, "booster.json": XGBOOST, "MLmodel": b"flavors: {}", **PLAIN}


def chosen(folder):
    """By each model's name, its newest version's file."""
    found = {}
    for source in sources_at(folder):
        files = source.store.open(max(source.list_versions()), source.spec, lambda: None)
        found[source.name] = files.model.relative_to(folder).as_posix()
    return found


@pytest.mark.parametrize(
    ("name", "content", "found"),
    [
        ("model.joblib", PICKLE, "ScikitLearn"),
        ("old.pickle", pickle.dumps(DummyClassifier(), 0), "ScikitLearn"),
        ("model.bst", b"{L\0\0\0\0\0\0\0\x07learner{", "XGBoost"),
        ("model.bst", LIGHTGBM, "LightGBM"),
        ("fraud.json", b'\xef\xbb\xbf{\r\n  "learner": {\r\n    "attributes"', "XGBoost"),
        ("FRAUD.TXT", LIGHTGBM, "LightGBM"),
        ("fraud.cbm", b"CBM1", "CatBoost"),
    ],
)
def test_it_is_found_among_files_with_the_same_suffixes(name, content, found, tmp_path):
    saved_config = {"settings.json": b'{"learner":{"generic_param":{}}}'}
    write_files(tmp_path, {name: content, **PLAIN, **saved_config})

    files = fetch(tmp_path)

    assert (files.model.name, files.format) == (name, found)


def test_of_several_only_the_one_named_model_is_taken_unasked(tmp_path):
    write_files(tmp_path, {"encoder.pkl": PICKLE, "fraud.json": XGBOOST})
    with pytest.raises(ModelNotFound, match=r"one of 'encoder\.pkl', 'fraud\.json'"):
        fetch(tmp_path)

    write_files(tmp_path, {"model.txt": LIGHTGBM})
    assert fetch(tmp_path).model.name == "model.txt"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model.h5", b"\x89HDF\r\n", "model.h5 is an HDF5"),
        ("model.bst", b"binf", "old binary format"),
        ("xgb.model", XGBOOST, "'xgb.model'"),
    ],
)
def test_a_scaler_is_not_served_in_place_of_the_model_beside_it(name, content, words, tmp_path):
    write_files(tmp_path, {"scaler.pkl": PICKLE, name: content})

    with pytest.raises(ModelNotFound, match=words):
        fetch(tmp_path)


@pytest.mark.parametrize(
    ("model", "found"),
    [
        ("net.onnx", {"m": "net.onnx"}),
        ("onnx/model.onnx", {"m": "onnx/model.onnx"}),
        ("saved_model.pb", {"m": "."}),
        ("1/net.onnx", {"m": "1/net.onnx"}),
        ("1/model.savedmodel/saved_model.pb", {"m": "1/model.savedmodel"}),
        ("iris/1/net.onnx", {"iris": "iris/1/net.onnx"}),
    ],
)
def test_another_model_is_found_as_if_no_table_model_lay_around_it(model, found, tmp_path):
    write_files(tmp_path, {model: ONNX})
    for folder in (*(tmp_path / model).relative_to(tmp_path).parents, "notes"):
        write_files(tmp_path / folder, STRAYS)

    assert chosen(tmp_path) == found


@pytest.mark.parametrize("name", ["model.json", "model.bst", "model.pkl"])
def test_an_onnx_file_stays_one_whatever_its_suffix(name, tmp_path):
    assert format_of(write_files(tmp_path, {name: ONNX}) / name).name == "ONNX"


def test_the_hub_gives_an_onnx_model_the_same_files_as_ever():
    adapter = {"input": {"python": {"entrypoint": "own:read"}}}
    spec = Model.parse({"uri": "hf://a/b", "adapter": adapter})
    names = ["net.onnx", "own.py", *STRAYS]

    assert choose_model(names, spec, HubUri("a/b")) == "net.onnx"
    assert set(needed_files(names, "net.onnx", spec)) == set(names)
    with pytest.raises(ModelNotFound, match=r"Its weights are 'pytorch_model\.bin'"):
        choose_model(["pytorch_model.bin", "optimizer.pkl", *PLAIN], spec, HubUri("a/b"))


@pytest.mark.parametrize(("model", "beside"), [("net.onnx", "a.pkl"), ("model.json", "a.json")])
def test_only_the_wanted_version_comes_from_a_bucket(model, beside):
    names = [beside, f"1/{model}", f"2/{model}"]

    assert unwanted_versions(names, Model.parse({"uri": "s3://models/m"})) == ["1"]


def test_a_pickle_is_not_run_without_leave_whatever_it_is_called(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for name in ("model.pkl", "model.skops", "model.json", "model.onnx"):
        (path := tmp_path / name).write_bytes(pickle.dumps(MakesAFolder()))
        assert runs_code(path)
        assert needed_packages(path) == []
        with pytest.raises(InvalidSpec, match=r"allowPickle: true, or pass --allow-pickle"):
            manage(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("compress", [0, "zlib", "gzip", "bz2", "xz", "lzma"])
def test_the_release_is_read_however_a_pickle_is_packed(compress, protocol, tmp_path):
    content = io.BytesIO()
    joblib.dump([bytes(2**20), DummyClassifier()], content, compress, protocol)
    (path := tmp_path / "model.joblib").write_bytes(content.getvalue())

    assert needed_packages(path) == [f"scikit-learn=={sklearn.__version__}"]
