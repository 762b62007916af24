"""Each of these models really gives a merged request another answer, and is refused."""

import pytest

from tests.support.onnx_rows import COORDINATES, COUNT, INDICES, merging_is_harmless, model, verdict

ONES = "= ConstantOfShape <value = float[1] {1}> "
IMAGE = {"x": "float[N,2,4,4]"}
VECTOR = {"x": "float[N]"}
TEXT = {"x": "string[N]"}


def case(name, culprit, body, **options):
    return pytest.param(culprit, body, options, id=name)


COUPLED = [
    case("dynamic quantisation", "DynamicQuantizeLinear",
         "q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)"),
    case("fused dynamic quantisation", "com.microsoft.DynamicQuantizeMatMul",
         "w = Reshape({uint8 1,2,3,4}, {int64 4,1})"
         "y = com.microsoft.DynamicQuantizeMatMul(x, w, {float: 1})"),
    case("a scale for each row", "QuantizeLinear",
         "y = QuantizeLinear <axis = 0> (x, {float 1,2,3,4,5,6})"),
    case("centring", "ReduceMean", "m = ReduceMean(x, {int64 -2}) y = Sub(x, m)"),
    case("reducing with no axes", "ReduceMax", "m = ReduceMax(x) y = Div(x, m)"),
    case("axes as an attribute", "ReduceSum",
         "m = ReduceSum <axes = [0]> (x) y = Add(x, m)", opset=11),
    case("ArgMax's default axis", "ArgMax", "y = ArgMax(x)"),
    case("softmax of a vector", "Softmax", "y = Softmax(x)", **VECTOR),
    case("old softmax spans later axes", "Softmax",
         "t = Transpose(x) s = Softmax <axis = 0> (t) y = Transpose(s)", opset=11),
    case("layer normalisation from axis 0", "LayerNormalization",
         "y = LayerNormalization(x, {float 1})", **VECTOR),
    case("mean and variance", "MeanVarianceNormalization",
         "y = MeanVarianceNormalization(x)", **IMAGE),
    case("a constant for each row", "Add", "y = Add(x, {float 1,2,3,4,5,6})", **VECTOR),
    case("a vector against a column", "Add", "c = Unsqueeze(x, {int64 1}) y = Add(x, c)", **VECTOR),
    case("a bound from the rows", "Clip", "y = Clip(x, x)", **VECTOR),
    case("similarity of rows", "MatMul", "t = Transpose(x) y = MatMul(x, t)"),
    case("covariance", "Gemm", "c = Gemm <transA = 1> (x, x) y = MatMul(x, c)"),
    case("einsum over rows", "Einsum", 'y = Einsum <equation = "ij,kj->ij"> (x, x)'),
    case("a transposed result", "Transpose", "y = Transpose(x)"),
    case("a flat result", "Reshape", "y = Reshape(x, {int64 -1})"),
    case("regrouping", "Reshape", "y = Reshape(x, {int64 -1,8})"),
    case("reshaping in place of transposing", "Reshape",
         "r = Reshape(x, {int64 4,-1}) y = Transpose(r)"),
    case("unfolding in the wrong order", "Reshape",
         "t = Transpose(x) f = Reshape(t, {int64 -1}) y = Reshape(f, {int64 -1,4})"),
    case("adding differently folded rows", "Add",
         "t = Transpose(x) a = Reshape(t, {int64 -1}) b = Reshape(x, {int64 -1})"
         "c = Add(b, a) y = Reshape(c, {int64 -1,4})"),
    case("squeezing with no axes", "Squeeze", "y = Squeeze(x)"),
    case("picking rows", "Gather", "f = Gather(x, {int64 0}) y = Add(x, f)"),
    case("picking by the rows", "GatherElements", "y = GatherElements(x, x)", x="int64[N,4]"),
    case("reversing", "Slice",
         "y = Slice(x, {int64 -1}, {int64 -99}, {int64 0}, {int64 -1})"),
    case("the first rows", "Slice", "y = Slice(x, {int64 0}, {int64 4})"),
    case("shifting", "Pad", "y = Pad(x, {int64 1,0,-1,0})"),
    case("a running total", "CumSum", "y = CumSum(x, {int64: 0})"),
    case("sorting", "TopK", "y, i = TopK <axis = 0> (x, {int64 1})"),
    case("a triangle", "Trilu", "y = Trilu(x)"),
    case("stacking", "Concat", "y = Concat <axis = 0> (x, x)"),
    case("repeating", "Tile", "y = Tile(x, {int64 2,1})"),
    case("dividing by the row count", "Cast", COUNT + "f = Cast <to = 1> (n) y = Div(x, f)"),
    case("adding the row count", "Add", COUNT + "y = Add(x, n)", x="int64[N,4]"),
    case("adding the size", "Add", "n = Size(x) y = Add(x, n)", x="int64[N,4]"),
    case("comparing the row count", "Equal",
         COUNT + "e = Equal(n, {int64 1}) y = Where(e, x, {float 0})"),
    case("spreading the row count", "Expand", COUNT + "y = Expand(n, n)"),
    case("numbering rows", "Range", COUNT + "k = Squeeze(n) y = Range({int64: 0}, k, {int64: 1})"),
    case("adding row numbers", "Add", INDICES + "y = Add(x, row)", x="int64[N,4]"),
    case("a table indexed by row number", "Gather",
         INDICES + "y = Gather({float 1,2,3,4,5,6}, row)"),
    case("the larger of two indices", "Cast", COORDINATES + "y = Cast <to = 1> (both)"),
    case("swapped coordinates", "Concat",
         COORDINATES + "c = Concat <axis = -1> (p, r) y = GatherND(x, c)", x="float[N,6]"),
    case("the diagonal", "Concat",
         COORDINATES + "c = Concat <axis = -1> (r, r) y = GatherND(x, c)", x="float[N,6]"),
    case("a flat index with the wrong stride", "Gather",
         INDICES + "f = Reshape(x, {int64 -1}) m = Mul(row, {int64 2}) y = Gather(f, m)"),
    case("a flat index into transposed rows", "Gather",
         INDICES + "t = Transpose(x) f = Reshape(t, {int64 -1}) m = Mul(row, l) i = Add(place, m)"
         "y = Gather(f, i)"),
    case("attention between rows", "Attention",
         "q = Unsqueeze(x, {int64 0,1}) a = Attention(q, q, q) y = Squeeze(a, {int64 0,1})",
         opset=23),
    case("an impossible reshape that the optimiser repairs", "Reshape",
         COUNT + "z = Concat <axis = 0> (n, {int64 2}) r = Reshape(x, z)"
         "u = Unsqueeze(r, {int64 1}) y = Neg(u)", x="float[N,1]"),
    case("a table cut to the row count", "Slice",
         COUNT + "y = Slice({float 1,2,3,4,5,6}, {int64 0}, n)"),
    case("counting by summing ones", "ReduceSum",
         COUNT + f"o {ONES} (n) t = ReduceSum(o) y = Mul(x, t)"),
    case("a square of the row count", "ConstantOfShape",
         COUNT + f"q = Concat <axis = 0> (n, n) y {ONES} (q)"),
    case("a constant result", "Identity", "y = Identity({float 1,2})"),
    case("training statistics", "BatchNormalization",
         "y, m, v = BatchNormalization <training_mode = 1>"
         "(x, {float 1,1}, {float 0,0}, {float 0,0}, {float 1,1})", **IMAGE),
    case("training dropout", "Dropout", "y = Dropout(x, {float: 0.5}, {bool: 1})"),
    case("shared noise", "RandomNormal", "r = RandomNormal <shape = [4]> () y = Add(x, r)"),
    case("pooling indices", "MaxPool", "p, y = MaxPool <kernel_shape = [2,2]> (x)", **IMAGE),
    case("rows as filters", "Conv", "y = Conv(x, x)", **IMAGE),
    case("resizing the row axis", "Resize", 'y = Resize(x, "", {float 2,1,1,1})', **IMAGE),
    case("rows as time steps", "RNN",
         f"w {ONES} ({{int64 1,1,1}}) y = RNN <hidden_size = 1> (x, w, w)", x="float[N,2,1]"),
    case("a branch chosen by the row count", "Greater",
         COUNT + "c = Greater(n, {int64 2}) y = If (c) <"
         "then_branch = t () => (a) { a = Neg(x) }, else_branch = e () => (b) { b = Abs(x) }>"),
    case("coupling inside a branch", "Softmax",
         "c = Less({float: 0}, {float: 1}) y = If (c) <"
         "then_branch = t () => (a) { a = Softmax <axis = 0> (x) },"
         "else_branch = e () => (b) { b = Abs(x) }>"),
    case("a loop that reads the rows from outside", "Loop",
         't = Loop ({int64: 1}, "") <body = b (int64 i, bool go) => (bool on, float[1,1] m) {'
         "on = Identity(go) m = ReduceMax(x) }> u = Reshape(t, {int64 1}) y = Add(x, u)"),
    case("scanning the rows", "Scan",
         "t, y = Scan ({float 0,0,0,0}, x) <num_scan_inputs = 1, body = b (float[4] s, float[4] r)"
         "=> (float[4] n, float[4] o) { n = Add(s, r) o = Identity(n) }>"),
    case("coupling inside a function", "Softmax", "y = local.Scores <over = 0> (x)",
         functions='<domain: "local", opset_import: ["": 21]>'
         "Scores <over> (a) => (b) { b = Softmax <axis: int = @over> (a) }"),
    case("a vector is one sample", "ai.onnx.ml.Normalizer",
         'y = ai.onnx.ml.Normalizer <norm = "L1"> (x)', **VECTOR),
    case("extracting from a vector", "ai.onnx.ml.ArrayFeatureExtractor",
         "f = ai.onnx.ml.ArrayFeatureExtractor(x, {int64 0}) g = Reshape(f, {int64 1})"
         "y = Add(x, g)", **VECTOR),
    case("stop words", "StringNormalizer",
         'y = StringNormalizer <stopwords = ["the"], is_case_sensitive = 1, locale = "C"> (x)',
         **TEXT),
    case("padded tokens", "com.microsoft.Tokenizer",
         'y = com.microsoft.Tokenizer <mark = 0, mincharnum = 1, pad_value = "#",'
         'separators = [" "]> (x)', **TEXT),
    case("filtering", "Compress", "c = Greater(x, {float 0}) y = Compress(x, c)", **VECTOR),
]  # fmt: skip


@pytest.mark.parametrize(("culprit", "body", "options"), COUPLED)
def test_a_model_that_mixes_rows_is_refused_by_the_name_of_the_operator(culprit, body, options):
    proto = model(body, **options)

    assert not merging_is_harmless(proto)
    assert str(verdict(proto)).startswith(f"{culprit} (")
