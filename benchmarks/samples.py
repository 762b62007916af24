"""A run's raw results, from which the report can be made again."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

from benchmarks.errors import SetupError
from benchmarks.plan import COMPARISONS

# Takes a sample of about so many seconds. It gives the case's own figure under "", and each
# further one under the ending of its name.
Sampler = Callable[[float], dict[str, float]]


@dataclass(frozen=True)
class Series:
    metric: str
    server: str
    setting: str
    values: list[float]  # One for each round.


@dataclass(frozen=True)
class Result:
    series: list[Series]
    failures: list[str]
    steal: float = 0


@dataclass(frozen=True)
class Run:
    date: str
    machine: str
    versions: dict[str, str]
    is_standard: bool
    results: dict[str, Result]  # By comparison.

    def series(self) -> list[Series]:
        return [series for result in self.results.values() for series in result.series]

    def find(self, metric: str, server: str) -> Series | None:
        return next((s for s in self.series() if (s.metric, s.server) == (metric, server)), None)

    def lacking(self) -> list[str]:
        """The comparisons that were left out, or in which something failed."""
        done = {name for name, result in self.results.items() if not result.failures}
        return [name for name in COMPARISONS if name not in done]

    def on_top_of(self, earlier: "Run") -> Self:
        if earlier.machine != self.machine:
            raise SetupError(f"That run was on {earlier.machine}. Leave out --amend.")
        return replace(
            self,
            versions=earlier.versions | self.versions,
            is_standard=earlier.is_standard and self.is_standard,
            results=earlier.results | self.results,
        )

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".part").write_text(json.dumps(asdict(self), indent=1) + "\n")
        path.with_suffix(".part").replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            fields = json.loads(path.read_text())
            results = {
                name: Result(**each | {"series": [Series(**one) for one in each["series"]]})
                for name, each in fields["results"].items()
            }
            return cls(**fields | {"results": results})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise SetupError(f"{path} has no samples. Name a file that a run saved.") from error
