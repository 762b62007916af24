"""Finds a CSV's header and separator by the columns that the model takes, not by guessing."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from modelet.errors import InvalidRequest, listed
from modelet.protocols.csv.fields import Field, folded
from modelet.protocols.csv.numbers import NUMBER

# Commas come last, as they may also be decimal marks.
_SEPARATORS = "\t;|,"


class Start(NamedTuple):
    """The first row of the table."""

    skipped: int
    """The lines above it."""
    separator: str
    cells: list[str]


def find_start(head: Sequence[str], fields: Sequence[Field], has_header: bool) -> Start:
    """`head` has the first lines."""
    if not (rows := sorted(_rows(head), key=lambda row: row.skipped)):
        raise InvalidRequest(
            "The CSV's first row has a quote that is not closed, or text after a closing one."
            if "".join(head).strip()
            else "The CSV is empty."
        )
    first = [row for row in rows if row.skipped == rows[0].skipped]
    widest = max(first, key=lambda row: len(row.cells))
    if not fields:
        return widest
    if not has_header:
        return next((row for row in first if len(row.cells) == len(fields)), widest)
    if fields[0].name is None:
        return next((row for row in rows if _filled(row.cells) >= len(fields)), widest)
    names = {folded(each.name or "") for each in fields}
    required = {folded(each.name or "") for each in fields if not each.optional} or names
    best, most = widest, 0
    for row in rows:
        if len(found := names.intersection(map(folded, row.cells))) > most:
            best, most = row, len(found)
            if found >= required:
                break
    return best


def is_padded(head: Sequence[str], start: Start, fields: Sequence[Field]) -> bool:
    """Whether a space follows each separator, and so is no part of a cell."""
    _, *others = head[start.skipped].split(start.separator)
    is_in_names = any((each.name or "").startswith(" ") for each in fields)
    return bool(others) and all(cell.startswith(" ") for cell in others) and not is_in_names


def refuse_numbers(header: Sequence[str]) -> None:
    """Where no name marks the header, a row of data could pass for it, and be lost."""
    names = [cell.strip() for cell in header if cell.strip()]
    is_numbered = len(names) > 2 and names == list(map(str, range(len(names))))  # As by pandas.
    if not is_numbered and any(map(NUMBER.fullmatch, names)):
        raise InvalidRequest(
            f"The first row has numbers, so it may be a header or data: {listed(names, limit=5)}. "
            "Say which, with --header or --no-header for `modelet score`, or in a request with "
            "'Content-Type: text/csv; header=present' or 'header=absent'."
        )


def _rows(head: Sequence[str]) -> Iterator[Start]:
    """Those that are not empty, as each separator would cut them."""
    for separator in _SEPARATORS:
        if separator != "," and not any(separator in line for line in head):
            continue
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True, strict=True)
        while (skipped := reader.line_num) < len(head):
            with suppress(csv.Error):  # The reader goes on with the next line.
                cells = next(reader)
                if _filled(cells) and (len(cells) > 1 or separator == ","):
                    yield Start(skipped, separator, cells)


def _filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())
