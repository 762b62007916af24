"""Reads a signature's outputs as classes, or as one value, for each example."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest
from modelet.offload import values_in
from modelet.tensors import Tensor, format_shape

USE_PREDICT = "For whole tensors, send 'inputs' to :predict, or call gRPC's Predict."


@dataclass(frozen=True)
class Classes:
    """Both are [examples, classes], in the model's order."""

    labels: Tensor | tuple[str, ...]
    """A tuple is for every example."""
    scores: Tensor

    @property
    def values(self) -> int:
        """A measure of the work to encode them."""
        if isinstance(self.labels, tuple):
            return 2 * self.scores.size
        return values_in(self.labels) + self.scores.size

    def names(self, examples: slice) -> Sequence[Sequence[str]]:
        if isinstance(self.labels, tuple):
            return [self.labels] * len(self.scores[examples])
        return [list(map(_label, row)) for row in self.labels[examples].tolist()]


@dataclass(frozen=True)
class Classification:
    """Positions among a signature's outputs. At least one is set."""

    scores: int | None
    classes: int | None
    labels: tuple[str, ...] | None
    takes_vectors: bool = True
    """Whether an output with one value for each example counts as a table of one column."""
    columns: tuple[int, ...] = ()
    """In place of `scores`, where each class has an output of its own."""
    signature: str | None = None
    """The signature that has these outputs, if it is another."""

    @property
    def reads(self) -> tuple[int | None, ...]:
        return self.scores, self.classes, *self.columns

    def read(self, outputs: Sequence[Tensor], examples: int) -> Classes:
        if not self.takes_vectors:
            for alias, index in (("classes", self.classes), ("scores", self.scores)):
                if index is not None and outputs[index].ndim == 1:
                    raise _misshapen(outputs[index], examples, alias, None)
        if self.classes is not None:
            classes = _table(outputs[self.classes], examples, "classes")
            if self.scores is None:
                return Classes(classes, np.broadcast_to(np.float32(0), classes.shape))
            scores = _table(outputs[self.scores], examples, "scores", classes.shape[1])
            return Classes(classes, scores)
        if self.scores is None:
            take(sum(outputs[index].nbytes for index in self.columns))
            given = np.column_stack([outputs[index] for index in self.columns])
        else:
            given = outputs[self.scores]
        scores = _table(given, examples, "scores", len(self.labels) if self.labels else None)
        return Classes(self.labels or ("",) * scores.shape[1], scores)


@dataclass(frozen=True)
class Regression:
    output: int

    @property
    def reads(self) -> tuple[int | None, ...]:
        return (self.output,)

    def read(self, outputs: Sequence[Tensor], examples: int) -> Tensor:
        return _table(outputs[self.output], examples, "outputs", 1).reshape(examples)


def _table(tensor: Tensor, examples: int, alias: str, columns: int | None = None) -> Tensor:
    table = tensor.reshape(-1, 1) if tensor.ndim == 1 else tensor
    if table.ndim != 2 or len(table) != examples or columns not in (None, table.shape[1]):
        raise _misshapen(tensor, examples, alias, columns)
    return table


def _label(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _misshapen(tensor: Tensor, examples: int, alias: str, columns: int | None) -> InvalidRequest:
    return InvalidRequest(
        f"For {examples} examples the output {alias!r} must have shape "
        f"{format_shape((examples, columns))}, but the model gave "
        f"{format_shape(tensor.shape)}. Check the signature, or use predict."
    )
