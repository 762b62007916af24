"""The tables' rows and their targets."""

from benchmarks.plan import LIMIT, MODELET, PEERS
from benchmarks.verdicts import Absolute, Relative, Row

_MOSEC, _MLSERVER = ("mosec",), ("mlserver",)


def _rate(metric: str, title: str, target: Relative | None = None) -> Row:
    return Row(metric, title, "requests/s", target)


def _cost(metric: str, title: str, unit: str, target: Relative | Absolute | None = None) -> Row:
    return Row(metric, title, unit, target, is_cost=True)


def _itself(bound: float | None, label: str, metric: str, factor: int = 1) -> Relative:
    return Relative((MODELET,), bound, label, metric, factor)


def _ten_images(form: str, metric: str) -> Row:
    target = _itself(1 / 1.5, "one, per image", metric, factor=10)
    return _rate(f"{metric}-x10", f"Ten images as {form}", target)


BESIDE_PEERS = (
    _rate("small", "Small model, 64 callers", Relative(_MOSEC, 1.25, "mosec")),
    _rate("grpc", "Small model on gRPC", Relative(("triton",), 1.25, "Triton")),
    _cost("latency", "One caller's median latency", "ms", Relative(PEERS, 1, "the best peer")),
    _rate("heavy", "Heavy model, 64 callers", Relative(PEERS, 1, "the best peer")),
    _rate("image-json", "An image as JSON", Relative(PEERS, 2, "the best peer")),
    _rate(
        "image-binary",
        "An image as binary",
        Relative(("mosec", "triton", "kserve"), 2, "the best peer"),
    ),
    _rate("minilm", "MiniLM, 16 callers", Relative((LIMIT,), 0.95, "in process")),
    _rate("xgboost", "XGBoost, 64 callers", Relative(_MLSERVER, 3, "MLServer")),
    _rate("pipeline", "A scikit-learn pipeline", Relative(_MLSERVER, 3, "MLServer")),
    _cost("launch", "Launch to first answer", "seconds", Relative(_MOSEC, 1, "mosec")),
    _cost("launch-mib", "Memory at first answer", "MiB", Absolute(150)),
)
ALONE = (
    _rate("small-predict", "Small model on `:predict`", Relative(_MOSEC, 1, "mosec", "small")),
    _rate("heavy-predict", "Heavy model on `:predict`", Relative(_MOSEC, 1, "mosec", "heavy")),
    _rate("small-640", "Small model, 640 callers", _itself(1 / 1.5, "64 callers", "small")),
    _ten_images("JSON", "image-json"),
    _ten_images("binary", "image-binary"),
    _rate("minilm-two-cores", "MiniLM on two cores", _itself(None, "one core", "minilm")),
    Row("overload", "MiniLM under tenfold overload", "answers/s", _itself(0.9, "its peak", "peak")),
    _cost("overload-refusal-median", "Overload: a refusal", "median ms"),
    _cost("overload-refusal-p99", "Overload: a refusal", "p99 ms", Absolute(100)),
    _cost("overload-slowest-probe", "Overload: the slowest probe", "ms"),
    _cost("overload-failed-probes", "Overload: failed probes", "at worst", Absolute(0, worst=True)),
    _cost("overload-mib", "Overload: memory", "MiB"),
    _cost(
        "overload-growth",
        "Overload: memory as a multiple of the first sample's",
        "at worst",
        Absolute(1.1, worst=True),
    ),
    _cost("one-worker", "200 MiB model, one worker", "MiB"),
    _cost(
        "four-workers",
        "200 MiB model, four workers",
        "MiB",
        _itself(1.3, "one worker", "one-worker"),
    ),
)
