"""Runs a model on made-up inputs: to warm it up, to see that it answers, and to see its rows.

The backend's walk of the graph is the proof that rows stay apart, and this is a second opinion.
A model may refuse what is made up, or crash on it, which at most turns merging off. Only a failure
that other inputs would not avoid fails the load.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import perf_counter

import numpy as np

from modelet.errors import InferenceFailed, ModelLoadFailed, RequestError, WorkerLost, listed
from modelet.model import AnyValuesRefused, FailedOnInputs, Hardware, RowsLost, Runner
from modelet.serving.row_axes import agree, seen_axes, with_other_rows
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.row_by_row import RowByRow
from modelet.spec.inference import Inference
from modelet.tensors import STRING, Tensor, TensorSpec
from modelet.workers.model import WorkerModel

# For variable dimensions other than the rows: a short text, then pictures.
_FREE_SIZES = (8, 64, 224)
_ROWS = (1, 2)
_MAX_ELEMENTS = 2**22
_MAX_ELEMENTS_OF_ONE_ROW = 2**24
# Kernels sum in another order for another batch size, and half precision shows that early.
_TOLERANCE = 1e-2
_DEADLINE_SECONDS = 30
# A guess that is slow enough for large items, such as pictures, to be worth merging.
_PYTHON_ITEM_SECONDS = 0.002


async def warm_up_model(
    model: WorkerModel,
    batchers: Sequence[Batcher],
    settings: Inference,
    hardware: Hardware,
    *,
    may_run: bool,
    examples: Mapping[str, Tensor],
) -> None:
    """Decides for each batcher whether it merges. Raises ModelLoadFailed."""
    model.limit_time(_DEADLINE_SECONDS)
    with_state = [each for each in batchers if each.runner.has_state]
    if may_run and with_state and model.can_reset:  # First, as the reset undoes any warming up.
        for batcher in with_state:
            if not await warm_up(batcher, 1):
                break
        await asyncio.to_thread(model.reset)
    copies = max(hardware.devices, len(model.remotes))
    forced = settings.merging == "Always"
    unproven = "did not finish on made-up inputs" if may_run else "is loaded only to describe it"
    for batcher in batchers:
        if settings.merging == "Never":
            batcher.why_not_merged = settings.why_not_merged
        elif forced and _has_rows_to_merge(batcher.runner):
            batcher.merge_warning, batcher.why_not_merged = batcher.why_not_merged, None
        if may_run and not batcher.runner.has_state:
            may_run = await warm_up(batcher, copies, merging_forced=forced, examples=examples)
        if not may_run and not forced:
            batcher.why_not_merged = f"The model {unproven}"
    for remote in model.remotes:
        await remote.ready()  # Made-up inputs may have cost it its process.


def merge_on_trust(batchers: Sequence[Batcher], settings: Inference) -> None:
    """For a Python model, whose items cannot be made up, and whose calls may have effects."""
    for batcher in batchers:
        batcher.learn((0,))
        batcher.seconds_per_value = _PYTHON_ITEM_SECONDS
        if settings.merging == "Always":
            batcher.why_not_merged = None


def _has_rows_to_merge(runner: Runner) -> bool:
    return (
        not runner.has_state
        and not runner.value_sized
        and runner.row_dependence != RowByRow.row_dependence
        and any(spec.has_rows for spec in runner.inputs)
        and all(spec.has_rows for spec in runner.outputs)
    )


async def warm_up(
    batcher: Batcher,
    devices: int,
    *,
    merging_forced: bool = False,
    examples: Mapping[str, Tensor] | None = None,
) -> bool:
    """Sets `why_not_merged` if rows do not come out the same alone and together.

    With `merging_forced`, only rows that cannot be told apart turn it off. False if the model did
    not finish, as a loop may never end on made-up inputs.
    Raises ModelLoadFailed. A model that has state must be reset afterwards.
    """
    try:
        async with asyncio.timeout(_DEADLINE_SECONDS * devices):
            warning = await _probe(batcher, devices, examples or {})
    except TimeoutError:
        return False
    if warning and not batcher.why_not_merged:
        if merging_forced:
            batcher.merge_warning = batcher.merge_warning or warning
        else:
            batcher.why_not_merged = warning
    return True


async def _probe(batcher: Batcher, devices: int, examples: Mapping[str, Tensor]) -> str | None:
    """Any doubt about the values of merged rows."""
    failure = "the inputs would be too large"
    for size in _FREE_SIZES:
        requests = _made_up_requests(batcher, size, examples)
        if not requests:
            break
        try:
            warnings = [await _compare(batcher, requests, worker) for worker in range(devices)]
        except WorkerLost as loss:
            failure = f"the worker process {loss}"
        except RequestError as error:
            failure = str(error).rstrip(".")
        else:
            return next(filter(None, warnings), None)
    if fault := await _own_fault(batcher.runner):
        raise ModelLoadFailed(
            f"The model cannot compute {listed(spec.name for spec in batcher.runner.outputs)}, "
            f"and the values that it is given are not the cause. {fault} Check that the export "
            "runs in its own library, on this kind of device and with the shapes that it "
            "declares, and export it again."
        )
    return f"Merging could not be tried on made-up inputs: {failure}"


async def _own_fault(runner: Runner) -> str | None:
    """None if the model answers at any size, or if the inputs may be why it does not."""
    random, fault = np.random.default_rng(0), None
    for shapes in dict.fromkeys(
        tuple(_shape(spec, 1, size) for spec in runner.inputs) for size in _FREE_SIZES
    ):
        if any(math.prod(shape) > _MAX_ELEMENTS_OF_ONE_ROW for shape in shapes):
            break
        pairs = zip(runner.inputs, shapes, strict=True)
        try:
            await runner.run([_made_up(spec, shape, 1, random) for spec, shape in pairs], 0)
        except RequestError as error:
            is_own = isinstance(error, AnyValuesRefused | InferenceFailed)
            if is_own and not isinstance(error, FailedOnInputs):
                fault = fault or str(error)
        else:
            return None
    return fault


async def _find_rows(
    batcher: Batcher, two_rows: list[Tensor], of_one: list[Tensor], worker: int
) -> None:
    runner = batcher.runner
    of_two = await runner.run(two_rows, worker)
    axes = seen_axes(of_one, 1, of_two, 2)
    if None in axes or runner.value_sized:  # The third row repeats one, which Unique would drop.
        three_rows, count = with_other_rows(runner, two_rows, 2)
        axes = seen_axes(of_two, 2, await runner.run(three_rows, worker), count)
    # An output that showed no rows may have them at the sizes that the model was made for.
    is_sized = all(spec.shape is not None and None not in spec.shape[1:] for spec in runner.inputs)
    if is_sized or all(
        axis is not None or at in runner.value_sized for at, axis in enumerate(axes)
    ):
        batcher.learn(axes)


async def _compare(batcher: Batcher, requests: list[list[Tensor]], worker: int) -> str | None:
    runner = batcher.runner
    first = await runner.run(requests[0], worker)
    is_known = batcher.rows_come_first or batcher.row_axes
    if not is_known and any(spec.has_rows for spec in runner.inputs):
        with suppress(RequestError):
            await _find_rows(batcher, requests[1], first, worker)
    if batcher.why_not_merged:
        return None
    alone = [first, await runner.run(requests[1], worker)]
    started = perf_counter()
    try:
        together = await batcher.run_merged(requests, _ROWS, worker)
    except RowsLost as error:
        batcher.why_not_merged = str(error)
        return None
    values = sum(tensor.size for tensors in requests for tensor in tensors)
    batcher.seconds_per_value = (perf_counter() - started) / max(1, values)
    warning = None
    for index, spec in enumerate(batcher.runner.outputs):
        pairs = [(a[index], b[index]) for a, b in zip(alone, together, strict=True)]
        if any(a.shape != b.shape for a, b in pairs):
            batcher.why_not_merged = f"The shape of the output {spec.name!r} changes with the rows"
        elif not all(agree(a, b, _TOLERANCE) for a, b in pairs):
            warning = f"The output {spec.name!r} changes with a row's neighbours"
    return warning


def _made_up_requests(
    batcher: Batcher, size: int, examples: Mapping[str, Tensor]
) -> list[list[Tensor]]:
    """One row of small values, and two of larger ones. Inputs without rows are shared."""
    specs = batcher.runner.inputs
    given = [examples[spec.name] for spec in specs if spec.name in examples]
    shapes = (each.shape for each in given)
    if 0 < len(given) == len(specs) and all(map(TensorSpec.declares, specs, shapes)):
        return [[each[:1] for each in given], [each[1:] for each in given]]
    if any(math.prod(_shape(spec, _ROWS[1], size)) > _MAX_ELEMENTS for spec in specs):
        return []
    random = np.random.default_rng(0)
    first = [_made_up(spec, _shape(spec, _ROWS[0], size), 1, random) for spec in specs]
    second = [
        _made_up(spec, _shape(spec, _ROWS[1], size), 10, random) if spec.has_rows else shared
        for spec, shared in zip(specs, first, strict=True)
    ]
    return [first, second]


def _shape(spec: TensorSpec, rows: int, size: int) -> tuple[int, ...]:
    declared = (None, None) if spec.shape is None else spec.shape
    shape = tuple(size if length is None else length for length in declared)
    return (rows, *shape[1:]) if spec.has_rows else shape


def _made_up(
    spec: TensorSpec, shape: tuple[int, ...], scale: int, random: np.random.Generator
) -> Tensor:
    if spec.dtype.kind == "f":
        return np.asarray(random.uniform(0.1, 1, shape) * scale, spec.dtype)
    # Zero and one suit masks, token ids and indices alike.
    bits = np.asarray(random.integers(0, 2, shape))
    return bits.astype(bytes).astype(STRING) if spec.dtype == STRING else bits.astype(spec.dtype)
