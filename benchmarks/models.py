"""Builds the model files, the same on every machine."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

from benchmarks import tables
from benchmarks.paths import CACHE
from benchmarks.workloads import HEAVY, IMAGE, LARGE, MINILM, SMALL, STEPS, TABLES, Workload

_HIDDEN_WIDTHS = {SMALL: [64], HEAVY: [2048, 2048], LARGE: [7112, 7112]}  # 9 KiB, 18 MiB, 200 MiB.
_HIDDEN_WIDTHS |= dict.fromkeys(STEPS, _HIDDEN_WIDTHS[SMALL])
_MINILM = "Xenova/all-MiniLM-L6-v2"
_MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"


def ensure_built(*workloads: Workload) -> None:
    for workload in workloads:
        if not workload.path.exists():
            _build(workload)


def _build(workload: Workload) -> None:
    print(f"Building {workload.path.name}", flush=True)
    workload.path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = workload.path.with_suffix(".part")
    if workload in TABLES:
        tables.save(workload, unfinished)
    else:
        model = {IMAGE: _average_pool, MINILM: _minilm}.get(workload, _perceptron)(workload)
        unfinished.write_bytes(model.SerializeToString())
    unfinished.rename(workload.path)


def _perceptron(workload: Workload) -> onnx.ModelProto:
    random = np.random.default_rng(0)
    widths = [*workload.row_shape, *_HIDDEN_WIDTHS[workload], workload.output_width]
    nodes, weights, source = [], [], "x"
    for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
        if layer:
            nodes.append(helper.make_node("Relu", [source], [f"relu{layer}"]))
            source = f"relu{layer}"
        for name, shape in ((f"w{layer}", (fan_in, fan_out)), (f"b{layer}", (fan_out,))):
            values = random.standard_normal(shape, dtype=np.float32) / np.float32(fan_in**0.5)
            weights.append(numpy_helper.from_array(values, name))
        nodes.append(helper.make_node("Gemm", [source, f"w{layer}", f"b{layer}"], [f"sum{layer}"]))
        source = f"sum{layer}"
    nodes[-1].output[0] = "y"
    return _model(workload, nodes, weights)


def _average_pool(workload: Workload) -> onnx.ModelProto:
    pool = helper.make_node("GlobalAveragePool", ["x"], ["pooled"])
    return _model(workload, [pool, helper.make_node("Flatten", ["pooled"], ["y"])], [])


def _minilm(workload: Workload) -> onnx.ModelProto:
    """Token ids in and an embedding out, so that no server needs code of its own around it."""
    file = hf_hub_download(
        _MINILM, "onnx/model.onnx", revision=_MINILM_REVISION, cache_dir=CACHE / "downloads"
    )
    encoder = onnx.load(file)
    zero = numpy_helper.from_array(np.array(0, np.int64), "zero")
    nodes = [
        helper.make_node("Identity", ["x"], ["input_ids"]),
        helper.make_node("Greater", ["x", "zero"], ["is_token"]),
        helper.make_node("Cast", ["is_token"], ["attention_mask"], to=TensorProto.INT64),
        helper.make_node("Mul", ["x", "zero"], ["token_type_ids"]),
        *encoder.graph.node,
        # The input has no padding, so the plain mean is the masked one.
        helper.make_node("ReduceMean", ["last_hidden_state"], ["y"], axes=[1], keepdims=0),
    ]
    weights = [zero, *encoder.graph.initializer]
    return _model(workload, nodes, weights, opset=encoder.opset_import[0].version)


def _model(
    workload: Workload,
    nodes: Sequence[onnx.NodeProto],
    weights: Sequence[TensorProto],
    *,
    opset: int = 17,
) -> onnx.ModelProto:
    kind = TensorProto.INT64 if workload.datatype == "INT64" else TensorProto.FLOAT
    x = helper.make_tensor_value_info("x", kind, ["rows", *workload.row_shape])
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["rows", workload.output_width])
    graph = helper.make_graph(nodes, workload.name, [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
