"""The signatures that are stored in the model."""

from collections.abc import Mapping

import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo

from modelet.backends.savedmodel.features import parsed_features
from modelet.backends.savedmodel.graph import Graph, full_name
from modelet.errors import InvalidSignature, quoted
from modelet.model import Cut, StoredSignature

_MAX_REASONS = 3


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
    features = parsed_features(graph, Cut(fed, tuple(outputs.values())))
    left_out = frozenset(stored.outputs) - outputs.keys()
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
    try:
        graph.resolve(Cut((name,), ()) if fed is None else Cut(fed, (name,)))
    except InvalidSignature as error:
        raise InvalidSignature(f"for {what}, {error}") from error
    return name
