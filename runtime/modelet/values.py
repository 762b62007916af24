"""Nested lists of plain values become tensors, and nothing is coerced on the way."""

import base64
import json
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from modelet.errors import InvalidRequest, Unsupported
from modelet.tensors import STRING, Tensor, TensorSpec


class MinusZero(int):
    """JSON's `-0`, which is 0 as an integer and -0.0 as a float."""

    def __float__(self) -> float:
        return -0.0


MINUS_ZERO = MinusZero()
INTEGERS: set[type] = {int, MinusZero}
MAX_RANK = 32
# As floats grow, ever larger fractions are lost in parsing, and at last whole numbers are too.
# This still admits a time in milliseconds.
_WHOLE_FLOATS = 2**43
NON_FINITE_WORDS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
# The Python types that numpy takes as they are, by the dtype's kind.
_PLAIN_TYPES: dict[str, set[type]] = {
    "f": {float, *INTEGERS},
    "i": INTEGERS,
    "u": INTEGERS,
    "b": {bool},
    "O": {bytes},
}
# For a short list, `struct` is faster than numpy, and checks the range by itself.
_MAX_STRUCT_VALUES = 4096
_STRUCT_CODES = {np.dtype(f"<{code}"): code for code in "fdbBhHiIqQ"}


@dataclass(frozen=True)
class Dialect:
    """Where protocols disagree about numbers."""

    non_finite_as_words: bool
    float32_overflows: bool


STRICT = Dialect(non_finite_as_words=True, float32_overflows=False)


@dataclass(slots=True, eq=False)
class Packed:
    """Rectangular nested lists of numbers, which a parser has read all at once."""

    numbers: Tensor
    """int64 if all are written as whole numbers in its range and none is `-0`, else float64."""
    unpack: Callable[[], list[Any]]


class _Unfit(Exception):
    """One value does not suit the type. The text, if any, adds to the message."""


def to_tensor(
    nested: object, spec: TensorSpec, dialect: Dialect, *, what: str, null_as: object = None
) -> Tensor:
    """The shape is the nesting's. `what` names the value in errors, as in "input 'x'"."""
    if not is_plain(spec.dtype):
        raise Unsupported(
            f"{what} is {spec.type_name}, which JSON cannot carry. Send it in binary."
        )
    if type(nested) is Packed:
        if (tensor := _narrow(nested.numbers, spec.dtype)) is not None:
            return tensor
        nested = nested.unpack()
    shape, values, types = _flatten(nested, spec, what)
    if Packed in types:  # A caller has made a list of rows that came under keys.
        if (tensor := _stack(values, spec.dtype)) is not None:
            return tensor
        lists = [each.unpack() if type(each) is Packed else each for each in values]
        return to_tensor(lists, spec, dialect, what=what, null_as=null_as)
    if types <= _PLAIN_TYPES[spec.dtype.kind]:
        try:
            return _pack(values, shape, spec, dialect)
        except _Unfit:
            pass  # The slow way finds which value it was.

    converted = []
    for index, value in enumerate(values):
        try:
            converted.append(null_as if value is None else _convert(value, spec, dialect))
            if converted[-1] is None:
                raise _Unfit("To give null a meaning, set nullAs on the signature's input.")
        except _Unfit as error:
            _refuse(what, spec, value, _position(index, shape), str(error))
    try:
        return _pack(converted, shape, spec, dialect)
    except _Unfit as error:
        index = _first_out_of_range(converted, spec, dialect)
        _refuse(what, spec, values[index], _position(index, shape), str(error))


