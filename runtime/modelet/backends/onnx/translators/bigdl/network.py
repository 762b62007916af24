"""Passes values through a model's layers, and writes the nodes that they need."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from modelet.backends.onnx.input_limits import IdRange
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.values import (
    Activity,
    Learned,
    Misfit,
    Open,
    Size,
    Sizes,
    Value,
    leaves,
)
from modelet.backends.onnx.translators.graph_writer import GraphWriter, Operand
from modelet.errors import ModelLoadFailed
from modelet.tensors import Tensor

MOST_TENSORS = 4096
_MOST_VALUES = 2**31  # In a row. No array of Java's is longer.
_MOST_AXES = 8
_IN_PLACE = ("ip", "inplace", "isInplace")


@dataclass(frozen=True)
class Layer:
    add: Callable[["Network", Module, Any], Activity]
    takes: type | None
    is_view: bool


LAYERS: dict[str, Layer] = {}


def layer(
    kinds: str, *, takes: type | None = Value, is_view: bool = False
) -> Callable[[Callable[..., Activity]], Callable[..., Activity]]:
    """`takes` is Value, list for a table of tensors, or None for what only hands values on.

    The result of a view shares its input's memory in BigDL.
    """

    def register(add: Callable[..., Activity]) -> Callable[..., Activity]:
        LAYERS.update(dict.fromkeys(kinds.split(), Layer(add, takes, is_view)))
        return add

    return register


class Network:
    def __init__(self, graph: GraphWriter | None = None, offered: Collection[str] = ()) -> None:
        """With no graph it only follows the shapes. The layers in `offered` name their results."""
        self.graph, self._offered = graph, offered
        self.names = Counter[str]()
        self.id_ranges = defaultdict[int, list[IdRange]](list)
        self.trail: list[Module] = []  # The layers that have been entered, and not yet left.
        self.passed = 0
        self.reshaped: set[str] = set()  # Results that do not depend on the shape of a given row.
        self._is_naming = True
        self._weights: dict[object, str] = {}
        self._count = 0

    def apply(self, module: Module, given: Activity) -> Activity:
        if (found := LAYERS.get(module.kind)) is None:
            raise module.unknown()
        self.trail.append(module)
        if found.takes:
            result = self._compute(found, module, given)
        else:
            result = found.add(self, module, given)
        module.check_attributes()
        module.check_parameters()
        if sum(1 for _ in leaves(result)) > MOST_TENSORS:
            raise module.unsupported(f"gives more than {MOST_TENSORS} tensors")
        self.trail.pop()
        self.passed += 1
        if self._is_naming and isinstance(result, Value) and result.fold == 1:
            self.names[module.name] += 1
            if self.graph and module.name in self._offered:
                name = self.graph.node("Identity", result.name, name=module.name)
                return replace(result, name=name)
        return result

    def tensor(self, module: Module, given: Activity) -> Value:
        if not isinstance(result := self.apply(module, given), Value):
            raise Misfit(given, "needs one tensor from the layer in it")
        return result

    def _compute(self, found: Layer, module: Module, given: Activity) -> Activity:
        parts = given if isinstance(given, list) else [given]
        tensors = [each for each in parts if isinstance(each, Value)]
        if isinstance(given, list) != (found.takes is list) or not 0 < len(tensors) == len(parts):
            raise Misfit(given, f"takes {'several tensors' if found.takes is list else 'one'}")
        check_intact(given)
        result, first = found.add(self, module, given), tensors[0]
        in_place = any([module.flag(key, False) for key in _IN_PLACE])  # noqa: C419 - Read all.
        if not isinstance(result, Value):
            return [replace(each, writers=first.writers, age=first.age) for each in leaves(result)]
        if in_place and result.name != first.name:
            first.writers.append(str(module))
        writers = first.writers if in_place or found.is_view else []
        strided = result.is_strided and (in_place or found.is_view)
        return replace(result, writers=writers, age=len(writers), is_strided=strided)

    @contextmanager
    def unnamed(self) -> Iterator[None]:
        """For the layers that a library put inside the user's, or that see steps as rows."""
        before, self._is_naming = self._is_naming, False
        yield
        self._is_naming = before

    def raw(self, operator: str, *operands: Operand | Value, **attributes: Any) -> str:
        if not self.graph:
            self._count += 1
            return f"/{self._count}"
        names = (each.name if isinstance(each, Value) else each for each in operands)
        return self.graph.node(operator, *names, **attributes)

    def node(
        self,
        operator: str,
        first: Value,
        *others: Operand | Value,
        sizes: Sequence[Size] | None = None,
        **attributes: Any,
    ) -> Value:
        """Its result has the shape of `first`, unless `sizes` says otherwise."""
        return self.value(
            self.raw(operator, first, *others, **attributes), first, *others, sizes=sizes
        )

    def value(
        self, name: str, first: Value, *others: object, sizes: Sequence[Size] | None = None
    ) -> Value:
        sizes = first.sizes if sizes is None else tuple(sizes)
        known = [size for size in sizes if isinstance(size, int)]
        if min(known, default=1) < 1:
            raise Misfit(first, "would leave nothing")
        if math.prod(known) > _MOST_VALUES or len(sizes) > _MOST_AXES:
            raise Misfit(first, "would give too large a tensor")
        inputs = first.inputs.union(*(each.inputs for each in others if isinstance(each, Value)))
        return Value(name, sizes, inputs, first.fold)

    def activation(self, write: Callable[..., str], x: Value, *settings: float | str) -> Value:
        return self.value(write(self.graph, x.name, *settings) if self.graph else self.raw(""), x)

    def weight(self, values: Tensor) -> str:
        """Layers that share a stored tensor share its copy too."""
        if not self.graph:
            return ""
        # Only views of the file's storages are read-only, and those keep their address.
        key = object() if values.flags.writeable else str(values.__array_interface__)
        if key not in self._weights:
            self._weights[key] = self.graph.weight(f"/Weight_{len(self._weights) + 1}", values)
        return self._weights[key]

    def exactly(self, x: Value, axis: int, size: int) -> Value:
        """Fails on a request for which the axis has another size."""
        if x.sizes[axis - 1] is None:
            return self.node("Split", x, [size], axis=axis, sizes=resized(x, axis, size))
        expect(x, *resized(x, axis, size))
        return x


