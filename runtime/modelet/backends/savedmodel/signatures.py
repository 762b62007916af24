"""The signatures that are stored in the model."""

from collections.abc import Mapping

import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef, TensorInfo

from modelet.backends.savedmodel.examples import encode_examples
from modelet.backends.savedmodel.features import parsed_features
from modelet.backends.savedmodel.graph import Graph, full_name
from modelet.errors import InvalidSignature, quoted
from modelet.model import Cut, StoredSignature

_MAX_REASONS = 3


class StoredSignatures:
    encode_examples = staticmethod(encode_examples)

    def __init__(self, stored: Mapping[str, SignatureDef], graph: Graph) -> None:
        self.definitions = {name: stored[name].SerializeToString() for name in sorted(stored)}
        self.callable: list[StoredSignature] = []
        self.faults: dict[str, str] = {}
        for name in self.definitions:
            if not name.startswith("__saved_model_"):  # Those name operations, for loaders.
                try:
                    self._add(name, stored[name], graph)
                except InvalidSignature as error:
                    self.faults[name] = str(error)

    def _add(self, name: str, stored: SignatureDef, graph: Graph) -> None:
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
        if reasons:
            self.faults[name] = " Also, ".join(reasons[:_MAX_REASONS])
        if outputs:
            defaults = {a: tf.make_ndarray(v) for a, v in stored.defaults.items() if a in inputs}
            features = parsed_features(graph, Cut(fed, tuple(outputs.values())))
            left_out = frozenset(stored.outputs) - outputs.keys()
            self.callable.append(
                StoredSignature(
                    name, stored.method_name, inputs, outputs, defaults, features, left_out
                )
            )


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
