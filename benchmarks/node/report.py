"""The samples of one run, as Markdown tables."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median

from benchmarks.node.calling import PROTOCOLS
from benchmarks.node.hop import PERCENTS
from benchmarks.node.waking import BARE
from benchmarks.paired import estimate, number, ratio

_ALLOWED_SECONDS = 1


def wakes_in_time(seconds: Mapping[str, Sequence[float]]) -> bool:
    return all(_delay(seconds, each) <= _ALLOWED_SECONDS for each in PROTOCOLS)


def format_waking(seconds: Mapping[str, Sequence[float]]) -> str:
    rows = [["A bare pod, from its creation until it is ready", _spread(seconds[BARE]), ""]]
    for each in PROTOCOLS:
        delay, times = _delay(seconds, each), median(seconds[each]) / median(seconds[BARE])
        against = f"{times:.2f}x, {delay:+.2f} s"
        rows.append([f"The first {each} answer at zero", _spread(seconds[each]), against])
    return _table(["What", "Seconds", "Against the bare pod"], rows)


def format_hop(samples: Mapping[str, Mapping[int, Sequence[float]]]) -> str:
    none, *shares = PERCENTS
    rows = (
        [
            figure,
            str(estimate(by[none])),
            *(f"{number(median(by[e]))}, {ratio(by[e], by[none]).times()}" for e in shares),
        ]
        for figure, by in samples.items()
    )
    return _table(["What", "No canary", *(f"{each}% forwarded" for each in shares)], rows)


def _delay(seconds: Mapping[str, Sequence[float]], protocol: str) -> float:
    return median(seconds[protocol]) - median(seconds[BARE])


def _spread(values: Sequence[float]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def _table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))
