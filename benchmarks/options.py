"""The command line."""

import argparse
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import entries
from benchmarks.paths import ROOT
from benchmarks.plan import COMPARISONS, SERVERS, Comparison


@dataclass(frozen=True)
class Options:
    only: frozenset[str] = frozenset(COMPARISONS)
    servers: frozenset[str] = frozenset(SERVERS)
    rounds: int = 0
    modelet: Path = ROOT / ".venv" / "bin" / "modelet"
    amend: Path | None = None
    report: Path | None = None
    chart: Path | None = None

    @property
    def is_standard(self) -> bool:
        """Whether what is measured is fit to publish."""
        return (self.servers, self.rounds, self.modelet) == (Options.servers, 0, Options.modelet)

    def comparisons(self) -> dict[str, Comparison]:
        return {
            name: each
            for name, each in COMPARISONS.items()
            if name in self.only and entries(each, self.servers)
        }

    def entrants(self) -> set[str]:
        comparisons = self.comparisons().values()
        return {server for each in comparisons for _, server in entries(each, self.servers)}


def parse(arguments: Sequence[str] | None = None) -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures Modelet beside other servers. A full run rewrites the figures in "
        "README.md and docs/project/benchmarks.md, and the chart. Any other only prints.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--only", type=_some_of(COMPARISONS), metavar="NAME,...", help=", ".join(COMPARISONS))
    add("--servers", type=_some_of(SERVERS), metavar="NAME,...", help=", ".join(SERVERS))
    add("--rounds", type=int, metavar="N", help="default: as many as fit in ten minutes")
    add("--modelet", type=_path, metavar="PATH", help="the command; default: .venv/bin/modelet")
    add("--amend", type=_path, metavar="FILE", help="take what --only leaves out from this run")
    add("--report", type=_path, metavar="FILE", help="measure nothing, and report this run")
    add("--chart", type=_path, metavar="FILE", help="also draw the chart here, as .svg or .png")
    given = vars(parser.parse_args(arguments))
    if given.get("rounds", 1) < 1:
        parser.error("--rounds must be above zero")
    if not (options := Options(**given)).comparisons():
        parser.error("none of those servers takes part in those comparisons")
    return options


def _path(text: str) -> Path:
    return Path(text).absolute()


def _some_of(choices: Collection[str]) -> Callable[[str], frozenset[str]]:
    def read(text: str) -> frozenset[str]:
        names = frozenset(text.split(","))
        if unknown := sorted(names.difference(choices)):
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    return read
