"""A model's throughput while every request is captured, against its throughput with no capture."""

import argparse
import json
from contextlib import ExitStack
from pathlib import Path
from time import monotonic, sleep
from urllib.request import urlopen

from benchmarks import isolation, machine, two_ways
from benchmarks.commands import Command
from benchmarks.errors import VoidRun, exit_with
from benchmarks.load import wrk
from benchmarks.models import ensure_built
from benchmarks.paths import SCRATCH
from benchmarks.process import Server, running
from benchmarks.wire import HOST, HTTP_PORT, JSON_HEADERS, HttpCall
from benchmarks.workloads import HEAVY, MINILM, SMALL, Workload

_TARGET = 0.95  # For a real model.
_WORKLOADS = {each.name: each for each in (MINILM, HEAVY, SMALL)}
_OFF, _ON = "Off", "Every request"
_PATH = "/v1/models/m:predict"
_WRITE_SECONDS = 30
# One body over and over would compress far more quickly than real traffic does.
_BODIES = 256


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-capture", description=__doc__)
    parser.add_argument("--model", choices=_WORKLOADS, default=MINILM.name, help="default: minilm")
    options = two_ways.parse(parser)
    workload = _WORKLOADS[options.model]
    isolation.enter(lambda: ensure_built(workload))
    rates = _measure(options.modelet, workload, options.rounds, options.seconds)
    return two_ways.report(rates, ["Capture", f"Requests/s of {workload.name}"], target=_TARGET)


def _measure(
    modelet: Path, workload: Workload, rounds: int, seconds: float
) -> dict[str, list[float]]:
    """Two servers share one core, which also compresses."""
    import onnxruntime  # Only once its telemetry is off.

    x, body, cores = workload.input(_BODIES), SCRATCH / "bodies.jsonl", machine.Cores.choose()
    (y,) = onnxruntime.InferenceSession(workload.path).run(None, {"x": x[:1]})
    bodies = [json.dumps({"instances": [row]}) for row in x.tolist()]
    body.write_text("\n".join(bodies))
    ports = {_OFF: HTTP_PORT, _ON: HTTP_PORT + 10}
    calls = {
        way: HttpCall(_PATH, JSON_HEADERS, bodies[0].encode(), y, port=port)
        for way, port in ports.items()
    }

    servers: dict[str, Server] = {}

    def sample(way: str) -> float:
        url, callers = f"http://{HOST}:{ports[way]}{_PATH}", workload.connections
        with servers[way].resumed():
            report = wrk(url, JSON_HEADERS, body, connections=callers, seconds=seconds, timed=True)
            calls[way].check()
        return report.rate(callers)

    with machine.pinned(cores.load), ExitStack() as stack:
        for way, port in ports.items():
            flags = ["--name", "m", "--port", str(port), "--grpc-port", str(port + 1)]
            flags += ["--capture", str(SCRATCH / "capture")] * (way == _ON)
            command = Command([modelet, "serve", workload.path, *flags])
            started = running(command, cores=[cores.server], log=SCRATCH / f"{port}.log")
            servers[way] = stack.enter_context(started)
            servers[way].await_answer(calls[way])
        rates = two_ways.measure(sample, [_ON, _OFF], rounds=rounds)
        with servers[_ON].resumed():
            _require_all_written(ports[_ON])
    return rates


def _require_all_written(port: int) -> None:
    """A capture that dropped requests would seem cheap."""
    deadline = monotonic() + _WRITE_SECONDS
    while monotonic() < deadline:
        with urlopen(f"http://{HOST}:{port}/metrics") as reply:
            lines = reply.read().decode().splitlines()
        answered, written = (
            sum(float(each.split()[-1]) for each in lines if each.startswith(name) and mark in each)
            for name, mark in (
                ("modelet_requests_total", '"predict"'),
                ("modelet_capture_requests_total", '"written"'),
            )
        )
        if written == answered > 0:
            return
        sleep(1)
    raise VoidRun(f"Only {written:.0f} of {answered:.0f} requests were captured.")


if __name__ == "__main__":
    exit_with(main)
