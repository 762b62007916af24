"""What each library's module makes of a model, for the backend to serve."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from modelet.errors import InvalidRequest, listed, quoted
from modelet.tensors import Tensor

# The input tensors, by what their columns hold.
Node = Literal["input", "text", "integers", "booleans"]


@dataclass(frozen=True)
class Feature:
    """A column, as the library wants it."""

    name: str | None = None
    node: Node = "input"
    example: object = None
    """A value that the model takes. None if any should do."""
    takes_missing: bool | None = None
    """None if only a run can tell."""
    blank: object = np.nan
    """What stands for a missing value among objects."""
    dtype: Any = None
    """Its type in a DataFrame, if that is not its node's. With `categories`, it is theirs."""
    categories: Sequence[Any] | None = None
    """Of a booster, which knows each by its position."""
    encoded: Sequence[Any] = ()
    """The categories of an encoder, which finds them by their values."""
    refuses_unseen: bool = False
    """XGBoost means to, but takes most unseen categories for their neighbour in the alphabet."""
    is_unused: bool = False
    spaces_as_underscores: bool = False
    takes_integers: bool = False


@dataclass(frozen=True)
class Rows:
    """A batch. Text is `str` here, and NaN where it is missing."""

    features: Sequence[Feature]
    tensors: Mapping[Node, Tensor]
    places: Mapping[Node, list[int]]
    """Which of the features each tensor has."""

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    def columns(self) -> list[Tensor]:
        found = {
            at: column
            for node, tensor in self.tensors.items()
            for at, column in zip(self.places[node], tensor.T, strict=True)
        }
        return [found[at] for at in range(len(self.features))]

    def matrix(self) -> Tensor:
        """Of objects, if the columns differ in type."""
        if len(self.tensors) == 1:
            return next(iter(self.tensors.values()))
        matrix = np.empty((len(self), len(self.features)), object)
        for node, tensor in self.tensors.items():
            matrix[:, self.places[node]] = tensor
        return matrix


@dataclass(frozen=True, kw_only=True)
class Predictor:
    features: Sequence[Feature]
    features_are_guessed: bool = False
    """Whether they are those of a later step, as the first does not record its own."""
    prepare: Callable[[Rows], Any]
    """Makes what the methods take."""
    methods: Mapping[str, Callable[[Any], Any]]
    """The first is the default."""
    classes: Sequence[object] | None = None
    """Of a classifier with one target."""
    transformed_names: Callable[[], Sequence[object]] | None = None
    """Gives the names of the columns that `transform` makes. It may raise anything."""
    row_dependence: str | None = None
    holds_gil: bool = False
    takes_missing_value: bool = False
    """Whether it has honoured `TableFile.missing_value`."""
    use_threads: Callable[[int], object] = field(default=lambda count: None)


def categorical(name: str | None, categories: Sequence[Any]) -> Feature:
    """A column of a booster that was trained on a pandas category."""
    is_text = any(isinstance(each, str) for each in categories)
    node: Node = "text" if is_text else "input"
    example = next(iter(categories), None)
    if not is_text and any(isinstance(each, int) and abs(each) > 2**53 for each in categories):
        node = "integers"
    return Feature(name, node, example, takes_missing=True, categories=categories)


class Coder:
    """Makes the numbers that a booster reads, many times faster than pandas makes categories."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self._codes = {
            at: {category: float(code) for code, category in enumerate(each.categories)}
            for at, each in enumerate(features)
            if each.categories is not None
        }

    def __call__(self, rows: Rows) -> Tensor:
        if not self._codes and list(rows.tensors) == ["input"]:
            return rows.tensors["input"]
        matrix = np.empty((len(rows), len(rows.features)))
        for node, tensor in rows.tensors.items():
            if node != "text":
                matrix[:, rows.places[node]] = tensor
        columns = rows.columns()
        for at, codes in self._codes.items():
            values = columns[at].tolist()
            matrix[:, at] = [codes.get(value, np.nan) for value in values]
            if rows.features[at].refuses_unseen:
                for value in values:
                    if value not in codes and value == value:  # NaN is a missing value.
                        raise unseen_category(rows.features[at], value)
        return matrix


def unseen_category(feature: Feature, value: object) -> InvalidRequest:
    return InvalidRequest(
        f"Column {quoted(str(feature.name))} has {quoted(str(value))}, and "
        "XGBoost refuses a category that it was not trained on. Send null, or one of "
        f"{listed(map(str, feature.categories or ()))}."
    )


def with_both_classes(probabilities: Tensor) -> Tensor:
    """A binary booster gives only the probability of class 1."""
    if probabilities.ndim == 2:
        return probabilities
    return np.column_stack([1 - probabilities, probabilities])
