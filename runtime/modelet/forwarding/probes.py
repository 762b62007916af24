"""Which requests are use of a service. What wakes one from zero is what keeps it awake."""

import re
from functools import lru_cache

_TENSORFLOW_MODEL = r"(?i:/v1/models/[^/:]+(/versions/[0-9]+|/labels/[^/:]+)?)"
_OPEN_INFERENCE_MODEL = r"/v2/models/[^/]+(/versions/[^/]+)?"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


_PROBES = _any_of(
    r"/(healthz|readyz|metrics|status)?",
    r"/v2/health/(live|ready)/?",
    rf"{_OPEN_INFERENCE_MODEL}/ready/?",
    _TENSORFLOW_MODEL,
)
_ROUTES = _any_of(
    rf"{_TENSORFLOW_MODEL}(:(predict|classify|regress)|(?i:/metadata))",
    rf"{_OPEN_INFERENCE_MODEL}(/infer|/config)?/?",
    r"/v2(/repository/(index|models/[^/]+/(load|unload)))?/?",
    r"/v1(/serving(/.*)?)?",
    r"(?!/[vV]1/|/v2/)/.*/predict(/.*)?",
)
_PAGES = _any_of(r"/docs(/.*)?", r"/openapi(\.json|/.*)", r"(/models/[^/]+)?/swagger\.json")

_PROBE_SERVICES = ("/grpc.health.", "/grpc.reflection.")
_PROBE_METHODS = (
    "/inference.GRPCInferenceService/ServerLive",
    "/inference.GRPCInferenceService/ServerReady",
    "/inference.GRPCInferenceService/ModelReady",
    "/tensorflow.serving.ModelService/GetModelStatus",
)
_SERVICES = (
    "/inference.GRPCInferenceService/",
    "/tensorflow.serving.ModelService/",
    "/tensorflow.serving.PredictionService/",
)


def is_probe(method: str, path: str) -> bool:
    """Whether it only asks how the server is. `path` is decoded, and has no query."""
    return method in ("GET", "HEAD") and bool(_PROBES.fullmatch(path))


@lru_cache(maxsize=256)
def counts_as_use(method: str, path: str) -> bool:
    """Neither a probe, nor something like `/favicon.ico` that no pod has."""
    if is_probe(method, path):
        return False
    return bool(_ROUTES.fullmatch(path) or (method in ("GET", "HEAD") and _PAGES.fullmatch(path)))


def is_probe_method(method: str) -> bool:
    """For gRPC, where `method` is as in `/package.Service/Method`."""
    return method in _PROBE_METHODS or method.startswith(_PROBE_SERVICES)


def method_counts_as_use(method: str) -> bool:
    return method.startswith(_SERVICES) and not is_probe_method(method)
