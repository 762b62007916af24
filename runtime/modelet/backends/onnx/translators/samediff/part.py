"""The part of a stored graph between some inputs and outputs, and its translation."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from modelet.backends.onnx.translators.graph_writer import GraphWriter
from modelet.backends.onnx.translators.samediff.arrays import DATA_TYPES, MOST_AXES, data_type
from modelet.backends.onnx.translators.samediff.network import Declared, Misfit, Network, Shape
from modelet.backends.onnx.translators.samediff.operations import translator_of
from modelet.backends.onnx.translators.samediff.selection import in_order, needed_for
from modelet.backends.onnx.translators.samediff.step import REMEDY, Step, Translator
from modelet.backends.onnx.translators.samediff.stored import StoredGraph
from modelet.errors import ModelLoadFailed, listed, quoted

_ROWS = "rows"
_MOST_NAMED = 10


class Part:
    def __init__(self, stored: StoredGraph, cut: Sequence[str], outputs: Sequence[str]) -> None:
        self._stored, self._outputs = stored, outputs
        needed = set(needed_for(stored, outputs, cut))
        self._translators = _translators(stored, needed.difference(cut), outputs)
        self._names = in_order(stored, [name for name in stored.variables if name in needed], cut)
        fed = (name for name, each in stored.variables.items() if each.is_placeholder)
        fed = (name for name in fed if name in needed and name not in stored.producers)
        self._inputs = {name: self._declared(name) for name in (*cut, *fed)}

    def float_types(self) -> list[np.dtype[Any]]:
        """From the narrowest."""
        kinds = {DATA_TYPES.get(self._stored.variables[name].type_number) for name in self._names}
        return sorted(kind for kind in kinds if kind is not None and kind.kind == "f")

    def free_rows(self) -> None:
        """SameDiff does not hold callers to a declared batch size, but a graph may rely on it."""
        firsts = {shape[0] for _, shape in self._inputs.values() if shape}
        if len(firsts) > 1 or not any(isinstance(size, int) for size in firsts):
            return
        freed = {
            name: (kind, shape and [_ROWS, *shape[1:]])
            for name, (kind, shape) in self._inputs.items()
        }
        with suppress(ModelLoadFailed):
            if not any(shape and isinstance(shape[0], int) for _, shape in self._sketch(freed)):
                self._inputs = freed

    def write(self, graph: GraphWriter) -> None:
        network = self._network(graph, self._inputs)
        network.declare_inputs()
        for name in self._outputs:
            kind, shape = network.declared(name)
            graph.output(name, name, shape, kind)

    def _sketch(self, inputs: Mapping[str, Declared]) -> list[Declared]:
        """The outputs' types and shapes, which the file does not hold."""
        with Path(os.devnull).open("wb") as nowhere:
            network = self._network(GraphWriter(nowhere), inputs)
            return [network.declared(name) for name in self._outputs]

    def _network(self, graph: GraphWriter, inputs: Mapping[str, Declared]) -> Network:
        network = Network(graph, self._stored, inputs)
        for name in self._names:
            if translate := self._translators.get(name):
                _add(Step(network, self._stored.producers[name]), translate)
        for name in self._outputs:
            network.value(name)
        return network

    def _declared(self, name: str) -> Declared:
        variable, what = self._stored.variables[name], f"The input {quoted(name)}"
        kind, sizes = data_type(variable.type_number, what), variable.shape
        if name in self._stored.producers:
            return kind, self._inner_shape(name)
        if variable.array and not variable.is_placeholder:
            return kind, list(variable.array.read(what).shape)
        if not 0 < len(sizes) <= MOST_AXES:  # A file does not tell a scalar from no shape.
            return kind, None
        names = [_ROWS, *(f"{name}_{axis}" for axis in range(1, len(sizes)))]
        return kind, [size if size > 0 else names[axis] for axis, size in enumerate(sizes)]

    def _inner_shape(self, name: str) -> Shape:
        try:
            before = Part(self._stored, (), [name])
            return before._sketch(before._inputs)[0][1]
        except ModelLoadFailed:  # That may be why it is cut off.
            return None


def _translators(
    stored: StoredGraph, names: set[str], outputs: Sequence[str]
) -> dict[str, Translator]:
    found: dict[str, Translator] = {}
    unknown: dict[str, str] = {}
    for name, operation in stored.producers.items():
        if name in names and (translate := translator_of(operation)):
            found[name] = translate
        elif name in names:
            unknown.setdefault(operation.title, name)
    if unknown:
        named = [f"{title} for {quoted(name)}" for title, name in unknown.items()]
        raise ModelLoadFailed(
            f"Computing {listed(outputs)} takes SameDiff operations that Modelet does not "
            f"translate: {', '.join(named[:_MOST_NAMED])}"
            f"{' and more' * (len(named) > _MOST_NAMED)}. {REMEDY}"
        )
    return found


def _add(step: Step, translate: Translator) -> None:
    name, *others = step.operation.outputs
    if others:
        raise step.refusal(f"it has {len(others) + 1} results")
    try:
        result = translate(step)
        step.check_all_read()
        # SameDiff gives a result the type that its variable has.
        kind, _ = step.network.declared(result)
        wanted = data_type(step.network.stored.variables[name].type_number, quoted(name))
        if (kind.kind == "f") != (wanted.kind == "f"):
            raise step.refusal(f"it gives {kind.name} to a variable of {wanted.name}")
        if kind.kind == "f" or kind == wanted:
            step.node("Identity", result, name=name)
        else:
            step.node("Cast", result, name=name, to=helper.np_dtype_to_tensor_dtype(wanted))
        step.network.declared(name)
    except Misfit as error:
        raise step.refusal(f"its inputs do not fit it ({error})") from None
