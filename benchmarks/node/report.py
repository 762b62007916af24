"""The samples of one run, as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from benchmarks.node.calling import PROTOCOLS
from benchmarks.node.hop import PERCENTS
from benchmarks.node.waking import BARE

_ALLOWED_SECONDS = 1


def wakes_in_time(seconds: Mapping[str, Sequence[float]]) -> bool:
    return all(_delay(seconds, each) <= _ALLOWED_SECONDS for each in PROTOCOLS)


def format_waking(seconds: Mapping[str, Sequence[float]]) -> str:
    rows = [["A bare pod, from its creation until it is ready", _spread(seconds[BARE]), ""]]
    for each in PROTOCOLS:
        delay, ratio = _delay(seconds, each), median(seconds[each]) / median(seconds[BARE])
        against = f"{ratio:.2f}x, {delay:+.2f} s"
        rows.append([f"The first {each} answer at zero", _spread(seconds[each]), against])
    return _table(["What", "Seconds", "Against the bare pod"], rows)


def format_hop(samples: Mapping[str, Mapping[int, Sequence[float]]]) -> str:
    none, *shares = PERCENTS
    rows = (
        [
            figure,
            _spread(by[none]),
            *(f"{_spread(by[e])}, {median(by[e]) / median(by[none]):.2f}x" for e in shares),
        ]
        for figure, by in samples.items()
    )
    return _table(["What", "No canary", *(f"{each}% forwarded" for each in shares)], rows)


def _delay(seconds: Mapping[str, Sequence[float]], protocol: str) -> float:
    return median(seconds[protocol]) - median(seconds[BARE])


def _spread(values: Sequence[float]) -> str:
    form = ",.0f" if median(values) >= 100 else ".2f"
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
