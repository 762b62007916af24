"""A model's throughput while every request is captured, against its throughput with no capture."""

import argparse
import json
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from time import monotonic, sleep
from urllib.request import urlopen

from benchmarks import isolation, machine
from benchmarks.commands import Command
from benchmarks.errors import VoidRun, exit_with
from benchmarks.load import wrk
from benchmarks.models import ensure_built
from benchmarks.paired import estimate, ratio, turns
from benchmarks.paths import ROOT, SCRATCH
from benchmarks.process import Server, running
from benchmarks.table import markdown
from benchmarks.wire import HOST, HTTP_PORT, JSON_HEADERS, HttpCall
from benchmarks.workloads import HEAVY, MINILM, SMALL, Workload

_TARGET = 0.95
_WORKLOADS = {each.name: each for each in (MINILM, HEAVY, SMALL)}
_OFF, _ON = "Off", "Every request"
_PATH = "/v1/models/m:predict"
_WRITE_SECONDS = 30
# One body over and over would compress far more quickly than real traffic does.
_BODIES = 256


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-capture", description=__doc__)
    parser.add_argument("--model", choices=_WORKLOADS, default=MINILM.name, help="default: minilm")
    parser.add_argument("--rounds", type=int, default=30, help="default: 30")
    parser.add_argument("--seconds", type=float, default=1, help="of each sample; default: 1")
    parser.add_argument("--modelet", type=Path, default=ROOT / ".venv/bin/modelet")
    options = parser.parse_args()
    workload = _WORKLOADS[options.model]
    isolation.enter(lambda: ensure_built(workload))
    rates = _measure(options.modelet.absolute(), workload, max(1, options.rounds), options.seconds)
    kept = ratio(rates[_ON], rates[_OFF])
    lines = [[way, str(estimate(own))] for way, own in rates.items()]
    head = ["Capture", f"Requests/s of {workload.name}"]
    print(markdown([head, *lines, ["The ratio", kept.times()]]))
    print(f"\n{machine.describe()}.")
    if kept.median <= _TARGET:
        print(f"\nThe target is over {_TARGET}x for a real model.", file=sys.stderr)
    return int(kept.median <= _TARGET)


def _measure(
    modelet: Path, workload: Workload, rounds: int, seconds: float
) -> dict[str, list[float]]:
    """Two servers share one core, which also compresses. They take turns, in a new order."""
    import onnxruntime  # Only once its telemetry is off.

    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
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

    def sample(way: str, seconds: float) -> float:
        url, callers = f"http://{HOST}:{ports[way]}{_PATH}", workload.connections
        with servers[way].resumed():
            report = wrk(url, JSON_HEADERS, body, connections=callers, seconds=seconds, timed=True)
            calls[way].check()
        return report.rate(callers)

    rates: dict[str, list[float]] = {way: [] for way in ports}
    with machine.pinned(cores.load), ExitStack() as stack:
        for way, port in ports.items():
            flags = ["--name", "m", "--port", str(port), "--grpc-port", str(port + 1)]
            flags += ["--capture", str(SCRATCH / "capture")] * (way == _ON)
            command = Command([modelet, "serve", workload.path, *flags])
            started = running(command, cores=[cores.server], log=SCRATCH / f"{port}.log")
            servers[way] = stack.enter_context(started)
            servers[way].await_answer(calls[way])
            sample(way, seconds=1)  # To warm up.
        for way in turns(rates, rounds=rounds):
            rates[way].append(sample(way, seconds))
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
