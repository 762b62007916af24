"""Each operation with random weights, against arithmetic written from ND4J's source."""

import math
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from modelet.backends.onnx.translators.samediff.operations import CUSTOM, NUMBERED
from tests.support.samediff import SameDiff, Translated, refusal

RANDOM = np.random.default_rng(0)
X, W, A, B3, B4 = (RANDOM.normal(size=s) * 3 for s in ((2, 3, 4), (4, 5), (3, 4), 3, 4))
ROWS, IMAGES, CUBES = X[:, 0], RANDOM.normal(size=(2, 3, 6, 7)), RANDOM.normal(size=(2, 2, 4, 5, 6))
KERNEL, KERNEL_3D = RANDOM.normal(size=(2, 3, 3, 4)), RANDOM.normal(size=(2, 3, 2, 2, 3))
POSITIVE, SQUARE = np.abs(X) + 0.5, W[:, :4]
SAME, FLOAT, STRICT, MEAN, SUM, INDEX, SCALAR, SUMMARY = 1, 0, 3, 5, 6, 9, 10, 17


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rational_tanh(x):
    return np.sign(x) * (1 - 1 / (1 + np.abs(x) + x**2 + 1.41645 * x**4))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standard(x, axes):
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)


def windows(x, kernel, strides, pads, dilations, *, same=False):
    """[rows, channels, *places, *kernel], with NaN for the padding."""
    sizes, pads = [], list(pads)
    for axis, size in enumerate(x.shape[2:]):
        reach, stride = (kernel[axis] - 1) * dilations[axis] + 1, strides[axis]
        if same:
            sizes.append(math.ceil(size / stride))
            pads[axis] = int(((sizes[-1] - 1) * stride + reach - size) / 2)
        else:
            sizes.append((size + 2 * pads[axis] - reach) // stride + 1)
    found = np.full((*x.shape[:2], *sizes, *kernel), np.nan)
    for place, offset in product(np.ndindex(*sizes), np.ndindex(*kernel)):
        index = np.multiply(place, strides) - pads + np.multiply(offset, dilations)
        if (index >= 0).all() and (index < x.shape[2:]).all():
            found[:, :, *place, *offset] = x[:, :, *index]
    return found


def convolved(*arguments, **same):
    columns = np.nan_to_num(windows(IMAGES, (2, 3), *arguments, **same))
    return np.einsum("bihwyx,yxio->bohw", columns, KERNEL)


def last(x):
    return np.moveaxis(x, 1, -1)


def case(operation, expected, x=X, *others, by_row=True, **arguments):
    return operation, expected, x, others, arguments, by_row


def scalar(number, name, expected, x=X, value=1.5):
    return case((SCALAR, number, name), expected, x, scalar=value)


POOLED = windows(IMAGES, (3, 2), (2, 1), (1, 1), (1, 1))
POOLED_SAME = windows(IMAGES, (3, 2), (2, 2), (0, 0), (1, 1), same=True)
CASES = [
    case("mmul", ROWS @ W, ROWS, W, integers=[0, 0, 0]),
    case("matmul", 2 * ROWS @ W, ROWS, W.T, integers=[0, 1, 0], floats=[2, 0]),
    case("matmul", ROWS.T @ W[:2], ROWS, W[:2], integers=[1, 0, 0], by_row=False),
    case("matmul", (ROWS @ W).T, ROWS, W, integers=[0, 0, 1], by_row=False),
    case("matmul", X @ X.transpose(0, 2, 1), X, "x", integers=[0, 1]),
    case("matmul", ROWS @ B4, ROWS, B4),
    case("xw_plus_b", ROWS @ SQUARE + B4, ROWS, SQUARE, B4),
    case("relu_layer", np.maximum(ROWS @ SQUARE + B4, 0), ROWS, SQUARE, B4),
    case("biasadd", X + B4, X, B4),
    case("biasadd", X + B3[:, None], X, B3, flags=[True]),
    case("softmax", softmax(X, -1)),
    case("softmax", softmax(X, 1), integers=[1]),
    case("log_softmax", np.log(softmax(X, 1)), integers=[1]),
    case("standardize", standard(X, (1, 2)), integers=[1, -1]),
    case("standardize", 0 * X, 0 * X + 2, integers=[2]),
    case("layer_norm", standard(X, 1) * B3[:, None], X, B3, integers=[1]),
    case("layer_norm", standard(X, 2) * B4 + A[0], X, B4, A[0], integers=[2], flags=[False]),
    case(
        "batchnorm",
        (X - B4) / np.sqrt(B4**2 + 0.1) * A[0] + A[1],
        *(X, B4, B4**2, A[0], A[1]),
        integers=[1, 1],
        floats=[0.1],
    ),
    case(
        "batchnorm",
        ((last(X) - B3) / np.sqrt(B3**2 + 0.1) + A[:, 0]).transpose(0, 2, 1),
        *(X, B3, B3**2, A[:, 0]),
        integers=[0, 1, 1],
        floats=[0.1],
    ),
    case("add", X + B4, X, B4),
    case("subtract", X - A, X, A),
    case("multiply", X * A, X, A),
    case("divide", X / A, X, A),
    case("realdiv", X / A, X, A),
    case("reversesubtract", A - X, X, A),
    case("reversedivide", A / X, X, A),
    case("squaredsubtract", (X - A) ** 2, X, A),
    case("maximum", np.maximum(X, A), X, A),
    case("minimum", np.minimum(X, A), X, A),
    case("Pow", POSITIVE**B4, POSITIVE, B4),
    case("mergeadd", 3 * X, X, "x", "x"),
    case("mergeavg", (2 * X + X[::-1]) / 3, X, "x", X[::-1], by_row=False),
    case("mergemax", np.maximum(X, X[::-1]), X, X[::-1], by_row=False),
    case("elu", np.where(X >= 0, X, 0.7 * (np.exp(X) - 1)), floats=[0.7]),
    case("prelu", np.where(X < 0, X * A, X), X, A),
    case("prelu", np.where(X < 0, X * B3[:, None], X), X, B3, integers=[2]),
    case("thresholdedrelu", np.where(X > 1, X, 0), floats=[1]),
    case("clipbyvalue", X.clip(-1, 2), floats=[-1, 2]),
    case("ClipByValue", X.clip(-2, 1), floats=[-2, 1]),
    case("identity", X),
    case("stop_gradient", X),
    case("cast", X.astype(np.int32), integers=[9]),
    case("cast", X.astype(np.int32) * 1.0, X.astype(np.int32), integers=[6]),
    case("argmax", X.argmax(1), integers=[1], flags=[False]),
    case("argmin", X.argmin(2).astype(np.int32), X, [-1]),
    case("reshape", X.reshape(-1, 12), integers=[-1, 12]),
    case("reshape", X.reshape(-1, 4, 3), integers=[-99, -1, 4, 3]),
    case("reshape", X.reshape(-1, 6, 2), X, np.array([-1, 6, 2], np.int32)),
    case("permute", X.transpose(0, 2, 1), integers=[0, 2, 1]),
    case("permute", X.transpose(1, 2, 0), X, [1, 2, 0], by_row=False),
    case("transpose", X.T, by_row=False),
    case("squeeze", X[:, 0], X[:, :1], integers=[-2, 2]),
    case("expand_dims", X[:, :, None], integers=[-2]),
    case("concat", np.concatenate([X, X], 1), X, "x", integers=[1]),
    case("concat", np.concatenate([X, -X], 2), X, -X, -1, flags=[True], by_row=False),
    case("stack", np.stack([X, X], 2), X, "x", integers=[-2]),
    case("gather", X[:, [2, 0]], integers=[1, 2, 0]),
    case("gather", X[:, :, [[3], [1]]], X, np.array([[3], [1]], np.int32), integers=[-1]),
    case("gather", X[:, 2], X, 2, 1),
    case(
        "conv2d",
        convolved((2, 1), (1, 2), (1, 2)) + B4[:, None, None],
        *(IMAGES, KERNEL, B4[None]),
        integers=[2, 3, 2, 1, 1, 2, 1, 2, 0, 0],
    ),
    case(
        "conv2d",
        last(convolved((1, 2), (0, 0), (1, 1), same=True)),
        *(last(IMAGES), KERNEL.transpose(3, 2, 0, 1)),
        integers=[-1, -1, 1, 2, 0, 0, 1, 1, 1, 1, 1],
    ),
    case(
        "conv2d",
        convolved((3, 4), (0, 0), (1, 3), same=True),
        *(IMAGES, KERNEL.transpose(3, 0, 1, 2)),
        integers=[2, 3, 3, 4, 9, 9, 1, 3, 1, 0, 2],
    ),
    case(
        "conv3dnew",
        np.einsum(
            "bidhwzyx,zyxio->bodhw",
            np.nan_to_num(windows(CUBES, (2, 3, 2), (1, 2, 3), (0, 1, 0), (2, 1, 1))),
            KERNEL_3D,
        ),
        *(CUBES, KERNEL_3D),
        integers=[2, 3, 2, 1, 2, 3, 0, 1, 0, 2, 1, 1, 0, 0],
    ),
    case("maxpool2d", np.nanmax(POOLED, (4, 5)), IMAGES, integers=[3, 2, 2, 1, 1, 1, 1, 1, 0]),
    case(
        "maxpool2d",
        last(np.nanmax(POOLED_SAME, (4, 5))),
        last(IMAGES),
        integers=[3, 2, 2, 2, 0, 0, 1, 1, 1, 0, 1],
    ),
    case(
        "maxpool3dnew",
        np.nanmax(windows(CUBES, (2, 2, 3), (2, 1, 2), (0, 0, 1), (1, 2, 1)), (5, 6, 7)),
        CUBES,
        integers=[2, 2, 3, 2, 1, 2, 0, 0, 1, 1, 2, 1, 0, 0, 0],
    ),
    case("avgpool2d", np.nanmean(POOLED, (4, 5)), IMAGES, integers=[3, 2, 2, 1, 1, 1, 1, 1, 0, 0]),
    case(
        "avgpool2d",
        np.nansum(POOLED_SAME, (4, 5)) / 6,
        IMAGES,
        integers=[3, 2, 2, 2, 0, 0, 1, 1, 1, 1, 0],
    ),
    scalar(0, "add_scalar", X + 1.5),
    case((SCALAR, 0, "add_scalar"), X + 2, X, 2.0, scalar=5),
    scalar(1, "sub_scalar", X - 1.5),
    scalar(2, "mul_scalar", X * 1.5),
    scalar(3, "div_scalar", X / 1.5),
    scalar(4, "rdiv_scalar", 1.5 / X),
    scalar(5, "rsub_scalar", 1.5 - X),
    scalar(6, "max_scalar", np.maximum(X, 1.5)),
    scalar(13, "scalar_min", np.minimum(X, 1.5)),
    scalar(31, "pow", POSITIVE**1.5, POSITIVE),
    scalar(35, "leakyrelu", np.where(X < 0, 1.5 * X, X)),
    scalar(39, "relu", np.maximum(X, 0), value=0),
    scalar(39, "relu", np.where(X < 1.5, 1.5, X)),
    scalar(40, "relu6", (3 * X).clip(1.5, 6), 3 * X),
    scalar(41, "step", (X > 1.5) * 1.0),
    case((SAME, 0, "abs"), np.abs(X)),
    case((SAME, 1, "sign"), np.sign(X)),
    case((SAME, 3, "neg"), -X),
    case((SAME, 6, "cube"), X**3),
    case((SAME, 7, "oneminus"), 1 - X),
    case((SAME, 11, "Reciprocal"), 1 / X),
    case((SAME, 12, "square"), X**2),
    case((SAME, 17, "ceil"), np.ceil(X)),
    case((SAME, 18, "floor"), np.floor(X)),
    case((FLOAT, 1, "sqrt"), POSITIVE**0.5, POSITIVE),
    case((FLOAT, 3, "rsqrt"), POSITIVE**-0.5, POSITIVE),
    case((STRICT, 22, "cos"), np.cos(X)),
    case((STRICT, 23, "exp"), np.exp(X)),
    case((STRICT, 24, "log"), np.log(POSITIVE), POSITIVE),
    case((STRICT, 26, "sigmoid"), sigmoid(X)),
    case((STRICT, 27, "sin"), np.sin(X)),
    case((STRICT, 28, "softplus"), np.log(1 + np.exp(X))),
    case((STRICT, 29, "tanh"), np.tanh(X)),
    case((STRICT, 33, "hardtanh"), X.clip(-1, 1)),
    case((STRICT, 34, "softsign"), X / (1 + np.abs(X))),
    case((STRICT, 36, "hard_sigmoid"), (0.2 * X + 0.5).clip(0, 1)),
    case((STRICT, 37, "rational_tanh"), 1.7159 * rational_tanh(2 / 3 * X)),
    case((STRICT, 38, "rectified_tanh"), np.maximum(np.tanh(X), 0)),
    case(
        (STRICT, 42, "selu"),
        1.0507009873554805 * np.where(X > 0, X, 1.6732632423543772 * (np.exp(X) - 1)),
    ),
    case((STRICT, 43, "swish"), X * sigmoid(X)),
    case((STRICT, 44, "log1p"), np.log1p(POSITIVE), POSITIVE),
    case((STRICT, 45, "erf"), np.vectorize(math.erf)(X)),
    case((STRICT, 49, "logsigmoid"), np.log(sigmoid(X))),
    case((STRICT, 53, "gelu"), X * sigmoid(1.702 * X)),
    case(
        (STRICT, 55, "precise_gelu"),
        X / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (X + (0.044715 * X) ** 3))),
    ),
    case((STRICT, 57, "mish"), X * np.tanh(np.log(1 + np.exp(X)))),
    case((SUM, 0, "reduce_sum"), X.sum((1, 2)), axes=[-1, 1], flags=[False, True]),
    case((SUM, 0, "reduce_sum"), X.sum(), axes=[2**31 - 1], by_row=False),
    case((SUM, 0, "reduce_sum"), X.sum(2), X, [2], axes=[2**31 - 1]),
    case((SUM, 1, "reduce_max"), X.max(1, keepdims=True), axes=[1], flags=[True, True]),
    case((SUM, 2, "reduce_min"), X.min(0), axes=[0], by_row=False),
    case((SUM, 3, "reduce_prod"), X.prod(2), axes=[2]),
    case((MEAN, 0, "reduce_mean"), X.mean(1, keepdims=True), axes=[1], switches={"keepDims": True}),
    case((MEAN, 2, "reduce_norm1"), np.abs(X).sum(1), axes=[1]),
    case((MEAN, 3, "reduce_norm2"), np.sqrt((X**2).sum(1)), axes=[1]),
    case((MEAN, 4, "reduce_normmax"), np.abs(X).max(1), axes=[1]),
    case((MEAN, 7, "reduce_sqnorm"), (X**2).sum(1), axes=[1]),
    case((SUMMARY, 0, "var"), X.var(1), axes=[1], switches={"biasCorrected": False}),
    case((SUMMARY, 1, "std"), X.std((1, 2), ddof=1), axes=[1, 2], switches={"biasCorrected": True}),
    case((INDEX, 0, "imax"), X.argmax(2, keepdims=True), axes=[2], flags=[True, True]),
    case((INDEX, 1, "imin"), X.argmin(1), axes=[1]),
    case((20, 2, "dropout_inverted"), X, floats=[0.5]),
]
LACK_FLOAT64 = {"conv2d": "Conv", "conv3dnew": "Conv", "avgpool2d": "AveragePool", "erf": "Erf"}


