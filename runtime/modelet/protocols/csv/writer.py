"""Writes answers as CSV, in which a spreadsheet finds no formula."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from modelet.errors import InvalidRequest, listed, repeated
from modelet.protocols.csv.numbers import NUMBER

Labels = Mapping[str, Sequence[str]]
"""For an output that has a score for each class, the classes."""

# A spreadsheet runs what starts like this, even in quotes.
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
# A spreadsheet may split at any of these separators, whichever the file has.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^0\d')


class CsvWriter:
    """Gives lines for rows, a piece at a time. The first row decides the header."""

    def __init__(self, labels: Labels, separator: str = ",") -> None:
        self._labels, self._separator = labels, separator
        self._header: list[str] | None = None

    def write(self, columns: Mapping[str, Sequence[Any]]) -> str:
        """A value is as in JSON. A list or an object becomes a column for each of its own."""
        flat = [each for name, values in columns.items() for each in self._flatten(name, values)]
        header = [name for name, _ in flat]
        rows: list[Iterable[str]] = list(zip(*(map(_cell, each) for _, each in flat), strict=True))
        if self._header is None:
            if twice := repeated(header):
                raise InvalidRequest(f"The CSV would have the column {listed(twice)} twice.")
            self._header = header
            rows.insert(0, map(_cell, header))
        elif header != self._header:
            raise _uneven(min(set(header) ^ set(self._header) or header))
        # A lone empty cell would be an empty line, which readers skip.
        return "".join([(self._separator.join(row) or '""') + "\n" for row in rows])

    def _flatten(self, name: str, values: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
        types = set(map(type, values))
        if types == {list} and len(sizes := set(map(len, values))) == 1 and (size := sizes.pop()):
            labels = self._labels.get(name, ())
            steps = labels if len(labels) == size else range(size)
            for step, part in zip(steps, zip(*values, strict=True), strict=True):
                yield from self._flatten(name if size == 1 else f"{name}.{step}", part)
        elif types == {dict} and values[0] and all(v.keys() == values[0].keys() for v in values):
            for key in values[0]:
                yield from self._flatten(f"{name}.{key}", [each[key] for each in values])
        elif list in types or dict in types:
            raise _uneven(name)
        else:
            yield name, values


def _uneven(name: str) -> InvalidRequest:
    return InvalidRequest(
        f"{listed([name])} does not have the same shape in every row, so it fits no CSV. Use JSON."
    )


def _cell(value: object) -> str:
    if not isinstance(value, str):
        if isinstance(value, float) and math.isfinite(value):
            return repr(value)
        return "" if value is None else json.dumps(value)
    if _FORMULA.match(value) and not NUMBER.fullmatch(value):
        value = f"'{value}"
    return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES.search(value) else value
