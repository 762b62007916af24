"""A graph that is being written. It knows the type and shape of each value, by ONNX's inference."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, shape_inference

from modelet.backends.onnx.translators.graph_writer import OPSET, GraphWriter
from modelet.backends.onnx.translators.samediff.arrays import MOST_AXES
from modelet.backends.onnx.translators.samediff.stored import StoredGraph
from modelet.errors import ModelLoadFailed, quoted
from modelet.tensors import Tensor

# An axis of variable length has a name. None stands for an unknown number of axes.
Shape = list[int | str] | None
Declared = tuple[np.dtype[Any], Shape]

_KEEP_VALUES = ("Cast", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_OPSETS = [helper.make_opsetid("", OPSET)]


class Misfit(Exception):
    """An operator does not take the types or shapes that it was given."""


class Network:
    def __init__(
        self, graph: GraphWriter, stored: StoredGraph, inputs: Mapping[str, Declared]
    ) -> None:
        self.graph, self.stored = graph, stored
        self._inputs = {
            name: (graph.float_type if kind.kind == "f" else kind, shape)
            for name, (kind, shape) in inputs.items()
        }
        self._types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(kind), shape)
            for name, (kind, shape) in self._inputs.items()
        }
        self._constants: dict[str, onnx.TensorProto] = {}
        self._origins = {name: name for name in inputs}  # The input whose values it has.
        self._limits: dict[str, int] = {}
        self._inferred = 0

    def array(self, name: str) -> Tensor | None:
        """None if the variable is fed or computed."""
        if name in self._inputs or name in self.stored.producers:
            return None
        if (array := self.stored.variables[name].array) is None:
            raise ModelLoadFailed(
                f"The variable {quoted(name)} has no stored array. Give it one and save the model "
                "again, or feed it by naming it in orderedInputNodes."
            )
        return array.read(f"The variable {quoted(name)}")

    def value(self, name: str) -> str:
        """Writes a stored array when it is first used."""
        self._infer()
        if name not in self._types and (array := self.array(name)) is not None:
            if array.dtype.kind == "f":
                self.graph.weight(name, array)
            else:
                self.graph.node("Identity", array.astype(array.dtype.newbyteorder("=")), name=name)
        return name

    def declared(self, value: str) -> Declared:
        self._infer()
        tensor = self._types[value].tensor_type
        kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if not tensor.HasField("shape"):
            return kind, None
        return kind, [
            each.dim_value or each.dim_param or f"{value}_{axis}"
            for axis, each in enumerate(tensor.shape.dim)
        ]

    def hold_below(self, value: str, limit: int) -> bool:
        """Whether `value` comes from an input, which requests must then keep from 0 to `limit`."""
        self._infer()
        if origin := self._origins.get(value):
            self._limits[origin] = min(limit, self._limits.get(origin, limit))
        return bool(origin)

    def declare_inputs(self) -> None:
        """Comes last, as the operations decide their limits."""
        for name, (kind, shape) in self._inputs.items():
            self.graph.input(name, kind, shape, below=self._limits.get(name))

    def _infer(self) -> None:
        written = self.graph.graph
        for tensor in written.initializer[len(self._constants) :]:
            self._add_type(
                tensor.name, helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
            )
            self._constants[tensor.name] = tensor
        for node in written.node[self._inferred :]:
            self._inferred += 1
            for name, kind in self._results(node).items():
                self._add_type(name, kind)
            if node.op_type in _KEEP_VALUES and node.input[0] in self._origins:
                self._origins[node.output[0]] = self._origins[node.input[0]]

    def _results(self, node: onnx.NodeProto) -> dict[str, onnx.TypeProto]:
        types = {name: self._types[name] for name in node.input}
        constants = (self._constants[name] for name in node.input if name in self._constants)
        sizes = {each.name: each for each in constants if each.data_type == onnx.TensorProto.INT64}
        schema = onnx.defs.get_schema(node.op_type, OPSET)
        try:
            return shape_inference.infer_node_outputs(schema, node, types, sizes, None, _OPSETS)
        except (shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise Misfit(f"{node.op_type}: {str(error).partition(chr(10))[0][:200]}") from None

    def _add_type(self, name: str, kind: onnx.TypeProto) -> None:
        if name in self._types:
            raise ModelLoadFailed(f"The name {quoted(name)} is reserved. Rename that variable.")
        if len(kind.tensor_type.shape.dim) > MOST_AXES:
            raise Misfit(f"the result has more than {MOST_AXES} axes")
        self._types[name] = kind