def name_of(operation):
    return operation if type(operation) is str else operation[2]


def test_each_operation_has_a_case():
    numbered = {(family, *key) for family, table in NUMBERED.items() for key in table}

    assert {operation for operation, *_ in CASES} == {*CUSTOM, *numbered}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("case", CASES, ids=lambda case: name_of(case[0]))
def test_an_operation_computes_what_nd4j_does(tmp_path, case, dtype):
    operation, expected, x, others, arguments, by_row = case
    graph, lacking = SameDiff(dtype), LACK_FLOAT64.get(name_of(operation))
    runs_in = np.float32 if lacking else dtype
    graph.placeholder("x", [-1, *x.shape[1:]], None if x.dtype.kind == "f" else x.dtype)
    integers = None if expected.dtype.kind == "f" else expected.dtype
    graph.add(operation, "x", *others, name="y", dtype=integers, **arguments)
    model = Translated(tmp_path, graph, "y")

    (y,) = model.run(x.astype(runs_in) if x.dtype.kind == "f" else x)

    assert (y.dtype, y.shape) == (integers or runs_in, expected.shape)
    tolerance = 1e-5 if runs_in == np.float32 else 1e-12
    assert_allclose(y, expected, rtol=tolerance, atol=tolerance)
    assert (model.info.row_dependence is None) == by_row, model.info.row_dependence
    assert any(f"no float64 {lacking}" in note for note in model.notes) == (runs_in != dtype)


