"""The graph's tensors, by the names that users and signatures call them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef

from modelet.backends.savedmodel.messages import plain_words
from modelet.backends.savedmodel.operations import require_runnable
from modelet.backends.savedmodel.program import Program
from modelet.errors import InvalidSignature, ModelLoadFailed, listed, quoted, suggestion
from modelet.model import Cut
from modelet.tensors import TensorSpec

_SERVED_TYPES = {
    *("string", "bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"),
    *(f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)),
}


class Graph:
    def __init__(self, meta: MetaGraphDef) -> None:
        self.program = Program(meta.graph_def)
        require_runnable(self.program.ops())
        self.imported = _import(meta)
        self._tensors = {
            tensor.name: tensor for op in self.imported.get_operations() for tensor in op.outputs
        }
        default = meta.signature_def.get("serving_default")
        self._input_aliases = self._aliases(default.inputs if default else {})
        self._output_aliases = self._aliases(default.outputs if default else {})

    def resolve(self, cut: Cut) -> Cut:
        """The same cut, in the graph's full names. Raises InvalidSignature if it cannot run."""
        inputs = tuple(self._find(name, self._input_aliases) for name in cut.inputs)
        outputs = tuple(self._find(name, self._output_aliases) for name in cut.outputs)
        if repeated := {name for name in inputs if inputs.count(name) > 1}:
            raise InvalidSignature(f"the node {listed(sorted(repeated))} is fed more than once.")
        needed = self.program.upstream(inputs, outputs)
        if unfed := [
            f"{each.name}:0" for each in needed if each.op in ("Placeholder", "PlaceholderV2")
        ]:
            raise InvalidSignature(
                f"the outputs {listed(cut.outputs)} need {listed(sorted(unfed))}, but the inputs "
                f"are {listed(cut.inputs)}."
            )
        return Cut(inputs, outputs)

    def spec(self, name: str, tensor_name: str) -> TensorSpec:
        """From the tensor itself, as what a signature declares may be untrue."""
        tensor = self._tensors[tensor_name]
        shape = None if tensor.shape.rank is None else tuple(tensor.shape.as_list())
        return TensorSpec(name, np.dtype(tensor.dtype.as_numpy_dtype), shape, enforced=False)

    def _aliases(self, infos: Mapping[str, Any]) -> dict[str, str]:
        names = {alias: full_name(info.name) for alias, info in sorted(infos.items())}
        return {alias: name for alias, name in names.items() if name in self._tensors}

    def _find(self, name: str, aliases: Mapping[str, str]) -> str:
        found = name if name in self._tensors else aliases.get(name, full_name(name))
        if found not in self._tensors:
            known = [*aliases, *(each.removesuffix(":0") for each in self._tensors)]
            ends = f"serving_default has {listed(aliases)}, and its" if aliases else "Its"
            raise InvalidSignature(
                f"the model has no node {quoted(name)}.{suggestion(name, known)} {ends} nodes are "
                f"{listed(dict.fromkeys([*aliases.values(), *self._tensors]))}."
            )
        dtype = self._tensors[found].dtype.base_dtype.name
        if dtype not in _SERVED_TYPES:
            raise InvalidSignature(
                f"the node {quoted(name)} is of type {dtype}, but only floats, complex numbers, "
                "integers, booleans and strings can be served. Export the model with a cast."
            )
        return found


def full_name(tensor: str) -> str:
    return tensor if ":" in tensor else f"{tensor}:0"


def _import(meta: MetaGraphDef) -> tf.Graph:
    meta.graph_def.ClearField("debug_info")  # Python stacks, which would end up in messages.
    for node in meta.graph_def.node:
        node.device = ""
    graph = tf.Graph()
    try:
        with graph.as_default():
            tf.graph_util.import_graph_def(meta.graph_def, name="")
    except (ValueError, tf.errors.OpError) as error:
        raise ModelLoadFailed(
            f"TensorFlow {tf.__version__} cannot read the model's graph: {plain_words(error)}. "
            "Export it again, with that version or an earlier one."
        ) from error
    return graph
