"""Takes the samples. All servers stay up, and take turns on one core in a new order each round."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.errors import VoidRun
from benchmarks.machine import Cores, pinned
from benchmarks.paired import turns
from benchmarks.paths import SCRATCH
from benchmarks.texts import servers
from benchmarks.texts.servers import INFINITY, LIBRARY, MODELET, Pass
from benchmarks.texts.workloads import RERANKING, Workload
from benchmarks.wire import HTTP_PORT


class Sample(NamedTuple):
    rate: float
    cpu_ms: float
    """For each text."""


# A server and its setting.
Entrant = tuple[str, str]
# One for each round that it took part in, from the first.
Samples = dict[Entrant, list[Sample]]

DEFAULTS = "defaults"
# Both batch 32 texts by default. On one core, smaller batches have less padding and are quicker.
_INFINITY = {
    DEFAULTS: ("torch", 32),
    "PyTorch, batch 4": ("torch", 4),
    "ONNX, batch 1": ("optimum", 1),
    "ONNX, batch 2": ("optimum", 2),
    "ONNX, batch 4": ("optimum", 4),
}
_LIBRARY = {DEFAULTS: 32, "batch 8": 8, "batch 4": 4, "batch 2": 2}
_TOLERANCE = 1e-4
# The peers' defaults are far behind, and would take most of the time.
_ROUNDS_OF_DEFAULTS = 2
# One pass cannot tell settings apart that are as close as this, so all of those go on.
_NEARLY_BEST = 1.1


def measure(workload: Workload, *, modelet: Path, rounds: int) -> Samples:
    shutil.rmtree(SCRATCH, ignore_errors=True)
    SCRATCH.mkdir(parents=True)
    cores = Cores.choose()
    print(workload.title, flush=True)
    with pinned(cores.load), ExitStack() as stack:
        return compare(_start_all(stack, workload, modelet, cores.server), rounds=rounds)


def compare(passes: Mapping[Entrant, Pass], *, rounds: int) -> Samples:
    """Of each one's defaults, and of the tuned settings that do best in each peer's trial."""
    expected = passes[LIBRARY, "batch 4"]().answers

    def take(entrant: Entrant) -> Sample:
        seconds, cpu_seconds, answers = passes[entrant]()
        is_right = answers.shape == expected.shape and np.allclose(
            answers, expected, rtol=0, atol=_TOLERANCE
        )
        if not is_right:
            raise VoidRun(f"{', '.join(entrant)} does not answer as {LIBRARY} does.")
        return Sample(len(answers) / seconds, 1000 * cpu_seconds / len(answers))

    samples: Samples = {}
    for server in dict.fromkeys(server for server, _ in passes):
        samples[server, DEFAULTS] = []
        # By CPU time, so that other work on the core cannot hand us a weaker rival.
        trial = {key: take(key).cpu_ms for key in passes if key[0] == server and key not in samples}
        samples |= {key: [] for key in trial if trial[key] <= _NEARLY_BEST * min(trial.values())}
    for entrant in turns(samples, rounds=rounds):
        server, setting = entrant
        if server == MODELET or setting != DEFAULTS or len(samples[entrant]) < _ROUNDS_OF_DEFAULTS:
            samples[entrant].append(take(entrant))
    return samples


def _start_all(
    stack: ExitStack, workload: Workload, modelet: Path, core: int
) -> dict[Entrant, Pass]:
    ports = count(HTTP_PORT, 2)
    commands = {}
    for setting, port in zip((DEFAULTS, "onnxruntime's kernels"), ports, strict=False):
        is_standard = setting != DEFAULTS
        command = servers.modelet_command(modelet, workload, port, standard_kernels=is_standard)
        commands[MODELET, setting] = port, command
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