@cache
def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether Python's own numbers and strings can stand for the type's values."""
    return dtype.kind in _PLAIN_TYPES and dtype.type.__module__ == "numpy"


def describe(value: object) -> str:
    """A value as its sender wrote it, short enough for a message."""
    match value:
        case list():
            return f"a list of {len(value)}" if value else "an empty list"
        case Packed():
            return f"a list of {len(value.numbers)}"
        case dict():
            return f"an object with the keys {json.dumps(list(value)[:5])[:80]}"
        case str():
            return f"the string {json.dumps(value[:40])}{'...' if len(value) > 40 else ''}"
        case bytes():
            return describe(value[:41].decode(errors="replace"))
        case _:
            return json.dumps(value)[:40]


def is_b64(value: object) -> bool:
    return type(value) is dict and len(value) == 1 and "b64" in value


def _flatten(nested: object, spec: TensorSpec, what: str) -> tuple[list[int], list[Any], set[type]]:
    """Goes level by level, so that the loops over elements all run in C."""
    shape: list[int] = []
    level: list[Any] = [nested]
    while len(level) == 1 and type(level[0]) is list and len(shape) < MAX_RANK:
        level = level[0]
        shape.append(len(level))
    while list in (types := set(map(type, level))) and Packed not in types:
        if len(types) > 1 or len(set(map(len, level))) > 1:
            _refuse_ragged(level, shape, spec, what)
        if len(shape) == MAX_RANK:
            raise InvalidRequest(f"{what} must be {spec}, but has over {MAX_RANK} dimensions.")
        shape.append(len(level[0]))
        level = list(chain.from_iterable(level))
    return shape, level, types


def _narrow(numbers: Tensor, dtype: np.dtype[Any]) -> Tensor | None:
    """None if anything is amiss, which the lists themselves will then show."""
    if dtype.kind == "f":
        try:
            # By way of float64, as Python's own numbers go, so that both round alike.
            return _cast_or_raise(numbers.astype(np.float64, copy=False), dtype)
        except FloatingPointError:
            return None
    if dtype.kind not in "iu" or numbers.dtype != np.int64:
        return None
    tensor = numbers.astype(dtype, copy=False)
    return tensor if tensor is numbers or np.array_equal(tensor, numbers) else None


@np.errstate(over="raise")
def _cast_or_raise(numbers: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return numbers.astype(dtype, copy=False)


def _stack(rows: list[Any], dtype: np.dtype[Any]) -> Tensor | None:
    if set(map(type, rows)) != {Packed} or rows[0].numbers.ndim == MAX_RANK:
        return None
    if len({row.numbers.shape for row in rows}) > 1:
        return None
    return _narrow(np.stack([row.numbers for row in rows]), dtype)


def _convert(value: Any, spec: TensorSpec, dialect: Dialect) -> object:
    kind = spec.dtype.kind
    if type(value) in _PLAIN_TYPES[kind]:
        return value
    if spec.dtype == STRING:
        return _string(value)
    if kind in "iu" and type(value) is float and value.is_integer():
        if abs(value) >= _WHOLE_FLOATS:
            raise _Unfit("A number this large must be in range, and have no point or exponent.")
        return int(value)
    if kind == "f" and type(value) is str and value in NON_FINITE_WORDS:
        if not dialect.non_finite_as_words:
            raise _Unfit("On this route, write it without the quotes.")
        return NON_FINITE_WORDS[value]
    raise _Unfit


def _string(value: Any) -> bytes:
    try:
        if type(value) is str:
            return value.encode()
        if is_b64(value) and type(value["b64"]) is str:
            unpadded = "".join(value["b64"].split()).rstrip("=")
            padded = unpadded + "=" * (-len(unpadded) % 4)
            return base64.b64decode(padded, validate=True)
    except UnicodeError as error:
        raise _Unfit("It holds half of a surrogate pair, so it is not UTF-8.") from error
    except ValueError as error:
        raise _Unfit("It is not valid base64.") from error
    raise _Unfit


def _pack(values: list[Any], shape: list[int], spec: TensorSpec, dialect: Dialect) -> Tensor:
    code = _STRUCT_CODES.get(spec.dtype)
    if code and len(values) <= _MAX_STRUCT_VALUES:
        try:
            return np.ndarray(shape, spec.dtype, _packer(code, len(values))(*values))
        except (struct.error, OverflowError):
            pass  # The dialect may allow it.
    overflows = dialect.float32_overflows and spec.dtype == np.float32
    try:
        with np.errstate(over="ignore" if overflows else "raise"):
            return np.array(values, spec.dtype).reshape(shape)
    except (OverflowError, FloatingPointError) as error:
        limits = np.finfo(spec.dtype) if spec.dtype.kind == "f" else np.iinfo(spec.dtype)
        raise _Unfit(f"The range of {spec.type_name} is {limits.min} to {limits.max}.") from error


@lru_cache(maxsize=256)
def _packer(code: str, count: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{count}{code}").pack


def _first_out_of_range(values: list[Any], spec: TensorSpec, dialect: Dialect) -> int:
    low, high = 0, len(values)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _pack(values[low:middle], [middle - low], spec, dialect)
            low = middle
        except _Unfit:
            high = middle
    return low


def _position(index: int, shape: list[int]) -> str:
    return "".join(f"[{step}]" for step in np.unravel_index(index, shape)) if shape else ""


def _refuse(what: str, spec: TensorSpec, value: object, position: str, hint: str) -> NoReturn:
    where = f" at {position}" if position else ""
    message = f"{what} must hold {spec.type_name} values, but got {describe(value)}{where}. {hint}"
    raise InvalidRequest(message.rstrip())


def _refuse_ragged(level: list[Any], shape: list[int], spec: TensorSpec, what: str) -> NoReturn:
    lengths = [len(item) if type(item) is list else None for item in level]
    odd = next(index for index, length in enumerate(lengths) if length != lengths[0])
    raise InvalidRequest(
        f"{what} must be {spec}, but its lists are ragged: {_position(0, shape)} is "
        f"{describe(level[0])} and {_position(odd, shape)} is {describe(level[odd])}."
    )
