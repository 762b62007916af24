"""Small ONNX models, written in ONNX's text syntax."""

import onnx

# Pinned, as the newest onnx writes an opset that the newest onnxruntime does not load.
_HEADER = '<ir_version: 9, opset_import: ["": 20, "ai.onnx.ml": 3]>'

HALF_PLUS_TWO = """(float[N, 1] x) => (float[N, 1] y) <float half = {0.5}, float two = {2}> {
    halved = Mul(x, half)
    y = Add(halved, two)
}"""

DENSE = "(float[N, 2] x) => (float[N, 1] y) <float[2, 1] w = {1, 10}> { y = MatMul(x, w) }"

# Each row of x is divided by its own t, and then the columns are summed.
TEMPERED = """(float[N, 2] x, float[N, 1] t) => (float[N, 2] scaled, float[N, 1] total)
<int64[1] columns = {1}> {
    hidden = Div(x, t)
    scaled = Identity(hidden)
    total = ReduceSum(hidden, columns)
}"""

# Takes time in proportion to `steps`, and gives x back.
SLOW = """(float[N] x, int64 steps) => (float[N] y) <bool go = {1}> {
    y = Loop(steps, go, x) <body = body (int64 i, bool on, float[N] v) => (bool next, float[N] w) {
        next = Identity(on)
        w = Identity(v)
    }>
}"""


def identity(kind, shape="[N]"):
    return f"({kind}{shape} x) => ({kind}{shape} y) {{ y = Identity(x) }}"


def parse(graph):
    return onnx.parser.parse_model(f"{_HEADER}\nmodel {graph}")


def write_model(folder, model, name="model.onnx"):
    """`model` is a graph as text, or a ModelProto."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((parse(model) if isinstance(model, str) else model).SerializeToString())
    return path


def constant(number):
    """Adds `number`, which tells versions apart."""
    return f"(float[N] x) => (float[N] y) <float k = {{{number}}}> {{ y = Add(x, k) }}"


def padded(graph, size):
    """With a weight of this many bytes, which nothing reads."""
    model = parse(graph)
    unread = onnx.helper.make_tensor("unread", onnx.TensorProto.UINT8, [size], bytes(size), True)
    model.graph.initializer.append(unread)
    return model


# The processor traps on the lowest integer divided by -1, which ends onnxruntime's process.
DIVIDE = "(int32[N] a, int32[N] b) => (int32[N] y) { y = Div(a, b) }"
LOWEST = -(2**31)
