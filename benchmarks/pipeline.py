"""A pipeline of three steps, against a client that calls the same three models in turn."""

import json
from argparse import ArgumentParser
from pathlib import Path

from benchmarks import isolation, machine, two_ways
from benchmarks.commands import Command
from benchmarks.errors import exit_with
from benchmarks.load import wrk
from benchmarks.models import ensure_built
from benchmarks.paths import SCRATCH
from benchmarks.process import running
from benchmarks.wire import GRPC_PORT, HOST, HTTP_PORT, JSON_HEADERS, HttpCall
from benchmarks.workloads import SMALL, STEPS

_TARGET = 2
_PIPELINE, _IN_TURN = "One call of the pipeline", "Three calls in turn"
# Calls in turn need an id, so the pipeline's pay for one too.
_HEADERS = JSON_HEADERS | {"x-request-id": "1"}
_MODELS = {_PIPELINE: ["pipeline"], _IN_TURN: [step.name for step in STEPS]}


def main() -> int:
    options = two_ways.parse(ArgumentParser(prog="make bench-pipeline", description=__doc__))
    isolation.enter(lambda: ensure_built(*STEPS))
    rates = _measure(options.modelet, options.rounds, options.seconds)
    return two_ways.report(rates, ["Client", "Answers/s"], target=_TARGET)


def _measure(modelet: Path, rounds: int, seconds: float) -> dict[str, list[float]]:
    """Final answers a second. Both ways use one server."""
    service, body = SCRATCH / "service.yaml", SCRATCH / "body.json"
    service.write_text(json.dumps(_service()))
    calls, cores = _calls(), machine.Cores.choose()
    body.write_bytes(calls[0].body)
    ports = ["--port", str(HTTP_PORT), "--grpc-port", str(GRPC_PORT)]
    command = Command([modelet, "serve", service, *ports])

    def sample(way: str) -> float:
        first, *rest = map(_path, _MODELS[way])
        url, callers = f"http://{HOST}:{HTTP_PORT}{first}", SMALL.connections
        report = wrk(
            url, _HEADERS, body, connections=callers, seconds=seconds, timed=False, then=rest
        )
        for call in calls:
            call.check()
        return report.rate(callers) / len(_MODELS[way])

    with (
        machine.pinned(cores.load),
        running(command, cores=[cores.server], log=SCRATCH / "server.log") as server,
    ):
        server.await_answer(calls[0])
        return two_ways.measure(sample, list(_MODELS), rounds=rounds)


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
