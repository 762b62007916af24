"""A pipeline of three steps, against a client that calls the same three models in turn."""

import argparse
import json
import shutil
import sys
from pathlib import Path

from benchmarks import isolation, machine
from benchmarks.commands import Command
from benchmarks.errors import exit_with
from benchmarks.load import wrk
from benchmarks.models import ensure_built
from benchmarks.paired import estimate, ratio, turns
from benchmarks.paths import ROOT, SCRATCH
from benchmarks.process import running
from benchmarks.table import markdown
from benchmarks.wire import GRPC_PORT, HOST, HTTP_PORT, JSON_HEADERS, HttpCall
from benchmarks.workloads import SMALL, STEPS

_TARGET = 2
_PIPELINE, _IN_TURN = "One call of the pipeline", "Three calls in turn"
# Calls in turn need an id, so the pipeline's pay for one too.
_HEADERS = JSON_HEADERS | {"x-request-id": "1"}
_MODELS = {_PIPELINE: ["pipeline"], _IN_TURN: [step.name for step in STEPS]}


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-pipeline", description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="default: 20")
    parser.add_argument("--seconds", type=float, default=1, help="of each sample; default: 1")
    parser.add_argument("--modelet", type=Path, default=ROOT / ".venv/bin/modelet")
    options = parser.parse_args()
    isolation.enter(_build)
    rates = _measure(options.modelet.absolute(), max(1, options.rounds), options.seconds)
    lead = ratio(rates[_PIPELINE], rates[_IN_TURN])
    lines = [[way, str(estimate(own))] for way, own in rates.items()]
    print(markdown([["Client", "Answers/s"], *lines, ["The pipeline's lead", lead.times()]]))
    print(f"\n{machine.describe()}.")
    if lead.median < _TARGET:
        print(f"\nThe target is {_TARGET}x.", file=sys.stderr)
    return int(lead.median < _TARGET)


def _build() -> None:
    for step in STEPS:
        ensure_built(step)


def _measure(modelet: Path, rounds: int, seconds: float) -> dict[str, list[float]]:
    """Final answers a second. Both ways use one server, in a new order each round."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
    service, body = SCRATCH / "service.yaml", SCRATCH / "body.json"
    service.write_text(json.dumps(_service()))
    calls, cores = _calls(), machine.Cores.choose()
    body.write_bytes(calls[0].body)
    ports = ["--port", str(HTTP_PORT), "--grpc-port", str(GRPC_PORT)]
    command = Command([modelet, "serve", service, *ports])

    def sample(way: str, seconds: float) -> float:
        first, *rest = map(_path, _MODELS[way])
        url, callers = f"http://{HOST}:{HTTP_PORT}{first}", SMALL.connections
        report = wrk(
            url, _HEADERS, body, connections=callers, seconds=seconds, timed=False, then=rest
        )
        for call in calls:
            call.check()
        return report.rate(callers) / len(_MODELS[way])

    rates: dict[str, list[float]] = {way: [] for way in _MODELS}
    with (
        machine.pinned(cores.load),
        running(command, cores=[cores.server], log=SCRATCH / "server.log") as server,
    ):
        server.await_answer(calls[0])
        for way in _MODELS:
            sample(way, seconds=1)  # To warm up.
        for way in turns(rates, rounds=rounds):
            rates[way].append(sample(way, seconds))
    return rates


def _service() -> dict[str, object]:
    sources = ["request.x", *(f"{step.name}.y" for step in STEPS)]
    steps = [
        {"name": step.name, "model": step.name, "inputs": [{"name": "x", "from": source}]}
        for step, source in zip(STEPS, sources, strict=False)
    ]
    outputs = [{"name": "y", "from": sources[-1]}]
    return {
        "apiVersion": "serving.modelet.dev/v1",
        "kind": "InferenceService",
        "metadata": {"name": "m"},
        "spec": {
            "models": [{"name": step.name, "uri": step.path.as_uri()} for step in STEPS],
            "pipelines": [{"name": "pipeline", "steps": steps, "outputs": outputs}],
        },
    }


def _calls() -> list[HttpCall]:
    """The pipeline's and then each step's, with the answers that onnxruntime gives in process."""
    import onnxruntime  # Only once its telemetry is off.

    tensors = [STEPS[0].input()]
    for step in STEPS:
        tensors += onnxruntime.InferenceSession(step.path).run(None, {"x": tensors[-1]})
    asked = [("pipeline", tensors[0], tensors[-1])]
    asked += zip(_MODELS[_IN_TURN], tensors, tensors[1:], strict=False)
    return [
        HttpCall(_path(name), JSON_HEADERS, json.dumps({"instances": x.tolist()}).encode(), y)
        for name, x, y in asked
    ]


def _path(model: str) -> str:
    return f"/v1/models/{model}:predict"


if __name__ == "__main__":
    exit_with(main)
