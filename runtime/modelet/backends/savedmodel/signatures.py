"""The signatures that are stored in the model."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef, SignatureDef, TensorInfo

from modelet.backends.savedmodel.graph import Graph, full_name
from modelet.backends.savedmodel.program import Node, Port, Trace
from modelet.errors import InvalidSignature, prefixed, quoted
from modelet.model import Cut, StoredSignature
from modelet.tensors import STRING, TensorSpec

_MAX_REASONS = 3
# A signature has no order, so a translator lists serving_default's aliases in these collections.
INPUT_ORDER, OUTPUT_ORDER = "modelet_input_order", "modelet_output_order"


def read_signatures(
    stored: Mapping[str, SignatureDef], graph: Graph
) -> tuple[dict[str, StoredSignature], dict[str, str]]:
    """`ModelInfo.signatures` and `ModelInfo.unusable_signatures`."""
    signatures, unusable = {}, {}
    for name in sorted(stored):
        if name.startswith("__saved_model_"):  # Those name operations, for loaders.
            continue
        try:
            signature, reasons = _read(name, stored[name], graph)
        except InvalidSignature as error:
            signature, reasons = None, [str(error)]
        if signature:
            signatures[name] = signature
        if reasons:
            unusable[name] = " Also, ".join(reasons[:_MAX_REASONS])
    return signatures, unusable


def in_order(default: StoredSignature, meta: MetaGraphDef) -> Cut:
    """By their aliases, unless the model was translated from one that has an order."""

    def ordered(nodes: Mapping[str, str], collection: str) -> tuple[str, ...]:
        listed = meta.collection_def[collection].bytes_list.value
        aliases = [each.decode(errors="replace") for each in listed]
        return tuple(nodes[each] for each in (aliases if sorted(aliases) == [*nodes] else nodes))

    return Cut(ordered(default.inputs, INPUT_ORDER), ordered(default.outputs, OUTPUT_ORDER))


def _read(
    name: str, stored: SignatureDef, graph: Graph
) -> tuple[StoredSignature | None, list[str]]:
    """With the outputs that can be computed, and why the others cannot."""
    if not stored.outputs:
        raise InvalidSignature("it has no outputs.")
    inputs = {a: _node("input", a, stored.inputs[a], graph) for a in sorted(stored.inputs)}
    fed = graph.resolve(Cut(tuple(inputs.values()), ())).inputs
    outputs, reasons = {}, []
    for alias in sorted(stored.outputs):
        try:
            outputs[alias] = _node("output", alias, stored.outputs[alias], graph, fed)
        except InvalidSignature as error:
            reasons.append(str(error))
    if not outputs:
        return None, reasons
    defaults = {a: tf.make_ndarray(v) for a, v in stored.defaults.items() if a in inputs}
    features = _parsed_features(graph, Cut(fed, tuple(outputs.values())))
    left_out = frozenset(stored.outputs).difference(outputs)
    method = stored.method_name
    return StoredSignature(name, method, inputs, outputs, defaults, features, left_out), reasons


def _node(
    side: str, alias: str, info: TensorInfo, graph: Graph, fed: tuple[str, ...] | None = None
) -> str:
    """The tensor's full name. With no `fed`, it is fed itself."""
    what = f"the {side} {quoted(alias)}"
    if not info.name:
        raise InvalidSignature(f"{what} is a sparse, ragged or other composite tensor.")
    name = full_name(info.name)
    with prefixed(f"for {what}, ", InvalidSignature):
        graph.resolve(Cut((name,), ()) if fed is None else Cut(fed, (name,)))
    return name


def _parsed_features(graph: Graph, nodes: Cut) -> list[TensorSpec]:
    """Only the graph names them. Empty unless the only input takes serialised examples."""
    if [graph.spec(name, name).dtype for name in nodes.inputs] != [STRING]:
        return []
    trace = graph.program.trace(nodes.inputs, nodes.outputs)
    return [each for node in trace.nodes.values() for each in _features(node, trace)]


def _features(node: Node, trace: Trace) -> Iterator[TensorSpec]:
    def constants(ports: Sequence[Port]) -> list[bytes]:
        sources = map(trace.maker, ports)
        values = (each.attr["value"].tensor for each in sources if each.op == "Const")
        return [key for value in values for key in value.string_val]

    attr = node.attr
    match node.op:
        case "ParseExample":
            keys = constants(node.inputs[2 : 2 + attr["Nsparse"].i + attr["Ndense"].i])
        case "ParseExampleV2":
            keys = constants(node.inputs[2:4])
        case "ParseSingleExample":
            keys = [*attr["sparse_keys"].list.s, *attr["dense_keys"].list.s]
        case _:
            return
    sparse, dense = attr["sparse_types"].list.type, attr["Tdense"].list.type
    sizes = (math.prod(abs(d.size) for d in each.dim) for each in attr["dense_shapes"].list.shape)
    counts = [*[1] * len(sparse), *sizes]
    if len(keys) == len(counts):
        for key, kind, count in zip(keys, [*sparse, *dense], counts, strict=True):
            dtype = np.dtype(tf.as_dtype(kind).as_numpy_dtype)
            yield TensorSpec(key.decode(errors="replace"), dtype, (count,))
