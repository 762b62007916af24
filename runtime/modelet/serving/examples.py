"""Examples, which are sets of named features, become a signature's input tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from modelet.errors import InvalidRequest, listed, quoted
from modelet.model import Example, ParsedExample
from modelet.protos import message
from modelet.serving.signature import Input, Signature
from modelet.tensors import STRING, Tensor
from modelet.values import Dialect, to_tensor


def read_examples(
    signature: Signature, examples: Sequence[Example], dialect: Dialect
) -> list[Tensor]:
    if signature.stored:
        return [encode_examples(examples)]
    if signature.fixed_inputs:
        for index, example in enumerate(examples):
            signature.refuse_fixed_inputs(example, where=f"examples[{index}]")
    tensors = []
    for entry in signature.inputs:
        positions = [
            index
            for index, example in enumerate(examples)
            if _gives(signature, entry, example, index)
        ]
        if positions:
            given = [examples[index] for index in positions]
            columns = [_column(entry, feature, given, dialect) for feature in entry.features]
            rows = _shape_rows(entry, np.concatenate(columns, axis=1))
            tensors.append(entry.fill_gaps(rows, positions, len(examples)))
        else:
            tensors.append(entry.default_for(len(examples)))
    return tensors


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


def _column(entry: Input, feature: str, examples: Sequence[Example], dialect: Dialect) -> Tensor:
    """One feature of all examples, as [examples, values]."""
    values = [example[feature] for example in examples]
    rows = [value if type(value) is list else [value] for value in values]
    if entry.spec.dtype.kind in "iu":  # tf.Example has no booleans, and stores 1 and 0.
        rows = [[int(value) if type(value) is bool else value for value in row] for row in rows]
    what = f"Feature {feature!r} of input {entry.name!r}"
    column = to_tensor(rows, entry.spec, dialect, what=what, null_as=entry.null_as)
    if column.ndim != 2:
        raise InvalidRequest(f"{what} must be one value or a flat list, but got nested lists.")
    if not column.size:
        raise InvalidRequest(f"{what} must hold a value, but got an empty list.")
    return column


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


def encode_examples(examples: Sequence[Example]) -> Tensor:
    """A `tf.Example` for each. The protocol has checked that a feature's values are of one type."""
    return np.array([_encode(each, index) for index, each in enumerate(examples)], STRING)


def _encode(example: Example, index: int) -> bytes:
    if isinstance(example, ParsedExample):
        return example.serialised
    encoded = message("tensorflow.Example")()
    for name, value in example.items():
        try:
            name.encode()
            _fill(encoded.features.feature[name], value if type(value) is list else [value])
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
