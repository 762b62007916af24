"""Files that people take for a model are told apart, and never opened as code."""

import io
import json
import pickle
import struct
import zipfile

import numpy as np
import onnx
import pytest

from modelet.errors import ModelLoadFailed, ModelNotFound
from modelet.formats.unsupported import explain_unsupported
from tests.support.in_process import manage
from tests.support.models import HALF_PLUS_TWO, parse, write_model

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 9\n"


def zipped(*names):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, "x")
    return content.getvalue()


def safetensors(header_bytes):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
    return struct.pack("<Q", header_bytes) + header.ljust(header_bytes).encode() + bytes(4)


FILES = [
    ("whole.pkl", b"\x80\x02ctorch.nn\nLinear\n", ["PyTorch"]),
    ("model.bst", b"\0\0\0?\x04\0", ["old binary format", "save_model"]),
    ("model.joblib", b"", ["suffix of ScikitLearn"]),
    ("dump.json", b'[{"nodeid": 0}]', ["suffix of XGBoost"]),
    ("model.pt", zipped("model/data.pkl", "model/data/0"), ["PyTorch", "torch.onnx.export"]),
    ("pytorch_model.bin", pickle.dumps(0x1950A86A20F9469CFC6C, 2), ["PyTorch", "save_pretrained"]),
    ("model.safetensors", safetensors(128), ["no config.json", "torch.onnx.export"]),
    ("w.safetensors", safetensors(128), ["save_pretrained", "torch.onnx.export"]),
    ("starts-like-onnx", safetensors(0x108), ["safetensors"]),
    ("net.zip", zipped("a/configuration.json", "a/coefficients.bin"), ["ModelSerializer"]),
    ("model.h5", b"\x89HDF\r\n\x1a\n", ["weights alone", "model.save"]),
    ("model.keras", zipped("config.json", "model.weights.h5")[:-9], ["Keras", "cut short"]),
    ("net.fb", b"", ["SameDiff", "cut short"]),
    ("graph.pbtxt", b'# Frozen.\nnode {\n  name: "x"', ["GraphDef as text", "as_text=False"]),
    ("renamed.pb", b"\x08\x01\x12\xb0\x07\n\x54\x12\x02", ["saved_model.pb", "folder"]),
    ("input_0.pb", b"\x08\x01\x08\x03\x10\x01J\x0c", ["TensorProto"]),
    ("tensor.pb", b"\x08\x01\x12\x04\x12\x02\x08\x03", ["TensorProto"]),
    ("model.gguf", b"GGUF\x03\0\0\0", ["GGUF"]),
    ("model.tflite", b"\x1c\0\0\0TFL3", ["TensorFlow Lite", "tf2onnx"]),
    ("model.pmml", b'<?xml version="1.0"?>\n<PMML version="4.4">', ["PMML"]),
    ("pointer.onnx", POINTER, ["Git LFS pointer", "git lfs pull"]),
    ("page.onnx", b"\n<!DOCTYPE html>", ["web page"]),
]


@pytest.mark.parametrize(("name", "content", "words"), FILES, ids=[name for name, *_ in FILES])
def test_a_file_of_another_kind_is_named_with_the_way_to_onnx(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelLoadFailed) as raised:
        manage(tmp_path / name)
    assert all(word in str(raised.value) for word in [name, *words]), raised.value


@pytest.mark.parametrize("version", ["", "1"])
def test_a_folder_is_explained_by_its_weights(tmp_path, version):
    folder = tmp_path / version
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(safetensors(1024))
    (folder / "training_args.bin").write_bytes(zipped("args/data.pkl"))
    (folder / "README.md").write_text("<h1>A model</h1>" * 1000)
    with pytest.raises(ModelNotFound, match=r"model\.safetensors is a safetensors file"):
        manage(tmp_path)


def test_an_archive_that_was_unpacked_is_still_recognised(tmp_path):
    for name in ("configuration.json", "coefficients.bin"):
        (tmp_path / name).write_text("x")
    assert "Deeplearning4j" in explain_unsupported(tmp_path)


def test_an_onnx_model_loads_whatever_it_is_called_or_mentions(tmp_path):
    model = parse(HALF_PLUS_TWO)
    model.producer_name = "com.intel.analytics.bigdl.Converter"
    assert manage(write_model(tmp_path, model, "model.pt")).catalog.first.files.format == "ONNX"


def test_a_pointer_in_place_of_a_side_file_is_refused_though_it_would_load(tmp_path):
    model = parse("(float[N, 4] x) => (float[N, 4] y) { y = Add(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(4, "f"), "w"))
    options = {"save_as_external_data": True, "size_threshold": 0, "location": "m.data"}
    onnx.save(model, tmp_path / "m.onnx", **options)
    (tmp_path / "m.data").write_bytes(POINTER)
    with pytest.raises(ModelLoadFailed, match=r"m\.data is a Git LFS pointer"):
        manage(tmp_path)


@pytest.mark.parametrize(
    "part", ["saved_model.pb", "variables/variables.data-00000-of-00001", "assets/words.txt"]
)
def test_a_pointer_in_place_of_part_of_a_saved_model_is_refused(tmp_path, part):
    (tmp_path / "saved_model.pb").touch()
    (tmp_path / part).parent.mkdir(exist_ok=True)
    (tmp_path / part).write_bytes(POINTER)
    with pytest.raises(ModelLoadFailed, match=f"{part.split('/')[-1]} is a Git LFS pointer"):
        manage(tmp_path)
