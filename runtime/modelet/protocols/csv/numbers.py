"""Decimal commas, which spreadsheets write in much of the world."""

import re
from collections.abc import Iterable, Sequence

# Both 1.234 and 1,234 are a thousand times more in one country than in the next.
_AMBIGUOUS = re.compile(r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*")
_FRACTION = re.compile(r"\s*[+-]?\d*([.,])\d+(?:[eE][+-]?\d+)?\s*")
_DIGITS_AND_MARKS = re.compile(r"\s*[+-]?[.,]*\d[\d.,]*(?:[eE][+-]?\d+)?\s*")
NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,]*(?:[eE][+-]?\d+)?\s*")
"""What a spreadsheet takes for one, in some country."""


class UnclearNumber(Exception):
    """The text follows the column's name in a message."""

    def __init__(self, message: str, row: int, place: int) -> None:
        super().__init__(message)
        self.row, self.place = row, place


class DecimalMark:
    """A file has one, and its first fraction that is not ambiguous shows which."""

    def __init__(self) -> None:
        self._mark: str | None = None

    def make_points(self, rows: Sequence[list[str]], places: Sequence[int]) -> None:
        """Changes the cells at `places`, which are numbers. Raises UnclearNumber."""
        if not self._mark:
            self._mark = _mark_in(row[place] for row in rows for place in places)
        for index, row in enumerate(rows):
            for place in places:
                cell = row[place]
                is_foreign = ("." in cell and self._mark != ".") or (
                    "," in cell and self._mark != ","
                )
                if is_foreign and _DIGITS_AND_MARKS.fullmatch(cell):
                    raise UnclearNumber(self._explain(cell.strip()[:40]), index, place)
                if "," in cell and _FRACTION.fullmatch(cell):
                    row[place] = cell.replace(",", ".")

    def _explain(self, cell: str) -> str:
        if not self._mark and _AMBIGUOUS.fullmatch(cell):
            return (
                f"is {cell}, which may have a decimal mark or a thousands separator, and no number "
                f"near it shows which. Write it as {cell}0 or as {re.sub('[.,]', '', cell)}."
            )
        if not self._mark:
            return f"is {cell}, which has a thousands separator. Save the numbers without one."
        return (
            f"is {cell}, but the file's decimal mark is {self._mark!r}. Save all numbers with "
            "that mark, and with no thousands separator."
        )


def _mark_in(cells: Iterable[str]) -> str | None:
    for cell in cells:
        if (found := _FRACTION.fullmatch(cell)) and not _AMBIGUOUS.fullmatch(cell):
            return found[1]
    return None
