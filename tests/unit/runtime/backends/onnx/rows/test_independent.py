"""Patterns that exporters write are proven mergeable, and merging them really is harmless."""

import pytest

from tests.support.onnx_rows import (
    COORDINATES,
    COUNT,
    INDICES,
    LENGTH,
    merging_is_harmless,
    model,
    verdict,
)

IMAGE = {"x": "float[N,2,4,4]"}
SEQUENCE = {"x": "float[N,S,4]"}


def weights(name, shape):
    return f"{name} = ConstantOfShape <value = float[1] {{0.1}}> ({{int64 {shape}}}) "


def case(name, body, **options):
    return pytest.param(body, options, id=name)


INDEPENDENT = [
    case("a perceptron",
         weights("w", "3,4") + "h = Gemm <transB = 1> (x, w, {float 1,2,3}) r = Relu(h)"
         "d = Dropout(r, {float: 0.5}, {bool: 0}) y = Softmax(d)"),
    case("old softmax", "y = Softmax(x)", opset=11, **SEQUENCE),
    case("static quantisation",
         "q = QuantizeLinear(x, {float 1,2,3,4}) y = DequantizeLinear(q, {float 1,2,3,4})"),
    case("reducing nothing", "y = ReduceSum <noop_with_empty_axes = 1> (x)"),
    case("rows on another axis", "t = Transpose(x) y = ReduceMax <keepdims = 0> (t, {int64 0})"),
    case("a convolutional network",
         weights("w", "3,2,3,3") + "c = Conv <pads = [1,1,1,1]> (x, w)"
         "b = BatchNormalization(c, {float 1,1,1}, {float 0,0,0}, {float 0,1,2}, {float 1,2,3})"
         "p = MaxPool <kernel_shape = [2,2], strides = [2,2]> (b) y = Reshape(p, {int64 -1,12})",
         **IMAGE),
    case("global pooling", "p = GlobalAveragePool(x) y = Flatten(p)", x="float[N,2,H,W]"),
    case("resizing to computed sizes",
         's = Shape <end = 2> (x) z = Concat <axis = 0> (s, {int64 8,8})'
         'y = Resize <mode = "linear"> (x, "", "", z)', **IMAGE),
    case("padding and slicing",
         "p = Pad(x, {int64 0,1,0,2})"
         "y = Slice(p, {int64 0,1}, {int64 9223372036854775807,-1})"),
    case("an embedding", "y = Gather({float 5,6,7}, x)", x="int64[N,S]"),
    case("attention",
         "h = Reshape(x, {int64 0,0,2,-1}) q = Transpose <perm = [0,2,1,3]> (h)"
         "k = Transpose <perm = [0,2,3,1]> (h) a = MatMul(q, k) p = Softmax(a) v = MatMul(p, q)"
         "t = Transpose <perm = [0,2,1,3]> (v) s = Shape(x) r = Reshape(t, s)"
         "y = LayerNormalization(r, {float 1,2,3,4})", **SEQUENCE),
    case("attention as einsum", 'y = Einsum <equation = "bsh,bth->bst"> (x, x)', **SEQUENCE),
    case("folding rows with the sequence",
         COUNT + LENGTH + weights("w", "4,3") + "f = Reshape(x, {int64 -1,4}) g = Gemm(f, w)"
         "z = Concat <axis = 0> ({int64 -1}, l, {int64 3}) y = Reshape(g, z)", **SEQUENCE),
    case("folding rows with the sequence first",
         COUNT + LENGTH + weights("w", "4,3") + "t = Transpose <perm = [1,0,2]> (x)"
         "m = Mul(l, n) a = Concat <axis = 0> (m, {int64 4}) f = Reshape(t, a) g = Gemm(f, w)"
         "b = Concat <axis = 0> (l, n, {int64 3}) u = Reshape(g, b)"
         "y = Transpose <perm = [1,0,2]> (u)", **SEQUENCE),
    case("a class token, as torch expands it",
         COUNT + weights("w", "1,1,4") + "z = Concat <axis = 0> (n, {int64 -1,-1}) k = Shape(z)"
         "o = ConstantOfShape <value = int64[1] {1}> (k) m = Mul(o, {int64: -1}) e = Equal(z, m)"
         "t = Where(e, o, z) c = Expand(w, t) y = Concat <axis = 1> (c, x)", **SEQUENCE),
    case("a repeated token",
         COUNT + weights("w", "1,4") + "z = Concat <axis = 0> (n, {int64 1}) t = Tile(w, z)"
         "y = Concat <axis = 1> (t, x)"),
    case("positions",
         COUNT + LENGTH + "k = Squeeze(l) p = Range({int64: 0}, k, {int64: 1}) y = Add(x, p)",
         x="int64[N,S]"),
    case("a mask looked up by coordinates",
         COORDINATES + "c = Concat <axis = -1> (r, p) y = GatherND(x, c)", x="int64[N,S]"),
    case("a mask looked up by flat index",
         INDICES + "f = Flatten <axis = 2> (x) m = Mul(row, l) i = Add(place, m) y = Gather(f, i)",
         x="int64[N,S]"),
    case("the attention operator", "y = Attention(x, x, x, x)", opset=23, **IMAGE),
    case("a recurrent layer",
         COUNT + weights("w", "1,8,4") + weights("r", "1,8,2")
         + "t = Transpose <perm = [1,0,2]> (x) z = Concat <axis = 0> ({int64 1}, n, {int64 2})"
         'h = ConstantOfShape(z) all, last = LSTM <hidden_size = 2> (t, w, r, "", "", h, h)'
         "y = Squeeze(last, {int64 0})", **SEQUENCE),
    case("a branch chosen by the sequence length",
         COUNT + LENGTH + "c = Equal(l, {int64 1}) y = If (c) <"
         "then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Abs(x) }>",
         **SEQUENCE),
    case("a function", "y = local.Scores <over = 1> (x)",
         functions='<domain: "local", opset_import: ["": 21]>'
         "Scores <over> (a) => (b) { b = Softmax <axis: int = @over> (a) }"),
    case("labels looked up by row",
         "i = ArgMax <axis = 1> (x) l = ai.onnx.ml.ArrayFeatureExtractor({int64 5,6,7,8}, i)"
         "y = Reshape(l, {int64 -1})"),
    case("strings with no stop words",
         'y = StringNormalizer <is_case_sensitive = 1, locale = "C"> (x)', x="string[N]"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "options"), INDEPENDENT)
def test_a_model_that_keeps_rows_apart_is_proven_to(body, options):
    proto = model(body, **options)

    assert verdict(proto) is None
    assert merging_is_harmless(proto)
