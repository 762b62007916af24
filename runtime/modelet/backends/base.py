"""What `serving` needs of a model format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

# Strings are object arrays of `str`: fixed-width numpy strings lose trailing NULs.
Tensor = NDArray[Any]
Shape = tuple[int | None, ...]
STRING = np.dtype(object)


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any]
    shape: Shape | None
    """None where even the rank is unknown."""

    @property
    def has_rows(self) -> bool:
        return self.shape != () and (self.shape is None or self.shape[0] is None)

    @property
    def type_name(self) -> str:
        return "string" if self.dtype == STRING else self.dtype.name

    def admits(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            wanted is None or wanted == size for wanted, size in zip(self.shape, shape, strict=True)
        )

    def __str__(self) -> str:
        shape = "any shape" if self.shape is None else f"shape {format_shape(self.shape)}"
        return f"{self.type_name} of {shape}"


def format_shape(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"


@dataclass(frozen=True)
class Hardware:
    """What a model may use. There is one worker for each GPU, or one on the CPU."""

    device: Literal["cpu", "cuda"]
    workers: int
    threads_per_worker: int


@dataclass(frozen=True)
class Cut:
    """The part of a graph between some nodes that are fed and some that are read."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Classifier:
    """The outputs in which a model that is recognisably a classifier gives its verdict."""

    label_node: str | None
    scores_node: str | None
    labels: tuple[str, ...]
    """One for each column of the scores."""


class Runner(Protocol):
    """Computes one cut."""

    @property
    def inputs(self) -> Sequence[TensorSpec]: ...

    @property
    def outputs(self) -> Sequence[TensorSpec]: ...

    @property
    def why_rows_mix(self) -> str | None:
        """None only if each output row is proven to depend on no other row."""

    def run(self, tensors: Sequence[Tensor], worker: int) -> list[Tensor]:
        """Blocks. Raises InvalidRequest or InferenceFailed. Each worker calls from one thread."""

    def abort(self) -> None:
        """Make the runs in progress, and all later ones, fail soon."""


class Backend(Protocol):
    """A model that has been read, but not yet placed on a device."""

    @property
    def whole(self) -> Cut:
        """The graph's own inputs and outputs, in its order."""

    @property
    def classifier(self) -> Classifier | None: ...

    @property
    def side_files(self) -> Sequence[str]:
        """Files beside the model's own that hold its weights."""

    def check(self, cut: Cut) -> None:
        """Raises InvalidSignature if a node is unknown, or an output needs an input not fed."""

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> dict[Cut, Runner]:
        """Cuts come together so that they can share weights."""
