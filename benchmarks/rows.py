"""The table's rows and their targets. `--only` picks rows by name, and several may share one."""

from dataclasses import replace

from benchmarks.plan import LIMIT, MODELET, PEERS
from benchmarks.verdicts import Absolute, Relative, Row

_MOSEC = ("mosec",)
_ITSELF = (MODELET,)


def _rate(name: str, title: str, goal: str, target: Relative) -> Row:
    cases = (name, target.metric) if target.metric else (name,)
    return Row(name, f"{title}, requests/s", name, cases, goal, target)


def _cost(
    name: str,
    title: str,
    metric: str,
    cases: tuple[str, ...],
    goal: str = "",
    target: Relative | Absolute | None = None,
) -> Row:
    return Row(name, title, metric, cases, goal, target, lower_is_better=True)


def _tenfold(name: str, title: str, case: str, *, base: str, work: int) -> Row:
    """A cost within 1.5 times is a rate of work of at least 1 / 1.5."""
    goal = f"≥ 0.67x the {'elements' if work > 1 else 'requests'}/s (cost ≤ 1.5x)"
    return replace(_rate(case, title, goal, Relative(_ITSELF, 1 / 1.5, base, work)), name=name)


_OFFERED = Row(
    "overload",
    "Overload: arrivals, as a multiple of MiniLM's peak",
    "overload-offered",
    ("minilm", "overload"),
    "10, within 5%",
    Absolute(9.5, every_round=True),
)


def _overload(
    title: str, metric: str, goal: str = "", target: Relative | Absolute | None = None
) -> Row:
    row = _cost(
        "overload", f"Overload: {title}", f"overload-{metric}", _OFFERED.cases, goal, target
    )
    return replace(row, premise=_OFFERED)


ROWS = (
    _rate("small", "Small model, 64 connections", "≥ 1x mosec", Relative(_MOSEC, 1)),
    _rate("small-predict", "Small model on `:predict`", "≥ 1x mosec", Relative(_MOSEC, 1, "small")),
    _rate("heavy", "Heavy model, 64 connections", "≥ 1x mosec", Relative(_MOSEC, 1)),
    _rate("heavy-predict", "Heavy model on `:predict`", "≥ 1x mosec", Relative(_MOSEC, 1, "heavy")),
    _cost(
        "latency",
        "Small model, one connection, median ms",
        "latency",
        ("latency",),
        "≤ 1x the best peer",
        Relative(PEERS, 1),
    ),
    _rate("image-json", "An image as JSON", "≥ 2x the best peer", Relative(PEERS, 2)),
    _rate(
        "image-binary",
        "An image as binary",
        "≥ 2x the best peer",
        Relative(("mosec", "triton", "kserve"), 2),
    ),
    _rate("minilm", "MiniLM, 16 connections", "≥ 0.95x in process", Relative((LIMIT,), 0.95)),
    _rate("xgboost", "XGBoost, 64 connections", "≥ 3x MLServer", Relative(("mlserver",), 3)),
    _rate("pipeline", "A scikit-learn pipeline", "≥ 3x MLServer", Relative(("mlserver",), 3)),
    _rate(
        "grpc",
        "Small model on gRPC",
        "≥ 2x MLServer and KServe",
        Relative(("mlserver", "kserve"), 2),
    ),
    _cost(
        "launch",
        "Launch to first answer, seconds",
        "start-seconds",
        ("start",),
        "≤ 1x mosec",
        Relative(_MOSEC, 1),
    ),
    _cost("launch", "Memory at first answer, MiB", "start-mib", ("start",), "≤ 150", Absolute(150)),
    _OFFERED,
    replace(
        _overload("answers/s", "goodput", "≥ 0.9x MiniLM's peak", Relative(_ITSELF, 0.9, "minilm")),
        lower_is_better=False,
    ),
    _overload("a refusal, median ms", "refusal-median-ms"),
    _overload("a refusal, p99 ms", "refusal-p99-ms", "≤ 100", Absolute(100)),
    _overload("memory early on, MiB", "early-mib"),
    _overload(
        "memory at the end, MiB",
        "late-mib",
        "≤ 1.1x early on",
        Relative(_ITSELF, 1.1, "overload-early-mib"),
    ),
    _overload("slowest probe, ms", "slowest-probe-ms"),
    _overload("failed probes", "failed-probes", "None", Absolute(0, every_round=True)),
    _tenfold("size", "Ten images as JSON", "image-json-x10", base="image-json", work=10),
    _tenfold("size", "Ten images as binary", "image-binary-x10", base="image-binary", work=10),
    _tenfold("connections", "Small model, 640 connections", "small-640", base="small", work=1),
    _cost("workers", "200 MiB model, one worker, MiB", "one-worker", ("one-worker",)),
    _cost(
        "workers",
        "200 MiB model, four workers, MiB",
        "four-workers",
        ("one-worker", "four-workers"),
        "≤ 1.3x one worker",
        Relative(_ITSELF, 1.3, "one-worker"),
    ),
    replace(
        _rate(
            "minilm-two-cores",
            "MiniLM on two cores",
            "None; against one",
            Relative(_ITSELF, None, "minilm"),
        ),
        name="cores",
    ),
)
ROW_NAMES = tuple(dict.fromkeys(row.name for row in ROWS))
MODELET_ONLY = frozenset({"overload", "size", "connections", "workers", "cores"})
