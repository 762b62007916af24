"""One node as a rule sees it: its attributes, and what is proven about its inputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from modelet.backends.onnx.rows.sizes import row_degree
from modelet.backends.onnx.rows.tensors import (
    Element,
    Elements,
    NotProven,
    Shape,
    Tensor,
    row_axis,
    small_shape,
)


@dataclass(frozen=True)
class Node:
    operator: str  # Prefixed with its domain, unless that is the default one.
    opset: int
    attributes: Mapping[str, onnx.AttributeProto]
    inputs: Mapping[int, Tensor]  # By position; an omitted optional input is absent.
    output_count: int

    def attribute(self, name: str, default: Any = None) -> Any:
        found = self.attributes.get(name)
        return default if found is None else onnx.helper.get_attribute_value(found)

    def shape(self, position: int = 0) -> Shape:
        shape = self.inputs[position].shape
        if shape is None:
            raise NotProven("has an input whose shape Modelet cannot work out")
        return shape

    def shapes(self) -> list[Shape]:
        return [self.shape(position) for position in self.inputs]

    def elements(self, position: int) -> Elements:
        tensor = self.inputs[position]
        if tensor.elements is not None:
            return tensor.elements
        if (shape := small_shape(tensor.shape)) is None:
            raise NotProven("takes sizes or axes that Modelet cannot work out")
        return np.full(shape, None, dtype=object)

    def argument(self, name: str, position: int) -> list[Element]:
        """A list that is an attribute in old opsets and an input in new ones; empty if omitted."""
        if position in self.inputs:
            return list(self.elements(position).ravel().tolist())
        return list(np.ravel(self.attribute(name, [])).tolist())

    def integers(self, name: str, position: int) -> list[int]:
        values = self.argument(name, position)
        known = [value for value in values if isinstance(value, int)]
        if len(known) < len(values):
            raise NotProven(f"learns its {name} only as the model runs")
        return known

    def axes(self, axes: Iterable[int]) -> list[int]:
        """Axes of the first input, counted from the front."""
        return [range(len(self.shape()))[axis] for axis in axes]

    def works_along(self, axes: Iterable[int]) -> list[int]:
        """Like `axes`, for those along which the operator combines or moves values."""
        axes = self.axes(axes)
        if row_axis(self.shape()) in axes:
            raise NotProven("works along the axis that holds the rows")
        return axes

    def works_from(self, axis: int) -> Sequence[int]:
        """`works_along` this axis and all that follow it."""
        return self.works_along(range(self.axes([axis])[0], len(self.shape())))


def not_contracted(*sizes: object) -> None:
    if any(map(row_degree, sizes)):
        raise NotProven("sums over the rows")
