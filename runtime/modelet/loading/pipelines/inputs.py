"""What a step's model takes under the names that the step gives, and whether a tensor fits that."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modelet.errors import InvalidSignature, listed
from modelet.serving.cells import TableColumn
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Input, Signature
from modelet.serving.table import Table
from modelet.tensors import MISSING_TEXT, STRING, Shape, TensorSpec


class TensorInputs:
    """Of a graph, which gets each tensor with the type that it has."""

    def __init__(self, signature: Signature, names: Sequence[str]) -> None:
        """Raises InvalidSignature, with the rest of a sentence about the step."""
        self._signature = signature
        self._stored = signature.stored_defaults()
        own = {entry.name: entry for entry in signature.inputs}
        if unknown := [name for name in names if name not in own]:
            raise InvalidSignature(
                f"has the input {listed(unknown)}, but signature {signature.name!r} takes "
                f"{listed(own)}."
            )
        required = (n for n, each in own.items() if each.default is None and n not in self._stored)
        if absent := [name for name in required if name not in names]:
            raise InvalidSignature(
                f"lacks the input {listed(absent)}. Add it to the step's inputs."
            )
        self.entries = [own[name] for name in names]
        self._is_in_order = list(own) == list(names)

    def arrange(self, tensors: Tensors) -> Tensors:
        fitted = [*map(Input.fit, self.entries, tensors)]
        if self._is_in_order:
            return fitted
        given = {entry.name: each for entry, each in zip(self.entries, fitted, strict=True)}
        return self._signature.complete(self._stored | given)

    def takes(self, position: int, given: TensorSpec) -> bool:
        """What only a request can tell is left to `arrange`, which is as `Input.fit` has it."""
        wanted = self.entries[position].spec
        if given.dtype != wanted.dtype:
            return False
        if not wanted.enforced or given.shape is None or wanted.shape is None:
            return True
        if wanted.takes_any_row_shape and len(given.shape) > 1:
            return True
        is_column = len(given.shape) == 1 and wanted.shape[1:] == (1,)
        return common_shape((*given.shape, *[1] * is_column), wanted.shape) is not None

    def for_callers(self, position: int) -> Input:
        return self.entries[position]


class ColumnInputs:
    """Of a table model, which reads numbers of any type as it does a caller's."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        """Raises InvalidSignature, with the rest of a sentence about the step."""
        self._table, self._names = table, names
        own = dict(zip(table.names, table.columns, strict=True)) if table.is_named else {}
        self._is_whole = len(names) == 1 and table.own_name(names[0]) not in own
        if self._is_whole:
            self.columns = [table.columns]
            features = table.names if table.is_named else tuple(names)
            self.entries = [_input(names[0], table.columns, (None, len(table.columns)), features)]
            return
        if not own:
            raise InvalidSignature(
                f"has {len(names)} inputs, but the model knows no names for its columns. Give it "
                "one tensor with all of them."
            )
        given = list(map(table.own_name, names))
        if unknown := [name for name in given if name not in own]:
            raise InvalidSignature(
                f"has the input {listed(unknown)}, but the model's columns are {listed(own)}."
            )
        if absent := [name for name in own if name not in given and not own[name].is_optional]:
            raise InvalidSignature(
                f"lacks the column {listed(absent)}. Add it to the step's inputs."
            )
        self.columns = [(own[name],) for name in given]
        self.entries = [
            _input(name, columns, (None,), (name,))
            for name, columns in zip(names, self.columns, strict=True)
        ]

    def arrange(self, tensors: Tensors) -> Tensors:
        given = dict(zip(self._names, tensors, strict=True))
        return self._table.read_tensors(given, by_name=not self._is_whole)

    def takes(self, position: int, given: TensorSpec) -> bool:
        columns = self.columns[position]
        if not all(_holds(column, given.dtype) for column in columns):
            return False
        shape = (*given.shape, 1) if given.shape and len(given.shape) == 1 else given.shape
        return shape is None or common_shape(shape, (None, len(columns))) is not None

    def for_callers(self, position: int) -> Input:
        if len({column.dtype for column in self.columns[position] if not column.is_unused}) > 1:
            raise InvalidSignature(
                "has columns of several types, which one input of the pipeline cannot hold. Give "
                f"each by its name: {listed(self._table.names)}."
            )
        return self.entries[position]


def common_shape(one: Shape, other: Shape) -> Shape | None:
    """What a tensor must have to fit both. None if none could."""
    pairs = list(zip(one, other, strict=False))
    if len(one) != len(other) or any(None not in pair and pair[0] != pair[1] for pair in pairs):
        return None
    return tuple(b if a is None else a for a, b in pairs)


def moved_column(given: TensorSpec, wanted: Input) -> tuple[str, int, int] | None:
    """Where both ends have the same names in another order: one of them, and its two places.

    Other names prove nothing, as people name a transformer's columns themselves.
    """
    ours, theirs = (  # LightGBM keeps no spaces.
        [name.replace(" ", "_") for name in names] for names in (given.columns, wanted.features)
    )
    if ours == theirs or sorted(ours) != sorted(theirs):
        return None
    at = next(at for at, name in enumerate(ours) if name != theirs[at])
    return given.columns[at], at, theirs.index(ours[at])


def shared_input(one: Input, other: Input) -> Input | None:
    """For two steps that read one input of the pipeline. None if no tensor would fit both."""
    a, b = one.spec, other.spec
    shape = b.shape if a.shape is None else a.shape
    if a.shape is not None and b.shape is not None:
        is_column = {a.shape, b.shape} == {(None,), (None, 1)}  # Which `Input.fit` makes of a list.
        shape = (None,) if is_column else common_shape(a.shape, b.shape)
        if shape is None:
            return None
    named = {each.features for each in (one, other)} - {(one.name,)}
    if a.dtype != b.dtype or len(named) > 1:
        return None
    has_one_default = (
        one.default is not None
        and other.default is not None
        and one.default_is_stored == other.default_is_stored
        and np.array_equal(one.default, other.default)
    )
    return Input(
        one.name,
        TensorSpec(a.name, a.dtype, shape, enforced=a.enforced or b.enforced),
        named.pop() if named else one.features,
        one.default if has_one_default else None,
        one.null_as if repr(one.null_as) == repr(other.null_as) else None,  # NaN equals nothing.
        has_one_default and one.default_is_stored,
    )


def described(entry: Input) -> str:
    is_named = entry.features != (entry.name,)
    return (
        f"{entry.spec} with the columns {listed(entry.features)}" if is_named else str(entry.spec)
    )


def renamed(entry: Input, name: str) -> Input:
    """A SavedModel's own inputs have no features, but examples need one to reach them."""
    features = (name,) if entry.features in ((), (entry.name,)) else entry.features
    return replace(entry, name=name, spec=replace(entry.spec, name=name), features=features)


def _input(
    name: str, columns: Sequence[TableColumn], shape: Shape, features: tuple[str, ...]
) -> Input:
    dtype = next((each for each in columns if not each.is_unused), columns[0]).dtype
    missing = MISSING_TEXT if dtype == STRING else math.nan if dtype.kind == "f" else None
    takes_null = any(each.takes_missing or each.is_unused for each in columns)
    return Input(
        name, TensorSpec(name, dtype, shape), features, None, missing if takes_null else None
    )


def _holds(column: TableColumn, dtype: np.dtype[np.generic]) -> bool:
    if column.is_unused:
        return True
    if column.dtype == STRING:
        return dtype == STRING or (column.takes_integers and dtype.kind in "fiub")
    return dtype.kind in "fiub"
