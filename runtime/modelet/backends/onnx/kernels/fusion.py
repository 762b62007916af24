"""Makes the graph that a CPU session runs, with Modelet's kernels in it.

Only the session sees it. Cuts, the proof that rows stay apart, exports and GPUs all go by the
standard graph.
"""

import math
import mmap
from collections.abc import Callable
from dataclasses import dataclass

import onnx

from modelet.backends.onnx.graph import Graph, reads
from modelet.backends.onnx.kernels.rules import DOMAIN, Rules, has_attention, link_products
from modelet.backends.traversal import upstream

# Smaller tensors stay in the graph, where the inference of shapes can read them.
_LARGE_ELEMENTS = 1024
_FLOAT = onnx.TensorProto.FLOAT
_INDEX_TYPES = (onnx.TensorProto.BOOL, onnx.TensorProto.INT32, onnx.TensorProto.INT64)


@dataclass(frozen=True)
class Fused:
    model: bytes
    weights: dict[str, mmap.mmap]
    """The content of the side files that it names, unless those are the original's."""
    outline: bytes
    """The standard graph, whose large weights are inputs. A session of it knows the outputs'
    shapes, which onnxruntime cannot infer through a custom operator."""


def fuse(graph: Graph, *, threads: int, has_side_files: bool) -> Fused | None:
    """None unless it is a transformer in float32, as the kernels are tuned for nothing else."""
    kinds = {each.data_type for each in graph.weights.values() if _is_large(each)}
    if not (kinds <= {_FLOAT, *_INDEX_TYPES} and has_attention(graph)):
        return None
    # Such a decoder takes one token at a time, which onnxruntime's kernels are quicker for.
    if any(name.startswith("past") for name in graph.whole.inputs):
        return None
    outline = _outline(graph)
    nodes = _rewritten(graph, Rules(graph, _inferred_types(outline, graph)))
    if not any(node.domain == DOMAIN for node in nodes):
        return None
    model = _copy(graph.model, keeps=lambda tensor: False)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    link_products(model.graph, threads=threads)
    _forget_shapes(model.graph)
    model.opset_import.add(domain=DOMAIN, version=1)
    weights: dict[str, mmap.mmap] = {}
    for tensor in graph.model.graph.initializer:
        # onnxruntime reads side files all from the disk, or all from memory.
        if has_side_files or not (_is_weight(tensor) and (content := tensor.raw_data)):
            model.graph.initializer.append(tensor)
        else:
            weights[file := f"weight-{len(weights)}"] = _page_aligned(content)
            model.graph.initializer.append(_in_side_file(tensor, file, len(content)))
    return Fused(model.SerializeToString(), weights, outline.SerializeToString())


def _rewritten(graph: Graph, rules: Rules) -> list[onnx.NodeProto]:
    """The nodes that are still needed, in their order."""
    replacements: dict[str, list[onnx.NodeProto]] = {}

    def sources(tensor: str) -> list[str]:
        if tensor not in graph.producers:
            return []
        if nodes := rules.replacement(tensor):
            replacements[tensor] = nodes
        return [name for node in nodes or [graph.producers[tensor]] for name in reads(node) if name]

    needed = set(upstream(graph.whole.outputs, sources))
    kept = (node for node in graph.model.graph.node if not needed.isdisjoint(node.output))
    return [each for node in kept for each in replacements.get(node.output[0], [node])]


def _outline(graph: Graph) -> onnx.ModelProto:
    model = _copy(graph.model, keeps=lambda tensor: not _is_weight(tensor))
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, _FLOAT, tensor.dims)
        for name, tensor in graph.weights.items()
        if _is_weight(tensor) and name not in graph.defaulted
    )
    return model


def _inferred_types(outline: onnx.ModelProto, graph: Graph) -> dict[str, onnx.TypeProto]:
    """From only what holds for every request. They choose kernels, which check each shape again."""
    model = _copy(outline, keeps=lambda tensor: tensor.name not in graph.defaulted)
    _forget_shapes(model.graph)
    for value in model.graph.input:
        for size in value.type.tensor_type.shape.dim:
            if size.dim_value < 0:
                size.Clear()
    try:
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return {}
    values = (*inferred.input, *inferred.value_info, *inferred.output)
    return {each.name: each.type for each in values}


def _forget_shapes(graph: onnx.GraphProto) -> None:
    """Files state wrong ones. onnxruntime would compute with any that it could not check."""
    del graph.value_info[:]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _forget_shapes(attribute.g)


def _copy(source: onnx.ModelProto, *, keeps: Callable[[onnx.TensorProto], bool]) -> onnx.ModelProto:
    """With only the initializers that it `keeps`."""
    model = onnx.ModelProto(
        ir_version=source.ir_version, opset_import=source.opset_import, functions=source.functions
    )
    model.graph.name = source.graph.name
    for field in ("node", "input", "output", "value_info", "sparse_initializer"):
        getattr(model.graph, field).extend(getattr(source.graph, field))
    model.graph.initializer.extend(filter(keeps, source.graph.initializer))
    return model


def _is_large(tensor: onnx.TensorProto) -> bool:
    return math.prod(tensor.dims) >= _LARGE_ELEMENTS


def _is_weight(tensor: onnx.TensorProto) -> bool:
    return tensor.data_type == _FLOAT and _is_large(tensor)


def _page_aligned(content: bytes) -> mmap.mmap:
    memory = mmap.mmap(-1, len(content), mmap.MAP_PRIVATE)
    memory.write(content)
    return memory


def _in_side_file(tensor: onnx.TensorProto, file: str, length: int) -> onnx.TensorProto:
    reference = onnx.TensorProto(
        name=tensor.name, dims=tensor.dims, data_type=_FLOAT, data_location=tensor.EXTERNAL
    )
    reference.external_data.add(key="location", value=file)
    reference.external_data.add(key="length", value=str(length))
    return reference
