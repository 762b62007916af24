"""What is measured: the cases, each server's settings, and the launches that cover them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from benchmarks.wire import Format
from benchmarks.workloads import LARGE, W1, W2, W3, W4, Workload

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
        return self.workload in (W3, W4)


# A launch takes its cases in this order, so overload directly follows the peak that it multiplies.
CASES = (
    Case("start", W1, (MODELET, *PEERS), Measure.START),
    Case("latency", W1, (MODELET, *PEERS), Measure.LATENCY, seconds=1, connections=1),
    Case("w1", W1, SERVERS),
    Case("w1-predict", W1, _ONLY_MODELET, form=Format.PREDICT),
    # Longer, as the sample includes opening the connections.
    Case("w1-640", W1, _ONLY_MODELET, seconds=3, connections=640),
    Case("grpc", W1, (MODELET, "triton", "mlserver", "kserve"), form=Format.GRPC),
    Case("w2", W2, SERVERS),
    Case("w2-predict", W2, _ONLY_MODELET, form=Format.PREDICT),
    Case("w3-json", W3, (MODELET, *PEERS)),
    # MLServer has no binary tensors over HTTP.
    Case("w3-binary", W3, (MODELET, "mosec", "triton", "kserve", LIMIT), form=Format.BINARY),
    Case("w3-json-x10", W3, _ONLY_MODELET, rows=10),
    Case("w3-binary-x10", W3, _ONLY_MODELET, form=Format.BINARY, rows=10),
    Case("w4", W4, SERVERS, seconds=3),
    Case("w4-two-cores", W4, _ONLY_MODELET, seconds=3, cores=2),
    Case("overload", W4, _ONLY_MODELET, Measure.OVERLOAD, seconds=20),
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
            size = min(most, 32) if server == "mlserver" else most
            for wait_ms in _waits_ms(server, case.workload):
                yield Setting(f"batch {size}, {wait_ms} ms", size, wait_ms)


def _waits_ms(server: str, workload: Workload) -> tuple[int, ...]:
    """How long a peer waits for a batch to fill."""
    short, long = 0 if server == "triton" else 2, 10
    if workload is W4:  # A batch runs for so long that a full one is always worth the wait.
        return (long,)
    if workload is W3 or server == "mlserver":  # The time goes to decoding, not to the model.
        return (short,)
    return (short, long)
