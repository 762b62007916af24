"""A table's cells become values of their column's type. No type is ever guessed from a cell."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from modelet.errors import BadRow, InvalidRequest
from modelet.offload import PIECE_BYTES, slices
from modelet.tensors import MISSING_TEXT, STRING, Tensor, TensorSpec
from modelet.values import INTEGERS, NON_FINITE_WORDS, STRICT, describe, is_b64, to_tensor

# By the kind of a column's type: what numpy takes as it is, and what a message calls it.
_PLAIN: dict[str, set[type]] = {
    "f": {float, bool, *INTEGERS},
    "i": {bool, *INTEGERS},
    "u": {bool, *INTEGERS},
    "b": {bool},
    "O": set(),
}
_INT64 = np.dtype(np.int64)
_WANTED = {"f": "a number", "b": "true or false", "O": "text"}
# These count only where a column holds no text, so that they cannot be a category.
_WORDS: dict[str, object] = {"true": True, "false": False, "": None, "na": None, "null": None}


@dataclass(frozen=True)
class TableColumn:
    name: str | None
    """None for all columns of a model that was fitted without names."""
    dtype: np.dtype[Any]
    takes_missing: bool = False
    null_as: object = None
    """What a missing value becomes, if not NaN or `MISSING_TEXT`."""
    default: object = None
    """For a request that leaves the column out."""
    is_node: bool = False
    """It is an input of a graph, which gets NaN and any bytes as they are."""
    is_unused: bool = False
    spaces_as_underscores: bool = False
    takes_integers: bool = False
    categories: tuple[str | float, ...] = ()
    example: str | float | None = None
    """These five are as in `Column`."""

    @property
    def is_optional(self) -> bool:
        return self.is_unused or self.default is not None

    @property
    def type_name(self) -> str:
        return "string" if self.dtype == STRING else self.dtype.name


class _Unfit(Exception):
    """The text follows the column's name in a message."""


class CellReader:
    """For some columns of one type. Each method gives a tensor of shape [rows, columns]."""

    def __init__(self, table: Sequence[TableColumn], positions: Sequence[int]) -> None:
        self.positions = list(positions)
        self._columns = columns = [table[each] for each in positions]
        self.dtype = dtype = columns[0].dtype
        self._plain = _PLAIN[dtype.kind]
        self._missing_is_nan = all(each.null_as is None and not each.is_node for each in columns)
        refusing = [not (each.takes_missing or each.is_node or each.is_unused) for each in columns]
        self._refuses_nan = np.array(refusing) if dtype.kind == "f" and any(refusing) else None

    def read(self, cells: list[Any], start: int, as_text: bool = False) -> Tensor:
        """`cells` are one piece, row after row, and `start` is the number of its first row."""
        try:
            tensor = self._all_at_once(cells, set(map(type, cells)), as_text)
        except (ValueError, OverflowError, FloatingPointError):
            tensor = None
        if tensor is None:
            tensor = self._one_by_one(cells, start, as_text)
        return self._checked(tensor.reshape(-1, len(self._columns)), start)

    def read_array(self, array: Tensor, start: int, as_text: bool = False) -> Tensor:
        """`array` is one piece."""
        if array.dtype == self.dtype != STRING:
            return self._checked(np.ascontiguousarray(array), start)
        if self.dtype.kind == "f" and array.dtype.kind in "fiub":
            with suppress(FloatingPointError):
                return self._checked(_cast(array, self.dtype), start)
        return self.read(array.ravel().tolist(), start, as_text)

    def require_exact(self, integers: Tensor, places: Sequence[int]) -> None:
        """For a table that has these columns at `places`."""
        if self.dtype.kind != "f":
            return
        limit = 2 << np.finfo(self.dtype).nmant
        for part in slices(len(integers), integers.size):
            if -limit <= int(integers[part].min()) and int(integers[part].max()) <= limit:
                continue
            for index, value in enumerate(integers[part][:, places].ravel().tolist()):
                is_used = not self._columns[index % len(places)].is_unused
                if is_used and float(self.dtype.type(value)) != value:
                    problem = (
                        f"is {value}, which {self.dtype.name} would round. Send it as a float."
                    )
                    raise self._bad(part.start, index, problem)

    def _all_at_once(self, cells: list[Any], types: set[type], as_text: bool) -> Tensor | None:
        """None, or an error of Python's own, if some cell needs a closer look."""
        if types <= self._plain:
            return self._pack(cells)
        if types != {str}:
            return None
        if self.dtype == STRING:
            if (as_text and "" in cells) or max(map(len, cells)) > PIECE_BYTES:
                return None
            return np.array(list(map(str.encode, cells)), STRING)
        if as_text and self.dtype.kind == "f" and _has_plain_digits("".join(cells)):
            if self._missing_is_nan:
                cells = [cell or "nan" for cell in cells]
            tensor = self._pack(list(map(float, cells)))
            return None if np.isinf(tensor).any() else tensor
        return None

    def _one_by_one(self, cells: list[Any], start: int, as_text: bool) -> Tensor:
        columns, width, plain = self._columns, len(self._columns), self._plain
        values = cells.copy()
        for index, cell in enumerate(cells):
            if type(cell) not in plain:
                try:
                    values[index] = _convert(cell, columns[index % width], as_text)
                except _Unfit as error:
                    raise self._bad(start, index, str(error)) from None
        try:
            return self._pack(values)
        except (OverflowError, FloatingPointError) as error:
            index = next(index for index, value in enumerate(values) if not self._fits(value))
            problem = f"is {describe(cells[index])}, which {self.dtype.name} cannot hold."
            raise self._bad(start, index, problem) from error

    def _pack(self, values: list[Any]) -> Tensor:
        if self.dtype.kind == "f" and self.dtype.itemsize < 8:
            return _cast(np.array(values, np.float64), self.dtype)
        return np.array(values, self.dtype)

    def _fits(self, value: object) -> bool:
        try:
            self._pack([value])
        except (OverflowError, FloatingPointError):
            return False
        return True

    def _checked(self, tensor: Tensor, start: int) -> Tensor:
        # The least of them is NaN if any is, which is the quickest way to see.
        if self._refuses_nan is not None and math.isnan(tensor.min()):
            for index in np.flatnonzero(np.isnan(tensor) & self._refuses_nan)[:1].tolist():
                raise self._bad(start, index, _no_missing(self._columns[index % tensor.shape[1]]))
        return tensor

    def _bad(self, start: int, index: int, problem: str) -> BadRow:
        row, place = divmod(index, len(self._columns))
        name = self._columns[place].name
        return BadRow(start + row, self.positions[place] if name is None else name, problem)


