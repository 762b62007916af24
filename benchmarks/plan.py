"""What is measured: the comparisons, their cases, and the settings that each peer is tried with."""

from dataclasses import dataclass
from enum import Enum, auto

from benchmarks.wire import Format
from benchmarks.workloads import HEAVY, IMAGE, LARGE, MINILM, PIPELINE, SMALL, XGBOOST, Workload

MODELET, LIMIT = "modelet", "in-process"
PEERS = ("mosec", "triton", "mlserver", "kserve")
SERVERS = (MODELET, *PEERS, LIMIT)


class Measure(Enum):
    START = auto()
    RATE = auto()
    LATENCY = auto()
    MEMORY = auto()
    OVERLOAD = auto()


@dataclass(frozen=True)
class Case:
    name: str
    others: tuple[str, ...] = ()  # Who takes part besides Modelet.
    measure: Measure = Measure.RATE
    form: Format = Format.JSON
    seconds: float = 0.4  # Of a sample.
    rows: int = 1
    connections: int = 0  # The workload's, unless given.
    cores: int = 1
    workers: int = 0  # Modelet's default, unless given.


@dataclass(frozen=True)
class Comparison:
    """Cases that take turns, so that any two of their samples in a round make a pair."""

    workload: Workload
    seconds: int  # Its share of a run, with the starts and trials.
    cases: list[Case]
    rounds: int = 0  # As many as fit, unless given.


_ALL = (*PEERS, LIMIT)
# MLServer has no binary tensors over HTTP.
_BINARY = ("mosec", "triton", "kserve", LIMIT)
COMPARISONS = {
    "launch": Comparison(SMALL, 40, [Case("launch", PEERS, Measure.START)]),
    "workers": Comparison(
        LARGE,
        15,
        [
            Case("one-worker", measure=Measure.MEMORY, seconds=2, workers=1),
            Case("four-workers", measure=Measure.MEMORY, seconds=2, workers=4),
        ],
        rounds=1,  # Memory does not drift.
    ),
    "minilm": Comparison(MINILM, 105, [Case("minilm", _ALL), Case("minilm-two-cores", cores=2)]),
    "overload": Comparison(
        MINILM, 60, [Case("peak", seconds=1.2), Case("overload", (), Measure.OVERLOAD, seconds=2.5)]
    ),
    "image-json": Comparison(
        IMAGE, 70, [Case("image-json", PEERS), Case("image-json-x10", rows=10)]
    ),
    "image-binary": Comparison(
        IMAGE,
        55,
        [
            Case("image-binary", _BINARY, form=Format.BINARY),
            Case("image-binary-x10", form=Format.BINARY, rows=10),
        ],
    ),
    "heavy": Comparison(
        HEAVY, 65, [Case("heavy", _ALL), Case("heavy-predict", form=Format.PREDICT)]
    ),
    "small": Comparison(
        SMALL,
        65,
        [
            Case("small", _ALL),
            Case("small-predict", form=Format.PREDICT),
            Case("small-640", connections=640),
        ],
    ),
    "grpc": Comparison(
        SMALL, 45, [Case("grpc", ("triton", "mlserver", "kserve"), form=Format.GRPC)]
    ),
    "latency": Comparison(
        SMALL, 30, [Case("latency", PEERS, Measure.LATENCY, seconds=0.2, connections=1)]
    ),
    "xgboost": Comparison(XGBOOST, 25, [Case("xgboost", ("mlserver",))]),
    "pipeline": Comparison(PIPELINE, 25, [Case("pipeline", ("mlserver",))]),
}


@dataclass(frozen=True)
class Setting:
    name: str = ""
    batch: int = 1
    wait_ms: int = 0
    workers: int = 0


@dataclass(frozen=True)
class Launch:
    server: str
    setting: Setting
    workload: Workload
    cores: int = 1


def settings(server: str, case: Case, workload: Workload) -> list[Setting]:
    """Those to try. No server can make a batch of more rows than it has callers."""
    most = workload.connections
    if server == MODELET:
        return [Setting(workers=case.workers)]
    if server == LIMIT:
        return [Setting(f"batch {size}", size) for size in (most // 4, most // 2, most)]
    if case.measure is Measure.START:
        return [Setting()]
    # One caller has nobody to share a batch with. KServe batches only in a sidecar.
    if case.measure is Measure.LATENCY or server == "kserve":
        return [Setting("unbatched")]
    # MLServer's batches stop for good once a call is cancelled, as the last ones of each turn are.
    if server == "mlserver" and case.form is Format.GRPC:
        return [Setting("unbatched")]
    short, long = 0 if server == "triton" else 2, 10
    if workload is MINILM:  # A batch runs for so long that a full one is always worth the wait.
        return [_batched(most // 2, long), _batched(most, long)]
    if workload is IMAGE:  # The time goes to decoding, not to the model.
        return [Setting("unbatched"), _batched(most, short)]
    batches = ((most // 2, long), (most, short), (most, long))
    return [Setting("unbatched"), *(_batched(*each) for each in batches)]


def _batched(size: int, wait_ms: int) -> Setting:
    return Setting(f"batch {size}, {wait_ms} ms", size, wait_ms)
