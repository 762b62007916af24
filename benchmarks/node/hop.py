"""One service with no canary, one that forwards a tenth, and one that forwards everything."""

import base64
import json
import os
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
from benchmarks.paired import turns
from modelet.spec.pod_api import GRPC_PORT
from tests.e2e.harness.iris import calls
from tests.e2e.harness.namespace import Namespace

PERCENTS = (0, 10, 100)

_CALLS = 1000
_CALLERS = 64
_SECONDS = 0.5
_PREFIX = struct.Struct(">?I")  # Whether a message is compressed, and its length.


def measure_hop(namespace: Namespace, rounds: int) -> dict[str, dict[int, list[float]]]:
    """Each figure's samples, by the canary's percent, in the order of their rounds."""
    upload_model(namespace)
    stable = {}
    for percent in PERCENTS:
        canary = {"percent": percent, "model": {"uri": MODEL["uri"]}}
        spec = {"model": MODEL, **({"canary": canary} if percent else {})}
        stable[percent] = namespace.serve(f"iris-{percent}", **spec)
        if percent:
            namespace.wait_for_reason(f"iris-{percent}", "CanaryServing", "True", "Serving")
    addresses = {percent: address_of(namespace, f"iris-{percent}") for percent in PERCENTS}
    samples: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for protocol in PROTOCOLS:
        for percent in PERCENTS:  # It warms the pods up, and makes the connections between them.
            _under_load(addresses[percent], protocol)
        for percent in turns(PERCENTS, rounds=rounds):
            mean = _one_caller(addresses[percent], protocol, percent, stable[percent])
            samples[f"{protocol}, one caller, mean ms"][percent].append(1000 * mean)
        for percent in turns(PERCENTS, rounds=rounds):
            rate, cpu = _under_load(addresses[percent], protocol)
            many = f"{protocol}, {_CALLERS} callers"
            samples[f"{many}, requests/s"][percent].append(rate)
            samples[f"{many}, the node's CPU for each, µs"][percent].append(1e6 * cpu)
    return samples


def _one_caller(address: str, protocol: str, percent: int, stable: str) -> float:
    """Seconds for a call."""
    answers = call(address, protocol, _CALLS)
    share = 100 * sum(each.reply.revision != stable for each in answers) / _CALLS
    if abs(share - percent) > 1:
        raise VoidRun(f"A canary of {percent}% answered {share:g}% over {protocol}.")
    return _trimmed_mean([each.seconds for each in answers])


def _under_load(address: str, protocol: str) -> tuple[float, float]:
    """Requests a second, and the seconds of CPU that each takes of the whole machine."""
    before = _busy_seconds()
    rate = _http_rate(address) if protocol == "HTTP" else _grpc_rate(address)
    return rate, (_busy_seconds() - before) / (rate * _SECONDS)


def _busy_seconds() -> float:
    user, nice, system, _, _, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + softirq) / os.sysconf("SC_CLK_TCK")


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
