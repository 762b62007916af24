"""Lengths of axes: a number, or a product of unknowns such as 12 * rows * sequence length."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count

_ROW_COUNT = 0
_unused_symbols = count(_ROW_COUNT + 1)


@dataclass(frozen=True)
class Product:
    """A positive factor times unknown lengths. Only the row count differs from batch to batch.

    As the length of an axis that holds the rows, it also says how they lie: the axis runs through
    all the rows `laps` times, and each row takes equally many neighbouring places in a lap. So
    [rows, 5] flattens to one lap, and [5, rows] to five.
    """

    factor: int
    symbols: tuple[int, ...]
    laps: "Size" = 1


Size = int | Product

ROWS = Product(1, (_ROW_COUNT,))


def unknown_size() -> Product:
    """A length that is the same for every batch, and is not known to equal any other."""
    return Product(1, (next(_unused_symbols),))


def row_degree(size: object) -> int:
    """How many times the row count is a factor."""
    return size.symbols.count(_ROW_COUNT) if isinstance(size, Product) else 0


def product(sizes: Iterable[Size]) -> Size:
    factor, symbols = 1, Counter[int]()
    for size in sizes:
        size_factor, size_symbols = _split(size)
        factor *= size_factor
        symbols += size_symbols
    return _join(factor, symbols)


def quotient(dividend: Size, divisor: Size) -> Size | None:
    """None unless the division is exact whatever the unknowns are."""
    (top, top_symbols), (bottom, bottom_symbols) = _split(dividend), _split(divisor)
    if bottom == 0 or top % bottom or bottom_symbols - top_symbols:
        return None
    return _join(top // bottom, top_symbols - bottom_symbols)


def as_size(value: object) -> Size:
    """The length that an element of a shape vector asks for."""
    return value if isinstance(value, int | Product) else unknown_size()


def _split(size: Size) -> tuple[int, Counter[int]]:
    return (size, Counter()) if isinstance(size, int) else (size.factor, Counter(size.symbols))


def _join(factor: int, symbols: Counter[int]) -> Size:
    return Product(factor, tuple(sorted(symbols.elements()))) if symbols and factor else factor
