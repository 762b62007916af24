"""Side files are found without parsing the model, so this holds that to what onnx writes."""

import numpy as np
import onnx
import pytest

from modelet.formats import onnx as onnx_format
from modelet.formats import side_files
from tests.support.models import parse, write_model
from tests.support.stores.fetching import with_side_file, write_files


def test_every_file_that_onnx_writes_is_found(tmp_path):
    model = parse("(float[N] x) => (float[N] y) { y = Identity(x) }")
    tensors = [onnx.numpy_helper.from_array(np.ones(9), name) for name in ("a", "b", "c" * 200)]
    body = onnx.helper.make_graph([], "body", [], [], [tensors[0]])
    model.graph.node.append(onnx.helper.make_node("If", [], [], then_branch=body))
    model.graph.node.append(onnx.helper.make_node("Constant", [], [], value=tensors[1]))
    model.graph.initializer.append(tensors[2])
    model.metadata_props.add(key="location", value="Lisbon")
    options = {"all_tensors_to_one_file": False, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **options)

    assert side_files(tmp_path / "m.onnx", uri="m") == ["a", "b", "c" * 200]


def test_a_model_with_its_weights_inside_has_none(tmp_path):
    model = write_model(tmp_path, "(float[N] x) => (float[N] location) { location = Identity(x) }")

    assert side_files(model, uri="m") == []


@pytest.mark.parametrize("name", ["w.data", "w" * 200])
def test_a_name_is_found_wherever_a_read_ends(tmp_path, monkeypatch, name):
    model = write_files(tmp_path, {"m.onnx": with_side_file(name)[0]}) / "m.onnx"
    monkeypatch.setattr(onnx_format, "_LONGEST_ENTRY", 240)

    for window in range(1, 150):
        monkeypatch.setattr(onnx_format, "_WINDOW", window)
        assert side_files(model, uri="m") == [name]
