"""Small graphs that have attention, and so run on Modelet's kernels."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.kernels.fusion import fuse
from modelet.backends.onnx.sessions import start_sessions
from modelet.model import Hardware

ATTENTION = """
    q = Transpose<perm = [0, 2, 1, 3]>(query)
    k = Transpose<perm = [0, 2, 3, 1]>(key)
    v = Transpose<perm = [0, 2, 1, 3]>(value)
    raw = MatMul(q, k)
    scaled = Div(raw, three)
    scores = Add(scaled, mask)
    weights = Softmax<axis = -1>(scores)
    heads = MatMul(weights, v)
    attended = Transpose<perm = [0, 2, 1, 3]>(heads)
"""
NUMBERS = {"half": 0.5, "one": 1, "two": 2, "three": 3, "root_two": 2**0.5, "tiny": 1e-3}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def attention_inputs(rows=2, queries=5, keys=5, heads=3, size=4):
    return {
        "query": normal(rows, queries, heads, size, seed=1),
        "key": normal(rows, keys, heads, size, seed=2),
        "value": normal(rows, keys, heads, size, seed=3),
        "mask": normal(rows, 1, 1, keys, seed=4),
    }


def model_of(text, inputs, weights=None, outputs=("attended",), opset=20):
    """Of each input's sizes, only the last is stated, as in a real model."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph () => () {{ {text} }}'
    )
    for name, values in inputs.items():
        kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
        shape = [None] * (values.ndim - 1) + list(values.shape[-1:])
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, kind, shape))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    kind = inputs["query"].dtype
    for name, values in (NUMBERS | (weights or {})).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values, kind), name))
    return model


class Kernels:
    """A session of the fused graph. `used` counts its kernels."""

    def __init__(self, model, threads=1):
        fused = fuse(Graph(model), threads=threads, has_side_files=False)
        source = fused or model.SerializeToString()
        nodes = onnx.load_model_from_string(fused.model).graph.node if fused else ()
        self.used = Counter(node.op_type for node in nodes if node.domain == "modelet")
        hardware = Hardware("cpu", workers=1, threads_per_worker=threads)
        (self.session,) = start_sessions(source, path=Path("model.onnx"), hardware=hardware)

    def run(self, inputs):
        return self.session.run(None, inputs)[0]


def standard_answer(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)[0]
