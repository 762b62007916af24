"""What is measured: the cases, each server's settings, and the launches that cover them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from benchmarks.wire import Format
from benchmarks.workloads import (
    HEAVY,
    IMAGE,
    LARGE,
    MINILM,
    PIPELINE,
    SMALL,
    TABLES,
    XGBOOST,
    Workload,
)

MODELET, LIMIT = "modelet", "in-process"
PEERS = ("mosec", "triton", "mlserver", "kserve")
SERVERS = (MODELET, *PEERS, LIMIT)
_ONLY_MODELET = (MODELET,)


class Measure(Enum):
    START = auto()
    RATE = auto()
    LATENCY = auto()
    MEMORY = auto()
    OVERLOAD = auto()


@dataclass(frozen=True)
class Case:
    name: str
    workload: Workload
    servers: tuple[str, ...]
    measure: Measure = Measure.RATE
    form: Format = Format.JSON
    seconds: float = 1.5
    rows: int = 1
    connections: int = 0  # The workload's, unless given.
    cores: int = 1
    workers: int = 0  # Modelet's default, unless given.

    @property
    def callers(self) -> int:
        return self.connections or self.workload.connections

    @property
    def is_slow(self) -> bool:
        """Whether a sample has so few replies that each must be timed."""
        return self.workload in (IMAGE, MINILM)


# A launch takes its cases in this order, so overload directly follows the peak that it multiplies.
CASES = (
    Case("start", SMALL, (MODELET, *PEERS), Measure.START),
    Case("latency", SMALL, (MODELET, *PEERS), Measure.LATENCY, seconds=1, connections=1),
    Case("small", SMALL, SERVERS),
    Case("small-predict", SMALL, _ONLY_MODELET, form=Format.PREDICT),
    # Longer, as the sample includes opening the connections.
    Case("small-640", SMALL, _ONLY_MODELET, seconds=3, connections=640),
    Case("grpc", SMALL, (MODELET, "triton", "mlserver", "kserve"), form=Format.GRPC),
    Case("heavy", HEAVY, SERVERS),
    Case("heavy-predict", HEAVY, _ONLY_MODELET, form=Format.PREDICT),
    Case("image-json", IMAGE, (MODELET, *PEERS)),
    # MLServer has no binary tensors over HTTP.
    Case("image-binary", IMAGE, (MODELET, "mosec", "triton", "kserve", LIMIT), form=Format.BINARY),
    Case("image-json-x10", IMAGE, _ONLY_MODELET, rows=10),
    Case("image-binary-x10", IMAGE, _ONLY_MODELET, form=Format.BINARY, rows=10),
    Case("minilm", MINILM, SERVERS, seconds=3),
    Case("minilm-two-cores", MINILM, _ONLY_MODELET, seconds=3, cores=2),
    Case("overload", MINILM, _ONLY_MODELET, Measure.OVERLOAD, seconds=20),
    Case("xgboost", XGBOOST, (MODELET, "mlserver")),
    Case("pipeline", PIPELINE, (MODELET, "mlserver"), seconds=2),
    Case("one-worker", LARGE, _ONLY_MODELET, Measure.MEMORY, seconds=2, workers=1),
    Case("four-workers", LARGE, _ONLY_MODELET, Measure.MEMORY, seconds=2, workers=4),
)


@dataclass(frozen=True)
class Setting:
    name: str
    batch: int = 1
    wait_ms: int = 0
    workers: int = 0


@dataclass(frozen=True)
class Launch:
    """One start of a server, and the cases that it then serves."""

    server: str
    setting: Setting
    workload: Workload
    cores: int
    cases: tuple[Case, ...]


def launches(wanted: Collection[tuple[str, str]]) -> list[Launch]:
    """One round's, for these pairs of a case's name and a server."""
    shared: dict[tuple[str, Setting, Workload, int], list[Case]] = {}
    for case in CASES:
        for server in case.servers:
            if (case.name, server) in wanted:
                for setting in _settings(server, case):
                    shared.setdefault((server, setting, case.workload, case.cores), []).append(case)
    return [Launch(*start, tuple(cases)) for start, cases in shared.items()]


def _settings(server: str, case: Case) -> Iterator[Setting]:
    most = case.workload.connections
    if server == MODELET:
        yield Setting("", workers=case.workers)
    elif server == LIMIT:
        # A server cannot make a batch of more rows than it has callers.
        yield from (Setting(f"batch {size}", size) for size in (most // 4, most // 2, most))
    else:
        yield Setting("unbatched")
        # One caller has nobody to share a batch with. KServe batches only in a sidecar.
        if case.measure is not Measure.LATENCY and server != "kserve":
            size = min(most, 32) if server == "mlserver" and case.workload not in TABLES else most
            for wait_ms in _waits_ms(server, case.workload):
                yield Setting(f"batch {size}, {wait_ms} ms", size, wait_ms)


def _waits_ms(server: str, workload: Workload) -> tuple[int, ...]:
    """How long a peer waits for a batch to fill."""
    short, long = 0 if server == "triton" else 2, 10
    if workload is MINILM:  # A batch runs for so long that a full one is always worth the wait.
        return (long,)
    if workload in TABLES:
        return (short, long)
    if workload is IMAGE or server == "mlserver":  # The time goes to decoding, not to the model.
        return (short,)
    return (short, long)
