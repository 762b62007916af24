"""The signatures that are stored in the model."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

from modelet.backends.base import OwnSignature
from modelet.backends.savedmodel.examples import encode_examples
from modelet.backends.savedmodel.graph import Graph, full_name
from modelet.errors import InvalidSignature, listed

logger = logging.getLogger(__name__)


class StoredSignatures:
    encode_examples = staticmethod(encode_examples)

    def __init__(self, stored: Mapping[str, SignatureDef], graph: Graph) -> None:
        self.definitions = {name: stored[name].SerializeToString() for name in sorted(stored)}
        self.callable: list[OwnSignature] = []
        for name in self.definitions:
            if not name.startswith("__saved_model_"):  # Those name operations, for loaders.
                try:
                    self.callable.append(_read(name, stored[name], graph))
                except InvalidSignature as error:
                    logger.warning("The signature %r cannot be called: %s", name, error)


def _read(name: str, stored: SignatureDef, graph: Graph) -> OwnSignature:
    inputs, outputs = _nodes(stored.inputs), _nodes(stored.outputs)
    if not outputs:
        raise InvalidSignature("it has no outputs.")
    defaults = {
        alias: tf.make_ndarray(value) for alias, value in stored.defaults.items() if alias in inputs
    }
    signature = OwnSignature(name, stored.method_name, inputs, outputs, defaults)
    graph.resolve(signature.cut)
    return signature


def _nodes(infos: Mapping[str, Any]) -> dict[str, str]:
    if composite := [alias for alias in sorted(infos) if not infos[alias].name]:
        raise InvalidSignature(
            f"{listed(composite)} is a sparse, ragged or other composite tensor."
        )
    return {alias: full_name(infos[alias].name) for alias in sorted(infos)}
