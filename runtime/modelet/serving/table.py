"""Rows by position, records, and columns by name become a signature's input tensors."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from modelet.budget import take
from modelet.errors import BadRow, InvalidRequest, listed, quoted, repeated, suggestion
from modelet.lists import LISTS, AnyList, LongList, Packed, as_list
from modelet.offload import PIECE_VALUES, leave_loop, slices
from modelet.serving.cells import CellReader, TableColumn
from modelet.serving.columns import (
    aligned_columns,
    as_cells,
    fill_column,
    is_column,
    is_object,
    row_pieces,
)
from modelet.tensors import Tensor, TensorSpec, format_shape, size_of
from modelet.values import INTEGERS, Stack, describe, take_values

_TITLE = "The table"
_SPLIT_KEYS = {"columns", "data", "index"}
# A column that is read by itself takes about as long as this many cells.
_CELLS_A_COLUMN = 32
# So up to this many rows, columns are quicker to read as rows.
_FEW_ROWS = 8

# The cells that one input takes from some rows, one row after another.
_Picker = Callable[[Sequence[Any]], list[Any]]


class Block(NamedTuple):
    """An input that holds some of the columns, which are given by their positions."""

    positions: tuple[int, ...]
    is_flat: bool = False
    """Its shape is [rows], and not [rows, 1]."""


class Table:
    """Each `read` method gives the tensors for `inputs`, and is a step for `offload`.

    They raise BadRow where one row is at fault, and otherwise InvalidRequest. With `as_text`, a
    cell may be the text of a value, as in a CSV file. Columns that the model lacks are passed over.
    """

    def __init__(
        self,
        columns: Sequence[TableColumn],
        inputs: Sequence[Block | Tensor] | None = None,
        *,
        hides_inputs: bool = False,
        whole_name: str | None = None,
        reserved: frozenset[str] = frozenset(),
    ) -> None:
        """An input that is a tensor always gets that value. By default, each column is an input.

        With `hides_inputs`, callers know only of the columns. Under `whole_name` they may give
        whole rows, and `reserved` has the names that they must not give.
        """
        self.columns = tuple(columns)
        self.is_named = columns[0].name is not None
        self.names = tuple(
            str(position) if each.name is None else each.name
            for position, each in enumerate(columns)
        )
        """Columns that have no names go by their positions."""
        self.hides_inputs, self.whole_name, self.reserved = hides_inputs, whole_name, reserved
        self._inputs = inputs or [Block((position,)) for position in range(len(columns))]
        self._is_only_blocks = all(type(e) is Block and not e.is_flat for e in self._inputs)
        blocks = (each for each in self._inputs if isinstance(each, Block))
        self._readers = [CellReader(columns, each.positions) for each in blocks]

    def read(self, given: Any) -> list[Tensor]:
        """Parsed JSON, in whichever form it is."""
        if type(given) is dict:
            return self.read_split(given) if self.is_split(given) else self.read_columns(given)
        _require_rows(given)
        first = None if type(given) is Packed else next(iter(given))
        if type(first) is dict:
            is_frame = self.whole_name not in first and all(map(is_column, first.values()))
        elif isinstance(first, list | LongList) and first and is_object(next(iter(first))):
            is_frame = True
        else:
            return self.read_rows(given)
        return self._read_frames(given) if is_frame else self.read_records(given)

    def read_rows(
        self, rows: AnyList, header: Sequence[str] | None = None, *, as_text: bool = False
    ) -> list[Tensor]:
        """Each is a list or a tuple, in the order of `header` or else of the columns."""
        _require_rows(rows)
        places = None if header is None else self.locate(header)
        width = len(self.columns if header is None else header)
        return self._stacked(len(rows), self._row_parts(rows, places, width, as_text))

    def read_records(self, records: AnyList, *, as_text: bool = False) -> list[Tensor]:
        """Each is a dict by column."""
        _require_rows(records)
        return self._stacked(len(records), self._record_parts(records, as_text))

    def read_split(self, split: Any) -> list[Tensor]:
        """pandas' `{"columns": [...], "data": [...]}`. Without `columns`, rows go by position."""
        if type(split) is not dict or "data" not in split or not split.keys() <= _SPLIT_KEYS:
            raise InvalidRequest(
                f"The table must be an object of 'columns' and 'data', but is {describe(split)}."
            )
        if (header := split.get("columns")) is None:
            return self.read_rows(split["data"])
        names = as_list(header) if isinstance(header, LISTS) else [None]
        if not set(map(type, names)) <= {str, *INTEGERS}:
            raise InvalidRequest(f"'columns' must be a list of names, but is {describe(header)}.")
        return self.read_rows(split["data"], list(map(str, names)))

    def read_columns(self, given: Mapping[str, Any], *, as_text: bool = False) -> list[Tensor]:
        """Each is a list, an array of shape [rows] or [rows, 1], or the one cell of one row."""
        if self.whole_name in given and len(given) == 1:
            (whole,) = given.values()
            return self.read_matrix(whole) if type(whole) is np.ndarray else self.read_rows(whole)
        given = self._respelled(given)
        self._require(given)
        found = aligned_columns({name: given[name] for name in self.names if name in given})
        first, cells = next(iter(found.items()), ("", []))
        if not (rows := len(cells)):
            raise _no_rows(cells)
        for name, cells in found.items():
            if len(cells) != rows:
                raise InvalidRequest(
                    f"All columns need the same number of rows, but {quoted(first)} has {rows} "
                    f"and {quoted(name)} has {len(cells)}."
                )
        if (rows + _CELLS_A_COLUMN) * len(self.columns) > PIECE_VALUES:
            leave_loop()
        elif rows <= _FEW_ROWS and len(found) == len(self.names):
            piece = list(zip(*map(as_cells, found.values()), strict=True))
            return self._stacked(rows, [self._converted(self._by_position, piece, 0, as_text)])
        tensors = []
        for reader in self._readers:
            take_values(rows * len(reader.positions), reader.dtype, _TITLE)
            tensors.append(tensor := np.empty((rows, len(reader.positions)), reader.dtype))
            for index, position in enumerate(reader.positions):
                if (name := self.names[position]) not in found:
                    tensor[:, index] = np.array(self.columns[position].default, reader.dtype)
                else:
                    fill_column(
                        tensor[:, index, None], found[name], self._singles[position], as_text
                    )
        return self._arranged(tensors)

    def read_matrix(self, matrix: Tensor) -> list[Tensor]:
        """An array of shape [rows, columns]."""
        width = len(self.columns)
        if matrix.ndim == width == 1:
            matrix = matrix[:, None]
        if matrix.shape[1:] != (width,) or not len(matrix):
            raise InvalidRequest(
                f"One tensor for all columns must have shape [rows, {width}], with at least one "
                f"row, but has {format_shape(matrix.shape)}. {self._order}"
            )
        parts = slices(len(matrix), matrix.size)
        return self._stacked(len(matrix), (self._divided(matrix[p], p.start) for p in parts))

    def read_tensors(self, given: Mapping[str, Tensor], *, by_name: bool = False) -> list[Tensor]:
        """One for each column or, unless `by_name`, one of any name for all of them.

        They have the types that a caller chose, and a whole number must stay what it is.
        """
        if len(given) == 1 and not by_name:
            ((name, tensor),) = given.items()
            if self.own_name(name) not in self._known or tensor.shape[1:] not in ((), (1,)):
                tensors = self.read_matrix(tensor)
                if tensor.dtype.kind in "iu":
                    for reader in self._readers:
                        reader.require_exact(tensor.reshape(len(tensor), -1), reader.positions)
                return tensors
        tensors, given = self.read_columns(given), self._respelled(given)
        for name, reader in zip(self.names, self._singles, strict=True):
            if name in given and given[name].dtype.kind in "iu":
                reader.require_exact(given[name].reshape(-1, 1), [0])
        return tensors

    def locate(self, header: Sequence[str]) -> list[int | None]:
        """Where each column is in `header`. None if it takes its default."""
        if not self.is_named:
            if len(header) != len(self.columns):
                raise InvalidRequest(f"The table has {len(header)} columns. {self._order}")
            # They may be positions, or the labels of the frame that the model was trained on.
            if set(header) == self._known and tuple(header) != self.names:
                raise InvalidRequest(
                    f"The columns are numbered {listed(header)}, which is out of order. "
                    f"{self._order} Send them in the order of training, with other names or none."
                )
            return list(range(len(header)))
        header = list(map(self.own_name, header))
        places = {name: place for place, name in enumerate(header)}
        self._require(places)
        if len(places) < len(header) and (twice := self._known.intersection(repeated(header))):
            raise InvalidRequest(f"The table has the column {listed(sorted(twice))} twice.")
        return list(map(places.get, self.names))

    def own_name(self, name: str) -> str:
        """A caller's name for a column, as the model has it."""
        own = name.replace(" ", "_") if self.columns[0].spaces_as_underscores else name
        return own if own in self._known else name

    def is_split(self, given: Mapping[str, Any]) -> bool:
        keys = given.keys()
        return {"columns", "data"} <= keys <= _SPLIT_KEYS and not keys >= self._known

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.names)

    @cached_property
    def _singles(self) -> list[CellReader]:
        return [CellReader(self.columns, [position]) for position in range(len(self.columns))]

    @cached_property
    def _by_position(self) -> list[_Picker]:
        return [_picker(reader.positions) for reader in self._readers]

    @cached_property
    def _by_name(self) -> list[_Picker]:
        return [_picker([self.names[at] for at in each.positions]) for each in self._readers]

    @cached_property
    def _is_one_block(self) -> bool:
        return self._readers[0].positions == list(range(len(self.columns)))

    @cached_property
    def _is_all_floats(self) -> bool:
        return all(reader.dtype.kind == "f" for reader in self._readers)

    @property
    def _order(self) -> str:
        if self.is_named:
            return f"The model takes {len(self.names)}, in this order: {listed(self.names)}."
        return f"The model takes {len(self.names)} by position, as it knows no names for them."

    def _row_parts(
        self, rows: AnyList, places: list[int | None] | None, width: int, as_text: bool
    ) -> Iterator[list[Tensor]]:
        for start, piece in row_pieces(rows, width):
            if isinstance(piece, Packed):
                numbers: Any = piece.numbers
                if self._is_all_floats and numbers.shape[1:] == (width,) and _all_found(places):
                    yield self._divided(numbers if places is None else numbers[:, places], start)
                    continue
                piece = piece.unpack()
            if set(map(type, piece)) != {list} or set(map(len, piece)) != {width}:
                piece = [self._row(row, at, width, places) for at, row in enumerate(piece, start)]
            if places is not None:
                pairs = list(zip(places, self.columns, strict=True))
                piece = [[c.default if at is None else row[at] for at, c in pairs] for row in piece]
            yield self._converted(self._by_position, piece, start, as_text)

    def _row(self, row: Any, number: int, width: int, places: object) -> Sequence[Any]:
        if not isinstance(row, (tuple, *LISTS)):
            if width == 1:
                return [row]
            problem = f"must be a list of {width} values, but is {describe(row)}."
            raise BadRow(
                number, None, problem + " To send one row, wrap it in a list." * (not number)
            )
        if len(row) == width:
            return row if isinstance(row, tuple) else as_list(row)
        if places is not None:
            raise BadRow(number, None, f"has {len(row)} values, but the header has {width} names.")
        rest = [each.default for each in self.columns[len(row) :]]
        if len(row) > width or None in rest:
            raise BadRow(number, None, f"has {len(row)} values. {self._order}")
        return [*row, *rest]

    def _record_parts(self, records: AnyList, as_text: bool) -> Iterator[list[Tensor]]:
        for start, part in row_pieces(records, len(self.columns)):
            piece = part.unpack() if isinstance(part, Packed) else part
            if not self.reserved and set(map(type, piece)) == {dict}:
                try:
                    yield self._converted(self._by_name, piece, start, as_text)
                    continue
                except KeyError:
                    pass
            rows = [self._in_order(record, at) for at, record in enumerate(piece, start)]
            yield self._converted(self._by_position, rows, start, as_text)

    def _in_order(self, record: Any, number: int) -> Sequence[Any]:
        if not isinstance(record, dict):
            raise BadRow(number, None, f"must be an object by column, but is {describe(record)}.")
        if self.whole_name in record and len(record) == 1:
            return self._row(record[self.whole_name], number, len(self.columns), None)
        record = self._respelled(record)
        if problem := self._why_incomplete(record):
            raise BadRow(number, None, problem)
        pairs = zip(self.names, self.columns, strict=True)
        return [record.get(name, column.default) for name, column in pairs]

    def _read_frames(self, frames: AnyList) -> list[Tensor]:
        """KServe's form, in which each instance is a whole table."""
        if len(frames) * len(self.columns) * _CELLS_A_COLUMN > PIECE_VALUES:
            leave_loop()
        parts, rows = [], 0
        for frame in frames:
            try:
                tensors = (
                    self.read_columns(frame) if type(frame) is dict else self.read_records(frame)
                )
            except BadRow as error:
                raise BadRow(rows + error.row, error.column, error.problem) from None
            take(256 * len(tensors))
            blocks = [t for t, e in zip(tensors, self._inputs, strict=True) if type(e) is Block]
            parts.append([each.reshape(len(each), -1) for each in blocks])
            rows += len(blocks[0])
        return self._stacked(rows, parts)

    def _converted(
        self, pickers: list[_Picker], rows: Sequence[Any], start: int, as_text: bool
    ) -> list[Tensor]:
        pairs = zip(self._readers, pickers, strict=True)
        return [reader.read(pick(rows), start, as_text) for reader, pick in pairs]

    def _divided(self, matrix: Tensor, start: int) -> list[Tensor]:
        if self._is_one_block:
            return [self._readers[0].read_array(matrix, start)]
        return [each.read_array(matrix[:, each.positions], start) for each in self._readers]

    def _stacked(self, rows: int, parts: Iterable[list[Tensor]]) -> list[Tensor]:
        stacks: list[Stack] = []
        for part in parts:
            if len(part[0]) == rows:  # As in most requests.
                take(size_of(part))
                return self._arranged(part)
            stacks = stacks or [Stack(rows, TensorSpec("", e.dtype, None), _TITLE) for e in part]
            for stack, tensor in zip(stacks, part, strict=True):
                stack.add(tensor)
        return self._arranged([stack.tensor for stack in stacks])

    def _arranged(self, blocks: list[Tensor]) -> list[Tensor]:
        if self._is_only_blocks:
            return blocks
        rest = iter(blocks)
        return [
            (next(rest)[:, 0] if each.is_flat else next(rest)) if isinstance(each, Block) else each
            for each in self._inputs
        ]

    def _respelled(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        if not self.columns[0].spaces_as_underscores:
            return given
        own = dict(zip(map(self.own_name, given), given.values(), strict=True))
        if len(own) < len(given):
            self.locate(list(given))  # Which refuses a column that is there twice.
        return own

    def _require(self, names: Collection[str]) -> None:
        if problem := self._why_incomplete(names):
            raise InvalidRequest(f"The table {problem}")

    def _why_incomplete(self, names: Collection[str]) -> str | None:
        if reserved := sorted(name for name in self.reserved if name in names):
            return f"has {listed(reserved)}, which is no column. Leave it out, or send tensors."
        absent = [at for at, name in enumerate(self.names) if name not in names]
        absent = (
            [at for at in absent if not self.columns[at].is_unused] if self.is_named else absent
        )
        if not absent:
            return None
        if not self.is_named:
            return f"has the names {listed(names)}, but must be lists of values. {self._order}"
        required = [at for at in absent if self.columns[at].default is None]
        unknown = [name for name in names if name not in self._known]
        # An unknown name may be a misspelling of a column that has a default.
        if not required and not unknown and names:
            return None
        lacking = [self.names[at] for at in required or absent]
        hint = suggestion(lacking[0], unknown[:100]).replace("Did you mean", "Is it misspelled as")
        return f"lacks the column {listed(lacking)}. It has: {listed(names)}.{hint}"


def _all_found(places: list[int | None] | None) -> bool:
    return places is None or None not in places


def _picker(keys: Sequence[Any]) -> _Picker:
    pick = itemgetter(*keys)
    if len(keys) == 1:
        return lambda rows: list(map(pick, rows))
    return lambda rows: list(chain.from_iterable(map(pick, rows)))


def _require_rows(rows: object) -> None:
    if not isinstance(rows, LISTS) or not rows:
        raise _no_rows(rows)


def _no_rows(given: object) -> InvalidRequest:
    shown = "none" if isinstance(given, np.ndarray) else describe(given)
    return InvalidRequest(f"The table must have at least one row, but got {shown}.")
