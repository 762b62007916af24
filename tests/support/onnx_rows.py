"""Small models written as text, and the experiment that shows whether their rows mix."""

import re

import numpy as np
import onnx
import onnxruntime

from modelet.backends.onnx.rows import row_dependence

ROW_COUNT = 6
SYMBOLIC_LENGTH = 4

# Fragments for models: the row count `n`, the second length `l`, and indices over those two axes.
COUNT = "s = Shape(x) n = Gather(s, {int64 0}) "
LENGTH = "l = Gather(s, {int64 1}) "
INDICES = f"""{COUNT} {LENGTH} n0 = Squeeze(n) l0 = Squeeze(l)
    numbers = Range({{int64: 0}}, n0, {{int64: 1}}) row = Unsqueeze(numbers, {{int64 1}})
    place = Range({{int64: 0}}, l0, {{int64: 1}}) """
COORDINATES = f"""{INDICES} both = Max(row, place) z = Shape(both)
    rows = Expand(row, z) r = Unsqueeze(rows, {{int64 -1}})
    places = Expand(place, z) p = Unsqueeze(places, {{int64 -1}}) """


def model(body, *, x="float[N,4]", more_inputs="", opset=21, functions=""):
    """A graph from `x` to `y`. `{int64 1,2}` is a constant vector, and `{int64: 1}` a scalar."""
    constants = []

    def name_constant(match):
        kind, is_scalar, values = match.groups()
        shape = "" if is_scalar else f"[{len(values.split(','))}]"
        constants.append(f"{kind}{shape} c{len(constants)} = {{{values}}}")
        return f"c{len(constants) - 1}"

    body = re.sub(r"\{(int64|int32|uint8|float|bool|string)(:?) ([^}]*)\}", name_constant, body)
    return onnx.parser.parse_model(f"""
        <ir_version: 10,
         opset_import: ["": {opset}, "ai.onnx.ml": 3, "com.microsoft": 1, "local": 1]>
        g ({x} x {more_inputs}) => (y) <{", ".join(constants)}> {{ {body} }}
        {functions}
    """)


def verdict(proto, outputs=None):
    outputs = outputs or [output.name for output in proto.graph.output]
    return row_dependence(proto, row_inputs=["x"], outputs=outputs)


def session(proto, *, optimised=True):
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options)


def sample_rows(proto):
    """Rows of very different magnitudes, so that coupling shows."""
    declared = proto.graph.input[0].type.tensor_type
    shape = [ROW_COUNT, *(dim.dim_value or SYMBOLIC_LENGTH for dim in declared.shape.dim[1:])]
    random = np.random.default_rng(1)
    if declared.elem_type == onnx.TensorProto.STRING:
        return np.resize(np.array(["a", "b c d", "the", "c", "a b"], dtype=object), shape)
    if declared.elem_type == onnx.TensorProto.INT64:
        return random.integers(0, 3, shape)
    return (random.normal(size=shape).T * [1, 0.1, 3, 0.5, 9, 2]).T.astype(np.float32, order="C")


def merging_is_harmless(proto, rows=None, shared=None):
    """Whether requests of one, two and three rows each get their own answer from a merged run."""
    rows = sample_rows(proto) if rows is None else rows
    loaded = session(proto)

    def answer(request):
        try:
            return loaded.run(None, {"x": request, **(shared or {})})
        except Exception:  # onnxruntime's errors share no other base class.
            return None

    merged = answer(rows)
    parts = [slice(0, 1), slice(1, 3), slice(3, ROW_COUNT)]
    alone = [answer(rows[part]) for part in parts]
    assert merged or any(alone), "the model never runs, so this shows nothing"
    if not merged or not all(alone):
        return False
    return all(
        together.shape[:1] == (ROW_COUNT,) and _same(together[part], own)
        for part, answers in zip(parts, alone, strict=True)
        for together, own in zip(merged, answers, strict=True)
    )


def _same(one, other):
    if one.shape != other.shape or one.dtype == object:
        return np.array_equal(one, other)
    scale = np.abs(one[np.isfinite(one)].astype(float)).max(initial=1)
    return np.allclose(one, other, rtol=1e-4, atol=1e-5 * scale, equal_nan=True)
