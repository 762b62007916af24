"""Modelet against itself: two ways to do the same work, which take turns."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.machine import describe
from benchmarks.paired import estimate, ratio, turns
from benchmarks.paths import ROOT
from benchmarks.table import markdown


def parse(parser: ArgumentParser) -> Namespace:
    parser.add_argument("--rounds", type=int, default=30, help="default: 30")
    parser.add_argument("--seconds", type=float, default=1, help="of each sample; default: 1")
    modelet = ROOT / ".venv/bin/modelet"
    parser.add_argument("--modelet", type=lambda text: Path(text).absolute(), default=modelet)
    return parser.parse_args()


def measure(
    sample: Callable[[str], float], ways: Sequence[str], *, rounds: int
) -> dict[str, list[float]]:
    rates: dict[str, list[float]] = {way: [] for way in ways}
    for way in ways:
        sample(way)  # To warm up.
    for way in turns(ways, rounds=max(rounds, 1)):
        rates[way].append(sample(way))
    return rates


def report(rates: dict[str, list[float]], head: list[str], *, target: float) -> int:
    """Gives the exit status, by the ratio of the first way to the second."""
    found = ratio(*rates.values())
    lines = [[way, str(estimate(own))] for way, own in rates.items()]
    print(f"{markdown([head, *lines, ['The ratio', found.times()]])}\n\n{describe()}.")
    if found.median < target:
        print(f"\nThe target is {target}x.", file=sys.stderr)
    return int(found.median < target)
