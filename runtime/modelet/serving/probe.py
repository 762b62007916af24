"""Runs a model on made-up inputs: to warm it up, and to see whether merging changes answers.

The backend's walk of the graph is the proof that rows stay apart, and this is a second opinion.
As the inputs are made up, a failure here may turn merging off, but never fails the load.
"""

import math
import threading
from time import perf_counter

import numpy as np

from modelet.backends.base import STRING, Tensor, TensorSpec
from modelet.errors import RequestError
from modelet.serving.batching import Batcher, RowsLost

# For variable dimensions other than the rows: a short text, then pictures.
_FREE_SIZES = (8, 64, 224)
_ROWS = (1, 2)
_MAX_ELEMENTS = 2**22
# Kernels sum in another order for another batch size, and half precision shows that early.
_TOLERANCE = 1e-2
_DEADLINE_SECONDS = 30


class Unending(Exception):
    """The model was aborted, and must be loaded again. A loop may never end on made-up inputs."""


def warm_up(batcher: Batcher, devices: int, *, vouched: bool = False) -> None:
    """Sets `why_not_merged` if rows do not come out the same alone and together.

    If the user has `vouched` for merging, only rows that cannot be told apart turn it off.
    """
    if batcher.runner.has_state:
        return
    aborted = threading.Event()

    def abort() -> None:
        aborted.set()
        batcher.runner.abort()

    deadline = threading.Timer(_DEADLINE_SECONDS * devices, abort)
    deadline.start()
    try:
        doubt = _probe(batcher, devices)
    finally:
        deadline.cancel()
        deadline.join()
    if aborted.is_set():
        raise Unending
    if doubt and not batcher.why_not_merged:
        if vouched:
            batcher.objection = batcher.objection or doubt
        else:
            batcher.why_not_merged = doubt


def _probe(batcher: Batcher, devices: int) -> str | None:
    """Any doubt about the values of merged rows."""
    failure = "the inputs would be too large"
    for size in _FREE_SIZES:
        requests = _made_up_requests(batcher, size)
        if not requests:
            break
        try:
            doubts = [_compare(batcher, requests, worker) for worker in range(devices)]
        except RequestError as error:
            failure = str(error).rstrip(".")
        else:
            return next(filter(None, doubts), None)
    return f"Merging could not be tried on made-up inputs: {failure}"


def _compare(batcher: Batcher, requests: list[list[Tensor]], worker: int) -> str | None:
    if batcher.why_not_merged:
        batcher.runner.run(requests[0], worker)
        return None
    alone = [batcher.runner.run(tensors, worker) for tensors in requests]
    started = perf_counter()
    try:
        together = batcher.run_merged(requests, _ROWS, worker)
    except RowsLost as error:
        batcher.why_not_merged = str(error)
        return None
    values = sum(tensor.size for tensors in requests for tensor in tensors)
    batcher.seconds_per_value = (perf_counter() - started) / max(1, values)
    doubt = None
    for index, spec in enumerate(batcher.runner.outputs):
        pairs = [(a[index], b[index]) for a, b in zip(alone, together, strict=True)]
        if any(a.shape != b.shape for a, b in pairs):
            batcher.why_not_merged = f"The shape of the output {spec.name!r} changes with the rows"
        elif not all(_agree(a, b) for a, b in pairs):
            doubt = f"The output {spec.name!r} changes with a row's neighbours"
    return doubt


def _agree(alone: Tensor, together: Tensor) -> bool:
    if alone.dtype.kind != "f":
        return np.array_equal(alone, together)
    scale = float(np.abs(alone[np.isfinite(alone)]).max(initial=0))
    return np.allclose(alone, together, rtol=0, atol=_TOLERANCE * scale + 1e-6, equal_nan=True)


def _made_up_requests(batcher: Batcher, size: int) -> list[list[Tensor]]:
    """One row of small values, and two of larger ones. Inputs without rows are shared."""
    specs = batcher.runner.inputs
    if any(math.prod(_shape(spec, _ROWS[1], size)) > _MAX_ELEMENTS for spec in specs):
        return []
    random = np.random.default_rng(0)
    first = [_made_up(spec, _shape(spec, _ROWS[0], size), 1, random) for spec in specs]
    second = [
        _made_up(spec, _shape(spec, _ROWS[1], size), 10, random) if spec.has_rows else shared
        for spec, shared in zip(specs, first, strict=True)
    ]
    return [first, second]


def _shape(spec: TensorSpec, rows: int, size: int) -> list[int]:
    declared = (None, None) if spec.shape is None else spec.shape
    shape = [size if length is None else length for length in declared]
    return [rows, *shape[1:]] if spec.has_rows else shape


def _made_up(spec: TensorSpec, shape: list[int], scale: int, random: np.random.Generator) -> Tensor:
    if spec.dtype.kind == "f":
        return np.asarray(random.uniform(0.1, 1, shape) * scale, spec.dtype)
    # Zero and one suit masks, token ids and indices alike.
    bits = np.asarray(random.integers(0, 2, shape))
    return bits.astype(bytes).astype(STRING) if spec.dtype == STRING else bits.astype(spec.dtype)
