"""Notices the assets that are not all there, as far as that shows. An export has no checksums."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import sleep, time

from modelet.backends.savedmodel.export import COPY_AGAIN, Step
from modelet.backends.savedmodel.program import Port, Program
from modelet.errors import ModelLoadFailed, listed

# How long an asset must have been left alone to count as copied.
_QUIET_SECONDS = 1.0


@contextmanager
def at_rest(paths: Collection[Path]) -> Iterator[None]:
    """Fails if one is written to while it is read, or before it has been left alone."""

    def stamps() -> dict[Path, tuple[int, float]]:
        return {path: ((stat := path.stat()).st_size, stat.st_mtime) for path in paths}

    before, started = stamps(), time()
    yield
    newest = min(started, max((at for _, at in before.values()), default=0))
    sleep(max(0, newest + _QUIET_SECONDS - time()))
    if changed := [path.name for path, now in stamps().items() if now != before[path]]:
        raise ModelLoadFailed(
            f"The asset {listed(changed)} is still being written. Copy the model under another "
            "name, and then rename it."
        )


def refuse_unwritten(program: Program, step: Step) -> None:
    """A download may reserve a file's length first. TensorFlow would take the zeros for a word."""
    trace = program.trace(step.paths, [step.target])
    nodes = [(node, list(map(trace.source, node.inputs))) for node in trace.nodes.values()]
    # TensorFlow 2 hands the path on through a variable.
    assigned = {ports[0]: ports[1] for node, ports in nodes if node.op == "AssignVariableOp"}
    reads = {
        Port(node.name, 0): assigned.get(ports[0])
        for node, ports in nodes
        if node.op == "ReadVariableOp"
    }
    read_as_lines = {
        reads.get(ports[1], ports[1])
        for node, ports in nodes
        if node.op.startswith("InitializeTableFromTextFile")
    }
    for tensor, path in step.paths.items():
        if trace.source(Port.of(tensor)) in read_as_lines and _is_blank_at_the_end(path):
            raise ModelLoadFailed(
                f"The vocabulary {path.name!r} is empty, or ends in zero bytes. {COPY_AGAIN}"
            )


def _is_blank_at_the_end(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2))
        return file.read() in (b"", b"\0\0")
