"""How each server, and the library, is started and given the texts."""

import base64
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.commands import Command
from benchmarks.environments import peer_python
from benchmarks.errors import VoidRun
from benchmarks.machine import cores_of, cpu_seconds
from benchmarks.paths import ROOT, SCRATCH
from benchmarks.process import running
from benchmarks.texts.workloads import CALLERS, RERANKING, TEXTS_PER_REQUEST, Workload
from benchmarks.wire import HOST, JSON_HEADERS, post
from benchmarks.workloads import Tensor

MODELET, INFINITY, LIBRARY = "Modelet", "Infinity", "Sentence Transformers"
_PEER_VARIABLES = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}


class Outcome(NamedTuple):
    seconds: float
    cpu_seconds: float
    answers: Tensor


# Sends all the texts once.
Pass = Callable[[], Outcome]


@dataclass(frozen=True)
class Client:
    workload: Workload
    port: int

    def check(self) -> int:
        return len(self._post(self.workload.requests[0]))

    def send_all(self) -> tuple[float, Tensor]:
        with ThreadPoolExecutor(CALLERS) as callers:
            began = time.perf_counter()
            replies = list(callers.map(self._post, self.workload.requests))
            seconds = time.perf_counter() - began
        return seconds, np.array([each for reply in replies for each in self._answers(reply)])

    def _post(self, request: dict[str, Any]) -> bytes:
        path = "/v1/rerank" if self.workload is RERANKING else "/v1/embeddings"
        return post(self.port, path, json.dumps(request | {"model": "m"}).encode(), JSON_HEADERS)

    def _answers(self, reply: bytes) -> list[Any]:
        document = json.loads(reply)
        entries = sorted(document.get("data") or document["results"], key=lambda e: e["index"])
        if self.workload is RERANKING:
            return [each["relevance_score"] for each in entries]
        return [np.frombuffer(base64.b64decode(each["embedding"]), "<f4") for each in entries]


def modelet_command(
    modelet: Path, workload: Workload, port: int, *, standard_kernels: bool
) -> Command:
    ports = [f"--port={port}", f"--grpc-port={port + 1}"]
    arguments: list[str | Path] = [modelet, "serve", workload.folder, "--name=m", *ports]
    variables = {
        "MODELET_CACHE_DIR": str(SCRATCH / "cache"),
        "MODELET_STANDARD_KERNELS": str(standard_kernels).lower(),
    }
    return Command(arguments, variables)


def infinity_command(workload: Workload, port: int, *, engine: str, batch: int) -> Command:
    flags = [
        *(f"--host={HOST}", f"--port={port}", "--url-prefix=/v1", "--served-model-name=m"),
        *(f"--engine={engine}", f"--batch-size={batch}", "--device=cpu", "--dtype=float32"),
        *("--pooling-method=mean", "--no-model-warmup", "--log-level=warning"),
    ]
    variables = {"INFINITY_HOME": str(SCRATCH / "infinity"), "HF_HOME": str(SCRATCH / "hub")}
    # Its ONNX engine finds a local model only in the current folder.
    folder = workload.exported if engine == "optimum" else workload.folder
    program: list[str | Path] = [
        peer_python("infinity"),
        "-m",
        "benchmarks.peers.infinity_one_thread",
    ]
    arguments = ["env", "-C", folder, *program, "v2", "--model-id=.", *flags]
    return Command(arguments, _PEER_VARIABLES | variables | {"PYTHONPATH": str(ROOT)})


@contextmanager
def serving(command: Command, workload: Workload, *, port: int, core: int) -> Iterator[Pass]:
    client, log = Client(workload, port), SCRATCH / f"{port}.log"
    with running(command, cores=[core], log=log) as server:
        try:
            server.await_answer(client)
        except VoidRun as error:
            raise VoidRun(f"A server did not start: {error} See {log}.") from error
        if cores_of(server.process.pid) != {core}:
            raise VoidRun(f"The server that logs to {log} has a thread on another core.")
        server.pause()

        def run() -> Outcome:
            before = cpu_seconds(server.process.pid)
            with server.resumed():
                seconds, answers = client.send_all()
            return Outcome(seconds, cpu_seconds(server.process.pid) - before, answers)

        yield run


@contextmanager
def library(workload: Workload, *, core: int) -> Iterator[Callable[[int], Pass]]:
    """Gives a pass for each batch size. A call has as many texts as a server has waiting."""
    items = [
        (request["query"], text) if workload is RERANKING else text
        for request in workload.requests
        for text in request.get("documents") or request["input"]
    ]
    size = CALLERS * TEXTS_PER_REQUEST
    calls = [items[start : start + size] for start in range(0, len(items), size)]
    command: list[str | Path] = [
        *("env", *map("=".join, _PEER_VARIABLES.items()), "taskset", "--cpu-list", str(core)),
        *(peer_python("sentence-transformers"), "-m"),
        *("benchmarks.peers.sentence_transformers_process", workload.folder, workload.name),
    ]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True) as process:

        def run(batch: int) -> Outcome:
            assert process.stdout
            print(json.dumps({"batch": batch, "calls": calls}), file=process.stdin, flush=True)
            if not (line := process.stdout.readline()):
                raise VoidRun(f"{LIBRARY} exited with status {process.wait()}.")
            result = json.loads(line)
            return Outcome(result["seconds"], result["cpu_seconds"], np.array(result["answers"]))

        yield lambda batch: partial(run, batch)
