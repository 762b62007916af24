"""One service with no canary, one that forwards a tenth, and one that forwards everything."""

import base64
import json
import random
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from urllib.parse import urlsplit

from benchmarks.errors import VoidRun
from benchmarks.load import h2load, wrk
from benchmarks.node.calling import MODEL, PROTOCOLS, address_of, call, upload_model
from modelet.spec.pod_api import GRPC_PORT
from tests.e2e.harness.iris import calls
from tests.e2e.harness.namespace import Namespace

PERCENTS = (0, 10, 100)

_CALLS = 1000
_CALLERS = 64
_SECONDS = 2
_PREFIX = struct.Struct(">?I")  # Whether a message is compressed, and its length.


def measure_hop(namespace: Namespace, rounds: int) -> dict[str, dict[int, list[float]]]:
    """Each figure's samples, by the canary's percent."""
    upload_model(namespace)
    stable = {}
    for percent in PERCENTS:
        canary = {"percent": percent, "model": {"uri": MODEL["uri"]}}
        spec = {"model": MODEL, **({"canary": canary} if percent else {})}
        stable[percent] = namespace.serve(f"iris-{percent}", **spec)
        if percent:
            namespace.wait_for_reason(f"iris-{percent}", "CanaryServing", "True", "Serving")
    samples: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for _ in range(rounds):
        for percent in random.sample(PERCENTS, len(PERCENTS)):
            address = address_of(namespace, f"iris-{percent}")
            for figure, value in _sample(address, percent, stable[percent]):
                samples[figure][percent].append(value)
    return samples


def _sample(address: str, percent: int, stable: str) -> Iterator[tuple[str, float]]:
    for protocol in PROTOCOLS:
        answers = call(address, protocol, _CALLS)
        share = 100 * sum(each.reply.revision != stable for each in answers) / _CALLS
        if abs(share - percent) > 1:
            raise VoidRun(f"A canary of {percent}% answered {share:g}% over {protocol}.")
        yield f"{protocol}, one caller, mean ms", 1000 * _trimmed_mean([e.seconds for e in answers])
    yield f"HTTP, {_CALLERS} callers, requests/s", _http_rate(address)
    yield f"gRPC, {_CALLERS} callers, requests/s", _grpc_rate(address)


def _trimmed_mean(seconds: list[float]) -> float:
    """A median would not see a tenth that is slower. The worst 1% are the node's other work."""
    return fmean(sorted(seconds)[: len(seconds) * 99 // 100])


def _http_rate(address: str) -> float:
    (url, request), _ = calls()
    with _file_of(json.dumps(request).encode()) as body:
        target = f"http://{address}{urlsplit(url).path}"
        report = wrk(target, {}, body, connections=_CALLERS, seconds=_SECONDS, timed=False)
    return report.rate(_CALLERS)


def _grpc_rate(address: str) -> float:
    _, (url, encoded) = calls()
    request = base64.b64decode(encoded)
    (answer,) = call(address, "gRPC")
    reply_size = _PREFIX.size + len(base64.b64decode(answer.reply.json()))
    with _file_of(_PREFIX.pack(False, len(request)) + request) as body:
        target = f"http://{address}:{GRPC_PORT}{urlsplit(url).path}"
        return h2load(target, body, streams=_CALLERS, seconds=_SECONDS, reply_size=reply_size)


@contextmanager
def _file_of(content: bytes) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        yield Path(file.name)
