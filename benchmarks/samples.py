"""A run's raw results, from which the report can be made again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Sample:
    metric: str
    server: str
    setting: str
    round: int
    value: float
    steal: float


@dataclass(frozen=True)
class Run:
    date: str
    machine: str
    versions: dict[str, str]
    is_full: bool
    samples: list[Sample]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        fields = json.loads(path.read_text())
        return cls(**fields | {"samples": [Sample(**sample) for sample in fields["samples"]]})