def test_float64_survives_what_onnxruntime_fuses(tmp_path):
    """It joins a product with the scale or activation that follows, in kernels of its own."""
    graph, y = SameDiff(np.float64), ROWS @ W
    x = graph.placeholder("x", [-1, 4])

    def dense():
        return graph.add("xw_plus_b", x, W * (1 + 1e-15 * len(graph.nodes)), W[0])

    gated, gate = dense(), dense()
    scaled = graph.add((SCALAR, 2, "mul_scalar"), gate, scalar=1.1)
    expected = {
        graph.add((SCALAR, 39, "relu"), dense(), scalar=0): np.maximum(y + W[0], 0),
        graph.add((STRICT, 29, "tanh"), dense()): np.tanh(y + W[0]),
        graph.add((STRICT, 26, "sigmoid"), dense()): sigmoid(y + W[0]),
        graph.add((STRICT, 33, "hardtanh"), dense()): (y + W[0]).clip(-1, 1),
        graph.add("matmul", x, W, floats=[0.1, 0]): 0.1 * y,
        graph.add((SCALAR, 3, "div_scalar"), graph.add("mmul", x, 2 * W), scalar=3): 2 * y / 3,
        graph.add("multiply", gated, graph.add((STRICT, 26, "sigmoid"), gated)): (y + W[0])
        * sigmoid(y + W[0]),
        graph.add("multiply", gate, graph.add((STRICT, 26, "sigmoid"), scaled)): (y + W[0])
        * sigmoid(1.1 * (y + W[0])),
    }

    given = Translated(tmp_path, graph, *expected).run(ROWS)

    for name, each in zip(expected, given, strict=True):
        assert_allclose(each, expected[name], rtol=1e-10, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("operation", "others", "arguments", "reason"),
    [
        ("matmul", [W], {"integers": [0, 2, 0]}, "its integer argument 1 is 2"),
        ("matmul", [W], {"integers": [0, 0, 0, 1]}, "its integer argument 3, which is 1, is unk"),
        ("matmul", [W], {"floats": [1, 1]}, "its beta is not 0"),
        ("matmul", [B4], {"integers": [0, 1]}, "it transposes a vector"),
        ("matmul", [A], {}, "its inputs do not fit it (MatMul"),
        ("matmul", [], {}, "it lacks the input 1"),
        ("xw_plus_b", [SQUARE, B4], {"integers": [1]}, "its integer argument 0 is 1"),
        ("add", [[1, 2, 3, 4]], {}, "its input 'v1' is int64, and not a float"),
        ("add", [B4, B4], {}, "its input 2, which is 'v2', is unknown"),
        ("add", [B4], {"dtype": np.int32}, "it gives float32 to a variable of int32"),
        ("softmax", [], {"flags": [True]}, "its boolean argument 0, which is True, is unknown"),
        ("softmax", [], {"integers": [3]}, "its inputs do not fit it (Softmax"),
        ("reshape", [], {"integers": [-102, -1, 12]}, "its order is 'f'"),
        ("reshape", [], {"integers": [0, 12]}, "its shape is [0, 12]"),
        ("reshape", ["x"], {}, "its input 'x' is not a stored array of integers"),
        ("permute", [], {"integers": [0, 1, 1]}, "the axes [0, 1, 1] do not fit"),
        ("squeeze", [], {}, "axis 0 of 'x' has no fixed size"),
        ("gather", [[-1]], {"integers": [1]}, "its indices are [-1]"),
        ("argmax", [], {"integers": [1], "flags": [True]}, "keepDims"),
        ("batchnorm", [A, A], {"integers": [0, 0, 1, 2], "floats": [1]}, "'v1' is not a vector"),
        ((SUM, 0, "reduce_sum"), [np.zeros(0, int)], {}, "it reduces along no axis"),
        ((SCALAR, 39, "relu"), [], {}, "it has no scalar"),
    ],
)
def test_an_argument_that_is_not_implemented_is_refused_by_name(
    tmp_path, operation, others, arguments, reason
):
    graph = SameDiff()
    graph.add(operation, graph.placeholder("x", [-1, 3, 4]), *others, name="y", **arguments)

    error = refusal(tmp_path, graph, "y")

    assert f"the operation {name_of(operation)!r} that computes 'y'" in error
    assert reason in error


@pytest.mark.parametrize(
    ("operation", "integers", "reason"),
    [
        ("maxpool2d", [2, 2, 1, 1, 0, 0, 1, 1, 2], "its integer argument 8 is 2"),
        ("maxpool2d", [2, 2, 0, 1, 0, 0, 1, 1, 0], "its integer argument 2 is 0"),
        ("maxpool2d", [1, 1, 3, 3, 0, 0, 1, 1, 1], "strides much longer than its kernel"),
        ("avgpool2d", [2, 2, 1, 1, 0, 0, 2, 2, 0, 0], "it is dilated"),
    ],
)
def test_a_window_that_onnx_lacks_is_refused(tmp_path, operation, integers, reason):
    graph = SameDiff()
    graph.add(operation, graph.placeholder("x", [-1, 1, 6, 6]), name="y", integers=integers)

    assert reason in refusal(tmp_path, graph, "y")
