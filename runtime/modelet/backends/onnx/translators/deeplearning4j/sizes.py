"""Lengths of axes. A file states none for its inputs, so they follow from what its layers take."""

from collections.abc import Sequence
from dataclasses import dataclass

from modelet.backends.onnx.translators.deeplearning4j.part import LARGEST

# Each stride and each upsampling is one. More would cost time and memory by their square.
_MOST_STEPS = 200


@dataclass(eq=False)
class Axis:
    """One of an input's, and the lengths that the layers so far allow it."""

    least: int = 1
    most: int = LARGEST
    example: int | None = None
    """One that fits with the examples of the other inputs, where only their sum is stated."""


@dataclass(frozen=True)
class Length:
    """Follows from an input's axis by steps, each of which is (n + added) // stride * factor."""

    axis: Axis
    steps: tuple[tuple[int, int, int], ...] = ()

    def given(self, length: int) -> int:
        for added, stride, factor in self.steps:
            length = (length + added) // stride * factor
        return length

    def shortest_for(self, wanted: int) -> int:
        """The least length of the axis that makes this at least `wanted`."""
        for added, stride, factor in reversed(self.steps):
            wanted = -(-wanted // factor) * stride - added
        return wanted


@dataclass(frozen=True)
class Total:
    """Of several inputs that are merged as they come."""

    axes: tuple[Axis, ...]
    added: int


# None is known only when the graph runs.
Size = int | Length | Total | None


def total(sizes: Sequence[Size]) -> Size:
    added, unknown = sum(known(size) or 0 for size in sizes), [s for s in sizes if not known(s)]
    if len(unknown) < 2:
        return resized(unknown[0], added) if unknown else added
    axes = tuple(size.axis for size in unknown if isinstance(size, Length) and not size.steps)
    return Total(axes, added) if len(axes) == len(unknown) else None


def known(size: Size) -> int | None:
    if not isinstance(size, Length):
        return size if isinstance(size, int) else None
    least, most = size.given(size.axis.least), size.given(size.axis.most)
    return least if least == most else None


def resized(size: Size, added: int = 0, *, stride: int = 1, factor: int = 1) -> Size:
    if not isinstance(size, Length):
        return (size + added) // stride * factor if isinstance(size, int) else None
    steps = size.steps
    if steps and steps[-1][1:] == (1, 1):
        steps, added = steps[:-1], added + steps[-1][0]
    return Length(size.axis, (*steps, (added, stride, factor)))


def narrow(size: Size, least: int, most: int | None = None) -> bool:
    """Holds the input to lengths that put `size` in this range. False if there is none."""
    if isinstance(size, Total) and most:
        spare = most - size.added - sum(axis.least for axis in size.axes)
        for at, axis in enumerate(size.axes):
            axis.example = axis.least + (0 if at else spare)
        return spare >= 0
    if not isinstance(size, Length):
        return not isinstance(size, int) or least <= size <= (most or LARGEST)
    axis = size.axis
    shortest = max(axis.least, size.shortest_for(least))
    longest = min(axis.most, size.shortest_for(most + 1) - 1) if most else axis.most
    if shortest > longest or len(size.steps) > _MOST_STEPS or size.given(shortest) > LARGEST:
        return False
    axis.least, axis.most = shortest, longest
    return True
