"""The command line."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.paths import RESULTS, ROOT
from benchmarks.plan import MODELET, SERVERS, Launch, launches
from benchmarks.rows import MODELET_ONLY, ROW_NAMES, ROWS

LATEST = RESULTS / "latest.json"


@dataclass(frozen=True)
class Options:
    only: frozenset[str] = frozenset(ROW_NAMES)
    servers: frozenset[str] = frozenset(SERVERS)
    rounds: int = 3
    duration_scale: float = 1
    modelet: Path = ROOT / ".venv" / "bin" / "modelet"
    report: Path | None = None
    chart: Path | None = None

    @property
    def is_full(self) -> bool:
        """Whether the run is fit to publish. More rounds or longer samples do no harm."""
        usual = Options()
        return (
            (self.only, self.servers, self.modelet) == (usual.only, usual.servers, usual.modelet)
            and self.rounds >= usual.rounds
            and self.duration_scale >= usual.duration_scale
        )

    def launches(self) -> list[Launch]:
        return launches(
            {
                (case, server)
                for row in ROWS
                for case in row.cases
                for server in self.servers
                if row.name in self.only and (server == MODELET or row.name not in MODELET_ONLY)
            }
        )


def parse(arguments: Sequence[str] | None = None) -> Options:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measures Modelet beside other servers. A full run rewrites the table in "
        "docs/project/benchmarks.md, and docs/project/benchmark.svg. Any other only prints.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--only", type=_some_of(ROW_NAMES), metavar="ROW,...", help=", ".join(ROW_NAMES))
    add("--servers", type=_some_of(SERVERS), metavar="NAME,...", help=", ".join(SERVERS))
    add("--rounds", type=int, metavar="N", help=f"default: {Options.rounds}")
    add("--duration-scale", type=float, metavar="X", help="multiplies the length of each sample")
    add("--modelet", type=_path, metavar="PATH", help="the command; default: .venv/bin/modelet")
    add(
        "--report",
        type=_path,
        nargs="?",
        const=LATEST,
        metavar="FILE",
        help="measure nothing, and report these saved samples, or the latest",
    )
    add("--chart", type=_path, metavar="FILE", help="also draw the chart here, as .svg or .png")
    options = Options(**vars(parser.parse_args(arguments)))
    if options.rounds < 1 or not options.duration_scale > 0:
        parser.error("--rounds and --duration-scale must be above zero")
    if not options.launches():
        parser.error("none of those servers takes part in those rows")
    return options


def _path(text: str) -> Path:
    return Path(text).absolute()


def _some_of(choices: Sequence[str]) -> Callable[[str], frozenset[str]]:
    def read(text: str) -> frozenset[str]:
        names = frozenset(text.split(","))
        if unknown := sorted(names.difference(choices)):
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return names

    return read
