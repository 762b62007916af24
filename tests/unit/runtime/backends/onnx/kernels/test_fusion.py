"""Which graphs get the kernels, and that each then answers as it did."""

import logging

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from modelet.backends.onnx.backend import OnnxBackend
from modelet.errors import InvalidRequest, ModelLoadFailed
from modelet.model import Hardware
from tests.support.encoder_cases import SEQUENCE, tensors_for
from tests.support.encoders import write_encoder
from tests.support.kernels import (
    ATTENTION,
    Kernels,
    attention_inputs,
    model_of,
    normal,
    standard_answer,
)
from tests.support.translated import Translated

CPU = Hardware("cpu", workers=1, threads_per_worker=1)
INPUTS = attention_inputs(heads=5, size=5) | {"x": normal(2, 16, 32)}
WEIGHTS = {
    "w": normal(32, 32) / 4,
    "narrow": normal(32, 24) / 4,
    "stacked": normal(2, 32, 32) / 4,
    "b": normal(32),
    "scale": normal(32, seed=1),
    "by_token": normal(16, 1),
    "by_key": normal(5),
}
LINEAR = "product = MatMul(x, w) linear = Add(b, product) "
ERF = LINEAR + "z = Div(linear, root_two) erf = Erf(z) plus = Add(erf, one) "
GELU = ERF + "twice = Mul(linear, plus) y = Mul(twice, half)"
NORM = """
    mean = ReduceMean<axes = [-1]>(x)
    centred = Sub(x, mean)
    squares = Pow(centred, two)
    variance = ReduceMean<axes = [-1]>(squares)
    padded = Add(variance, tiny)
    deviation = Sqrt(padded)
    standard = Div(centred, deviation)
    stretched = Mul(standard, scale)
    y = Add(stretched, b)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_fused"),
    [
        ("Div(raw, three)", "Mul(half, raw)", True),
        ("scaled = Div(raw, three)", "minus = Neg(two) scaled = Div(raw, minus)", True),
        ("Add(scaled, mask)", "Add(mask, raw)", True),
        ("(scores)", "(scaled)", True),
        ("raw = MatMul(q, k)", "a = Div(q, two) raw = MatMul(a, k)", True),
        ("raw = MatMul(q, k)", "a = Mul(q, half) c = Mul(k, half) raw = MatMul(a, c)", True),
        ("axis = -1", "axis = 3", True),
        ("axis = -1", "axis = 2", False),
        ("Div(raw, three)", "Div(three, raw)", False),
        ("Div(raw, three)", "Mul(raw, by_key)", False),
        ("Add(scaled, mask)", "Sub(scaled, mask)", False),
        ("MatMul(weights, v)", "MatMul(v, weights)", False),
        ("[0, 2, 3, 1]", "[0, 2, 1, 3]", False),
        ("[0, 2, 1, 3]>(heads)", "[0, 1, 3, 2]>(heads)", False),
    ],
)
def test_attention_is_replaced_only_where_it_means_the_same(old, new, is_fused):
    model = model_of(ATTENTION.replace(old, new), INPUTS, WEIGHTS)

    kernels = Kernels(model)

    assert kernels.used == ({"Attention": 1} if is_fused else {})
    assert_allclose(kernels.run(INPUTS), standard_answer(model, INPUTS), atol=1e-5)


@pytest.mark.parametrize(
    ("text", "used"),
    [
        ("y = MatMul(x, w)", ["Linear"]),
        ("same = Identity(w) y = MatMul(x, same)", ["Linear"]),
        ("product = MatMul(x, w) y = Add(product, by_token)", ["Linear"]),
        ("product = MatMul(x, w) y = Add(product, x)", ["Linear"]),
        ("y = MatMul(x, narrow)", []),
        ("y = MatMul(x, stacked)", []),
        (GELU, ["LinearGelu"]),
        (ERF + "share = Mul(half, plus) y = Mul(linear, share)", ["LinearGelu"]),
        (LINEAR + "y = Gelu(linear)", ["LinearGelu"]),
        (LINEAR + "gelu = Gelu(linear) y = Sub(gelu, linear)", ["Linear", "LinearGelu"]),
        (LINEAR + 'y = Gelu<approximate = "tanh">(linear)', ["Linear"]),
        (GELU.replace("root_two", "two"), ["Linear"]),
        (GELU.replace("Mul(linear, plus)", "Mul(x, plus)"), ["Linear"]),
        ("y = LayerNormalization(x, scale, b)", ["LayerNorm"]),
        ("y = LayerNormalization<epsilon = 0.5>(x, scale, b)", ["LayerNorm"]),
        ("sum = Add(x, by_token) y = LayerNormalization(sum, scale, b)", ["LayerNorm"]),
        ("sum = Add(x, x) y = LayerNormalization(sum, scale, b)", ["LayerNorm"]),
        ("y = LayerNormalization<axis = 1>(x, scale, b)", []),
        ("y = LayerNormalization(x, scale)", []),
    ],
)
def test_a_layer_is_replaced_only_where_it_means_the_same(text, used):
    model = model_of(ATTENTION + text, INPUTS, WEIGHTS, ["y", "attended"])

    kernels = Kernels(model)

    assert sorted(kernels.used.elements()) == ["Attention", *used]
    assert_allclose(kernels.run(INPUTS), standard_answer(model, INPUTS), atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "is_fused"),
    [
        ("tiny", "half", True),
        ("tiny", "squares", False),
        ("[-1]>(x)", "[1]>(x)", False),
        ("Pow(centred, two)", "Pow(x, two)", False),
        ("Mul(standard, scale)", "Mul(standard, by_token)", False),
    ],
)
def test_the_norm_of_an_older_export_is_replaced_only_if_it_is_one(old, new, is_fused):
    text = ATTENTION + NORM.replace(old, new)
    model = model_of(text, INPUTS, WEIGHTS, ["y", "attended"], opset=14)

    kernels = Kernels(model)

    assert kernels.used["LayerNorm"] == is_fused
    assert_allclose(kernels.run(INPUTS), standard_answer(model, INPUTS), atol=1e-5)


def test_a_weight_that_a_request_may_replace_is_not_taken_for_a_constant():
    model = model_of(ATTENTION + GELU, INPUTS, WEIGHTS, ["y", "attended"])
    model.graph.input.append(onnx.helper.make_tensor_value_info("half", onnx.TensorProto.FLOAT, []))
    inputs = INPUTS | {"half": np.array(4, np.float32)}

    assert_allclose(Kernels(model).run(inputs), standard_answer(model, inputs), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_model_of_another_precision_keeps_it(dtype):
    inputs = {name: values.astype(dtype) for name, values in INPUTS.items()}
    model = model_of(ATTENTION + LINEAR + NORM, inputs, WEIGHTS, ["y", "linear", "attended"], 14)

    kernels = Kernels(model)

    assert not kernels.used
    assert kernels.run(inputs).dtype == dtype


def test_a_model_without_attention_is_left_alone():
    assert not Kernels(model_of(GELU, INPUTS, WEIGHTS, ["y"])).used


def load(path):
    files = OnnxBackend(path)
    cut = files.describe().whole
    return files.load([cut], CPU), cut


@pytest.mark.parametrize("has_side_file", [False, True])
def test_a_file_s_weights_reach_the_kernels_and_outlive_it(has_side_file, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    model = model_of(ATTENTION + GELU, INPUTS, WEIGHTS, ["y", "attended"])
    expected = standard_answer(model, INPUTS)
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=has_side_file, location="data")

    loaded, cut = load(tmp_path / "model.onnx")
    for file in tmp_path.iterdir():
        file.write_bytes(bytes(file.stat().st_size))

    assert "run on Modelet's AVX-512 kernels" in caplog.text
    assert [spec.shape for spec in loaded.cuts[cut].outputs] == [
        (None, None, 32),
        (None,) * 3 + (5,),
    ]
    assert_allclose(loaded.run(cut, [*INPUTS.values()], 0)[0], expected, atol=1e-5)
    with pytest.raises(InvalidRequest, match="do not fit each other"):
        loaded.run(cut, [*(INPUTS | {"key": normal(3, 5, 5, 5)}).values()], 0)


@pytest.mark.parametrize("length", [4096, 3 * 4096])
def test_a_weight_of_the_wrong_length_is_refused(length, tmp_path):
    model = model_of(
        ATTENTION + "y = MatMul(x, w)", INPUTS, {"w": normal(32, 64)}, ["y", "attended"]
    )
    model.graph.initializer[-1].raw_data = bytes(length)
    onnx.save(model, tmp_path / "model.onnx")

    with pytest.raises(ModelLoadFailed, match=r"cannot load model\.onnx"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("head", "nodes"),
    [("Model", []), (SEQUENCE, []), (SEQUENCE, ["last_hidden_state", "embeddings"])],
)
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet"])
def test_a_built_graph_answers_and_describes_itself_alike_on_either_kernels(
    family, head, nodes, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.INFO)
    folders = [write_encoder(tmp_path / name, family, head) for name in ("ours", "standard")]
    tensors = tensors_for(folders[0])

    ours = Translated(folders[0], *nodes)
    monkeypatch.setenv("MODELET_STANDARD_KERNELS", "true")
    standard = Translated(folders[1], *nodes)

    assert caplog.text.count("run on Modelet's") == 1
    assert ours.info == standard.info
    assert_allclose(ours.run(tensors), standard.run(tensors), atol=1e-5)
