"""Examples, which are sets of named features, become a signature's input tensors."""

import math
from typing import Any

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest, listed, quoted
from modelet.lists import LISTS, AnyList, LongList, mapped, pieces
from modelet.model import Example, ParsedExample
from modelet.offload import PIECE_VALUES, leave_loop
from modelet.protos import message
from modelet.serving.signature import Input, Positions, Signature
from modelet.tensors import Tensor
from modelet.values import Dialect, Stack, strings

_ENCODED_VALUE_BYTES = 96


def read_examples(signature: Signature, examples: AnyList, dialect: Dialect) -> list[Tensor]:
    if signature.table and signature.table.hides_inputs:
        return signature.table.read_records(examples)
    rows = len(examples)
    if rows * sum(len(entry.features) for entry in signature.inputs) > PIECE_VALUES:
        leave_loop()
    if signature.parsed is not None:
        return [encode_examples(examples)]
    columns = [_Columns(entry, rows) for entry in signature.inputs]
    for start, piece in pieces(examples):
        if signature.fixed_inputs:
            for index, example in enumerate(piece, start):
                signature.refuse_fixed_inputs(example, where=f"examples[{index}]")
        for each in columns:
            each.add(signature, piece, start, dialect)
    return [each.tensor() for each in columns]


class _Columns:
    """The features of one input, each as [examples, values]."""

    def __init__(self, entry: Input, rows: int) -> None:
        self._entry, self._rows = entry, rows
        self._positions = Positions()
        self._stacks = [Stack(rows, entry.spec, _title(entry, each)) for each in entry.features]

    def add(self, signature: Signature, piece: list[Example], start: int, dialect: Dialect) -> None:
        entry = self._entry
        given = [i for i, each in enumerate(piece, start) if _gives(signature, entry, each, i)]
        if given:
            self._positions.add(given)
            for feature, stack in zip(entry.features, self._stacks, strict=True):
                values = [piece[index - start][feature] for index in given]
                rows = [value if isinstance(value, LISTS) else [value] for value in values]
                if entry.spec.dtype.kind in "iu":
                    rows = [mapped(_as_number, row) for row in rows]
                stack.read(rows, dialect, entry.null_as)

    def tensor(self) -> Tensor:
        entry = self._entry
        if not self._positions.all:
            return entry.default_for(self._rows)
        columns = [stack.tensor for stack in self._stacks]
        for feature, column in zip(entry.features, columns, strict=True):
            if column.ndim != 2:
                raise InvalidRequest(
                    f"{_title(entry, feature)} must be one value or a flat list, but got nested "
                    "lists."
                )
            if not column.size:
                raise InvalidRequest(
                    f"{_title(entry, feature)} must hold a value, but got an empty list."
                )
        if len(columns) > 1:
            take(sum(column.nbytes for column in columns))
            columns = [np.concatenate(columns, axis=1)]
        return entry.fill_gaps(_shape_rows(entry, columns[0]), self._positions.all, self._rows)


def _title(entry: Input, feature: str) -> str:
    return f"Feature {feature!r} of input {entry.name!r}"


def _as_number(index: int, value: object) -> object:
    """tf.Example has no booleans, and stores 1 and 0."""
    return int(value) if type(value) is bool else value


def _gives(signature: Signature, entry: Input, example: Example, index: int) -> bool:
    """Whether the example has all of the input's features, rather than taking its default."""
    missing = [feature for feature in entry.features if feature not in example]
    if not missing:
        return True
    if entry.default is None or len(missing) < len(entry.features):
        raise InvalidRequest(
            f"examples[{index}] lacks the feature {listed(missing)} of input {entry.name!r} in "
            f"signature {signature.name!r}. It has: {listed(example)}."
        )
    # Unknown features are otherwise skipped, but here one may be a misspelling of the absent one.
    known = {feature for each in signature.inputs for feature in each.features}
    if unknown := [feature for feature in example if feature not in known]:
        raise InvalidRequest(
            f"examples[{index}] has the unknown feature {listed(unknown)}, and lacks "
            f"{listed(missing)}. Correct the name, or remove it to take the default."
        )
    return False


def _shape_rows(entry: Input, table: Tensor) -> Tensor:
    shape = entry.spec.shape
    if shape is None:
        return table
    sizes = [-1 if size is None else size for size in shape]
    if -1 not in sizes and table.shape[1] == math.prod(sizes):
        if any(not np.array_equal(row, table[0]) for row in table[1:]):
            raise InvalidRequest(
                f"{entry.title} is {entry.spec}, with no row for each example. "
                "Give all examples the same value, or put it in the context."
            )
        return table[:1].reshape(sizes)
    try:
        return entry.fit(table.reshape(len(table), *sizes[1:]))
    except ValueError as error:
        raise InvalidRequest(
            f"{entry.title} must be {entry.spec}, but an example has {table.shape[1]} values "
            f"in {listed(entry.features)}, which do not make one row."
        ) from error


def encode_examples(examples: AnyList) -> Tensor:
    """A `tf.Example` for each. The protocol has checked that a feature's values are of one type."""
    encoded = (_encode(each, index) for index, each in enumerate(examples))
    return strings(encoded, len(examples), "The list of examples")


def _encode(example: Example, index: int) -> bytes:
    if isinstance(example, ParsedExample):
        return example.serialised
    encoded = message("tensorflow.Example")()
    for name, value in example.items():
        try:
            name.encode()
            for _, values in pieces(value if isinstance(value, LISTS) else [value]):
                if type(value) is LongList:  # In a list that doubles, and then on the wire.
                    take(_ENCODED_VALUE_BYTES * len(values))
                _fill(encoded.features.feature[name], values)
        except UnicodeError as error:
            raise InvalidRequest(
                f"Feature {quoted(name)} of examples[{index}] holds half of a surrogate pair."
            ) from error
    return bytes(encoded.SerializeToString())


def _fill(feature: Any, values: list[Any]) -> None:
    match values:
        case [float(), *_]:
            feature.float_list.value.extend(values)
        case [int(), *_]:
            feature.int64_list.value.extend(map(int, values))
        case [str() | bytes(), *_]:
            feature.bytes_list.value.extend(v.encode() if type(v) is str else v for v in values)
