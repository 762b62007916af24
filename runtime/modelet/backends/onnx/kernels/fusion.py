"""Makes the graph that a CPU session runs, with Modelet's kernels in it.

Only the session sees it. Cuts, the proof that rows stay apart, exports and GPUs all go by the
standard graph.
"""

from dataclasses import dataclass

import onnx

from modelet.backends.onnx.graph import Graph, reads
from modelet.backends.onnx.kernels.rules import DOMAIN, Rules, has_attention, link_products
from modelet.backends.traversal import upstream

# Smaller tensors stay in the graph, where the inference of shapes can read them.
_LARGE_BYTES = 4096


@dataclass(frozen=True)
class Fused:
    model: bytes
    weights: dict[str, bytes]
    """The content of the side files that it names, unless those are the original's."""


def fuse(graph: Graph, *, threads: int, has_side_files: bool) -> Fused | None:
    """None unless it is a transformer, as the kernels are tuned for nothing else."""
    if any(each.domain == DOMAIN for each in graph.model.opset_import) or not has_attention(graph):
        return None
    model, weights = _apart_from_weights(graph.model, has_side_files=has_side_files)
    try:
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return None  # onnxruntime says what is wrong with it.
    values = (*inferred.input, *inferred.value_info, *inferred.output)
    types = {each.name: each.type for each in values}
    rules = Rules(graph, types)
    replacements: dict[str, list[onnx.NodeProto]] = {}

    def sources(tensor: str) -> list[str]:
        if tensor not in graph.producers:
            return []
        if nodes := rules.replacement(tensor):
            replacements[tensor] = nodes
        return [name for node in nodes or [graph.producers[tensor]] for name in reads(node)]

    needed = set(upstream(graph.whole.outputs, sources))
    del model.graph.node[:]
    for node in graph.model.graph.node:
        if not needed.isdisjoint(node.output):
            model.graph.node.extend(replacements.get(node.output[0], [node]))
    link_products(model.graph, threads=threads)
    _state_types(model.graph, {name: types[name] for name in replacements if name in types})
    model.opset_import.add(domain=DOMAIN, version=1)
    return Fused(model.SerializeToString(), weights)


def _state_types(graph: onnx.GraphProto, types: dict[str, onnx.TypeProto]) -> None:
    """onnxruntime cannot infer a shape through a custom operator."""
    stated = {each.name for each in (*graph.value_info, *graph.output)}
    graph.value_info.extend(onnx.ValueInfoProto(name=name) for name in types if name not in stated)
    for value in (*graph.value_info, *graph.output):
        if value.name in types:
            value.type.CopyFrom(types[value.name])
            # It would take sizes of one name for equal, which careless exports do not mean.
            for size in value.type.tensor_type.shape.dim:
                size.ClearField("dim_param")


def _apart_from_weights(
    source: onnx.ModelProto, *, has_side_files: bool
) -> tuple[onnx.ModelProto, dict[str, bytes]]:
    """A copy that is cheap to copy again. onnxruntime reads side files all from disk, or none."""
    model = onnx.ModelProto(
        ir_version=source.ir_version, opset_import=source.opset_import, functions=source.functions
    )
    model.graph.name = source.graph.name
    for field in ("node", "input", "output", "value_info", "sparse_initializer"):
        getattr(model.graph, field).extend(getattr(source.graph, field))
    weights = {}
    for index, tensor in enumerate(source.graph.initializer):
        if has_side_files or len(content := tensor.raw_data) < _LARGE_BYTES:
            model.graph.initializer.append(tensor)
            continue
        weights[file := f"weight-{index}"] = content
        place = model.graph.initializer.add(
            name=tensor.name,
            dims=tensor.dims,
            data_type=tensor.data_type,
            data_location=onnx.TensorProto.EXTERNAL,
        ).external_data
        place.add(key="location", value=file)
        place.add(key="length", value=str(len(content)))
    return model, weights
