"""Takes the samples. All servers stay up, and take turns on one core in a new order each round."""

import random
import shutil
from collections import defaultdict
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.errors import VoidRun
from benchmarks.machine import Cores, pinned
from benchmarks.paths import SCRATCH
from benchmarks.texts import servers
from benchmarks.texts.servers import INFINITY, LIBRARY, MODELET, Pass
from benchmarks.texts.workloads import RERANKING, Workload
from benchmarks.wire import HTTP_PORT

# Texts a second in each round, by server and setting.
Rates = dict[tuple[str, str], list[float]]

DEFAULTS = "defaults"
# Both batch 32 texts by default. On one core, smaller batches have less padding and are quicker.
_INFINITY = {
    DEFAULTS: ("torch", 32),
    "PyTorch, batch 4": ("torch", 4),
    "ONNX, batch 1": ("optimum", 1),
    "ONNX, batch 4": ("optimum", 4),
}
_LIBRARY = {DEFAULTS: 32, "batch 8": 8, "batch 4": 4, "batch 2": 2}
_TOLERANCE = 1e-4


def measure(workload: Workload, *, modelet: Path, rounds: int) -> Rates:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
    cores, rates = Cores.choose(), defaultdict(list)
    with pinned(cores.load), ExitStack() as stack:
        passes = _start_all(stack, workload, modelet, cores.server)
        _, expected = passes[LIBRARY, DEFAULTS]()
        for number in range(1, rounds + 1):
            for server, setting in random.sample(list(passes), len(passes)):
                seconds, answers = passes[server, setting]()
                is_right = answers.shape == expected.shape and np.allclose(
                    answers, expected, rtol=0, atol=_TOLERANCE
                )
                if not is_right:
                    raise VoidRun(f"{server} ({setting}) does not answer as {LIBRARY} does.")
                rates[server, setting].append(rate := len(answers) / seconds)
                print(f"{number}/{rounds}  {workload.name} {server}, {setting}: {rate:.1f}")
    return {key: rates[key] for key in passes}


def _start_all(
    stack: ExitStack, workload: Workload, modelet: Path, core: int
) -> dict[tuple[str, str], Pass]:
    ports = count(HTTP_PORT, 2)
    port = next(ports)
    commands = {(MODELET, DEFAULTS): (port, servers.modelet_command(modelet, workload, port))}
    for (setting, (engine, batch)), port in zip(_INFINITY.items(), ports, strict=False):
        if engine == "optimum" and workload is RERANKING:
            continue  # It leaves out the token types, and so gives other scores.
        command = servers.infinity_command(workload, port, engine=engine, batch=batch)
        commands[INFINITY, setting] = port, command
    passes = {
        key: stack.enter_context(servers.serving(command, workload, port=port, core=core))
        for key, (port, command) in commands.items()
    }
    with_batch = stack.enter_context(servers.library(workload, core=core))
    return passes | {(LIBRARY, setting): with_batch(size) for setting, size in _LIBRARY.items()}
