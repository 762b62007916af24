"""Comparing on a machine whose speed drifts: short samples in turns, and ratios within a round."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb
from statistics import median
from typing import TypeVar

_T = TypeVar("_T")
_TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    """A median and its 95% interval, which fewer than six samples cannot give."""

    median: float
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        return number(self.median) + self._brackets("")

    def times(self) -> str:
        """As a ratio, such as `1.31x (1.27 to 1.36)`."""
        return f"{number(self.median, '#')}x{self._brackets('#')}"

    def _brackets(self, flag: str) -> str:
        if not self.interval or self.interval[0] == self.interval[1]:
            return ""
        return f" ({' to '.join(number(end, flag) for end in self.interval)})"


def turns(contenders: Iterable[_T], *, rounds: int) -> Iterator[_T]:
    """Each once a round. A shuffled order is followed by its reverse, to cancel steady drift."""
    order = list(contenders)
    for count in range(rounds):
        order = order[::-1] if count % 2 else random.sample(order, len(order))
        yield from order


def estimate(values: Iterable[float]) -> Estimate:
    """The sign test's interval, which assumes nothing of how the values are distributed."""
    ordered = sorted(values)
    count = len(ordered)
    # Each value falls below the true median as a coin falls heads.
    chances = accumulate(comb(count, heads) / 2**count for heads in range(count))
    rank = sum(chance <= _TAIL for chance in chances)
    return Estimate(median(ordered), (ordered[rank - 1], ordered[-rank]) if rank else None)


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """Of samples that were taken in the same rounds."""
    return estimate(one / other for one, other in zip(ours, theirs, strict=True))


def number(value: float, flag: str = "") -> str:
    """Three significant digits, which is already more than the noise allows."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:{flag}.3g}"