@np.errstate(over="raise")
def _cast(numbers: Tensor, dtype: np.dtype[Any]) -> Tensor:
    return np.ascontiguousarray(numbers, dtype)


def _convert(cell: Any, column: TableColumn, as_text: bool) -> object:
    if column.is_unused:
        return math.nan
    kind, value = column.dtype.kind, cell
    if type(value) is list and len(value) <= 1:  # As a tensor of one column or an example has it.
        value = value[0] if value else None
    if type(value) is str and kind != "O":
        value = _parse(value) if as_text else NON_FINITE_WORDS.get(value, value)
    elif as_text and value == "" and column.takes_missing:
        value = None
    if type(value) in _PLAIN[kind]:
        return value
    if value is None or (type(value) is float and math.isnan(value)):  # pandas has NaN among text.
        return _missing(column)
    if kind == "O" and type(value) is bytes:
        return value if column.is_node else _utf8(value, column)
    if kind == "O" and (type(value) is str or is_b64(value)):
        return _text(value, column)
    if column.takes_integers and type(value) is bool:
        return b"%d" % value
    if column.takes_integers and type(value) in (float, *INTEGERS):
        with suppress(InvalidRequest):
            return b"%d" % _as_scalar(value, _INT64)
    if kind == "b" and type(value) in _PLAIN["f"] and value in (0, 1):
        return bool(value)
    if kind in "iu" and type(value) is float:
        with suppress(InvalidRequest):
            return _as_scalar(value, column.dtype)
    raise _Unfit(f"must be {_WANTED.get(kind, 'a whole number')}, but is {_shown(cell)}.")


def _shown(cell: object) -> str:
    """A file's reader may give types that JSON lacks."""
    try:
        return describe(cell)
    except TypeError:
        return f"a {type(cell).__name__}"


def _parse(text: str) -> object:
    """The text itself if it spells no value."""
    if not _has_plain_digits(text):
        return text
    word = text.strip().lower()
    if word in _WORDS:
        return _WORDS[word]
    with suppress(ValueError):
        return int(word) or float(word)  # Which keeps the sign of -0.
    with suppress(ValueError):
        if not math.isinf(number := float(word)) or "inf" in word:
            return number
    return text


def _has_plain_digits(text: str) -> bool:
    """Python would also read `1_000`, and the digits of other scripts."""
    return text.isascii() and "_" not in text


def _missing(column: TableColumn) -> object:
    if column.null_as is not None:
        return column.null_as
    if not column.takes_missing or column.dtype.kind not in "fO":
        raise _Unfit(_no_missing(column))
    return MISSING_TEXT if column.dtype == STRING else math.nan


def _no_missing(column: TableColumn) -> str:
    if column.is_node:
        return "is missing. To give that a meaning, set nullAs on the signature's input."
    return "is missing, and the model takes no missing value there. Fill it in."


def _text(value: Any, column: TableColumn) -> object:
    try:
        if type(value) is str and len(value) <= PIECE_BYTES:
            return value.encode()
        encoded = _as_scalar(value, STRING)
    except (UnicodeError, InvalidRequest) as error:
        raise _Unfit("is neither UTF-8 text nor valid base64.") from error
    return encoded if column.is_node or type(value) is str else _utf8(encoded, column)


def _utf8(value: bytes, column: TableColumn) -> object:
    if value == MISSING_TEXT:
        return _missing(column)
    try:
        value.decode()
    except UnicodeError as error:
        raise _Unfit("is not UTF-8 text.") from error
    return value


def _as_scalar(value: object, dtype: np.dtype[Any]) -> Any:
    return to_tensor(value, TensorSpec("", dtype, ()), STRICT, what="").item()