def check_intact(given: Activity) -> None:
    for value in leaves(given):
        if len(value.writers) > value.age:
            raise ModelLoadFailed(
                f"In this model, {value.writers[value.age]} works in place on a tensor that is "
                "also used elsewhere, which Modelet does not implement. Give it a copy of its own."
            )


def expect(x: Value, *sizes: Size) -> Sizes:
    """The shape that a row must have, as far as its sizes are numbers. Returns what is known."""
    if len(sizes) != len(x.sizes):
        raise Misfit(x, f"takes {len(sizes) + 1} axes")
    for axis, (found, wanted) in enumerate(zip(x.sizes, sizes, strict=True), 2):
        if isinstance(found, Open) and isinstance(wanted, int):
            raise Learned(found, wanted)
        if isinstance(found, int) and isinstance(wanted, int) and found != wanted:
            raise Misfit(x, f"takes {wanted} values along dimension {axis}")
    return tuple(w if isinstance(w, int) else f for f, w in zip(x.sizes, sizes, strict=True))


def axis_of(x: Value, dimension: int, *, row_axes: int = -1, beyond: int = 0) -> int:
    """BigDL counts from 1, or back from -1. It skips the rows if it was told of `row_axes`."""
    skips_rows = 0 < row_axes == x.rank - 1
    axis = x.rank + dimension if dimension < 0 else dimension - 1 + skips_rows
    if axis == 0:
        raise Misfit(x, "would work across the rows of a batch")
    if not 0 < axis < x.rank + beyond:
        raise Misfit(x, f"needs a dimension {dimension}")
    return axis


def resized(x: Value, axis: int, *sizes: Size) -> Sizes:
    """The sizes of `x`, with those given in place of one axis."""
    return (*x.sizes[: axis - 1], *sizes, *x.sizes[axis:])
