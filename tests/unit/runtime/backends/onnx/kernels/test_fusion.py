"""Which graphs get the kernels, and that each then answers as it did."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.kernels.fusion import fuse
from tests.support.kernels import (
    ATTENTION,
    Kernels,
    attention_inputs,
    model_of,
    normal,
    standard_answer,
)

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
        ("Softmax<axis = -1>", "Softmax", False),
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
        (
            "c = Constant<value_ints = [0, 1]>() z = Unsqueeze(x, c) "
            "y = LayerNormalization(z, scale, b)",
            [],
        ),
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
    inputs = INPUTS | {"x": normal(32, 32)}
    model = model_of(text, inputs, WEIGHTS | {"by_token": normal(32, 1)}, ["y", "attended"], 14)

    kernels = Kernels(model)

    assert kernels.used["LayerNorm"] == is_fused
    assert_allclose(kernels.run(inputs), standard_answer(model, inputs), atol=1e-5)


def test_a_norm_whose_mean_drops_its_axis_is_not_replaced():
    text = ATTENTION + NORM.replace("[-1]>(squares)", "[-1], keepdims = 0>(squares)")
    model = model_of(text, INPUTS | {"x": normal(32, 32)}, WEIGHTS, ["y", "attended"], 14)

    assert Kernels(model).used == {"Attention": 1}


def test_a_decoder_that_takes_past_keys_is_left_alone():
    assert not Kernels(model_of(ATTENTION, INPUTS | {"past_key_values.0.key": normal(2)})).used


def test_a_weight_that_a_request_may_replace_is_not_taken_for_a_constant():
    model = model_of(ATTENTION + GELU, INPUTS, WEIGHTS, ["y", "attended"])
    model.graph.input.append(onnx.helper.make_tensor_value_info("half", onnx.TensorProto.FLOAT, []))
    inputs = INPUTS | {"half": np.array(4, np.float32)}

    assert_allclose(Kernels(model).run(inputs), standard_answer(model, inputs), atol=1e-4)


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_a_model_of_another_precision_keeps_it(dtype):
    inputs = {name: values.astype(dtype) for name, values in INPUTS.items()}
    text = ATTENTION.replace("Add(scaled", "Add(raw") + LINEAR + NORM
    small = {"w": normal(32, 16), "b": normal(16), "scale": normal(16)}
    model = model_of(
        text.replace("(x)", "(linear)").replace("(x, mean", "(linear, mean"),
        inputs,
        small,
        ["y", "attended"],
        14,
    )

    kernels = Kernels(model)

    assert not kernels.used
    assert kernels.run(inputs).dtype == dtype


def test_a_model_without_attention_is_left_alone():
    assert not Kernels(model_of(GELU, INPUTS, WEIGHTS, ["y"])).used


@pytest.mark.parametrize(("field", "value"), [("domain", "other"), ("attribute", "transA")])
def test_an_operator_that_only_has_the_standard_one_s_name_is_left_alone(field, value):
    model = model_of(ATTENTION + "y = MatMul(x, w)", INPUTS, WEIGHTS, ["y", "attended"])
    model.opset_import.add(domain="other", version=1)
    if field == "domain":
        model.graph.node[-1].domain = value
    else:
        model.graph.node[-1].attribute.append(onnx.helper.make_attribute(value, 1))

    fused = fuse(Graph(model), threads=1, has_side_files=False)

    assert model.graph.node[-1] in onnx.load_model_from_string(fused.model).graph.node
