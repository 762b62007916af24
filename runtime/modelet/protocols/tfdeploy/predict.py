"""Answers each instance as if it ran alone, while holding one place in the queue at most."""

import asyncio
import math
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np

from modelet.errors import InvalidRequest, RunTimeout, TooLarge, listed
from modelet.protocols.json.codec import jsonable
from modelet.protocols.shapes import takes_a_row
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.signature import Input, Signature
from modelet.tensors import Tensor, format_shape
from modelet.values import STRICT, describe, is_b64, to_tensor

# Each becomes arrays of its own, which take a hundred times the bytes that it may come in.
MAX_INSTANCES = 100_000
_READ_AT_ONCE = 256

Run = Sequence[Tensor]


async def answer(model: ServedModel, signature: Signature, given: object) -> list[object]:
    # All are read first, so that a bad instance stops the request before it changes any state.
    runs = await _read(signature, given)
    settings = model.scheduler.settings
    deadline = time.monotonic() + settings.timeout_seconds
    predictions: list[object] = []
    for group in _groups(signature.batcher, runs, settings.max_batch_size):
        if together := await _run_together(model, signature, group):
            predictions += _write_predictions(signature, together)
        else:
            for run in group:
                with _blaming(len(predictions)):
                    outputs = await model.predict(signature, run)
                predictions += _write_predictions(signature, [outputs])
        if len(predictions) < len(runs) and time.monotonic() > deadline:
            raise RunTimeout(
                f"Only {len(predictions)} of {len(runs)} instances ran within "
                f"{settings.timeout_seconds:g} s (spec.model.inference.timeoutSeconds). "
                "Send fewer, or raise that."
            )
    return predictions


async def _read(signature: Signature, given: object) -> list[Run]:
    if type(given) is not list:
        raise InvalidRequest(f"'instances' must be a list, but is {describe(given)}.")
    if len(given) > MAX_INSTANCES:
        raise TooLarge(f"There are {len(given)} instances. Send at most {MAX_INSTANCES} at a time.")
    runs: list[Run] = []
    for index, instance in enumerate(given):
        with _blaming(index):
            runs.append(_read_instance(signature, instance))
        if len(runs) % _READ_AT_ONCE == 0:
            await asyncio.sleep(0)  # Lets other callers in.
    return runs


def _groups(batcher: Batcher, runs: Sequence[Run], limit: int) -> Iterator[list[Run]]:
    """Neighbours that the scheduler would merge, had they come from different callers."""
    for key, neighbours in groupby(runs, lambda run: _key_of_one_row(batcher, run)):
        alike, size = list(neighbours), 1 if key is None else limit
        yield from (alike[start : start + size] for start in range(0, len(alike), size))


def _key_of_one_row(batcher: Batcher, run: Run) -> Hashable | None:
    rows, key = batcher.layout(run)
    return key if rows == 1 else None


async def _run_together(
    model: ServedModel, signature: Signature, group: Sequence[Run]
) -> list[Run] | None:
    """None if they have to run one by one."""
    if len(group) == 1:
        return None
    merged = [
        np.concatenate(column) if entry.has_default_row else column[0]
        for entry, column in zip(signature.inputs, zip(*group, strict=True), strict=True)
    ]
    try:
        outputs = await model.predict(signature, merged)
        await model.require_rows(signature, merged, outputs, remedy="")
    except InvalidRequest:
        return None
    if any(output.shape[:1] != (len(group),) for output in outputs):
        return None
    return [[output[row : row + 1] for output in outputs] for row in range(len(group))]


@contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"instances[{index}]: {error}") from error


def _read_instance(signature: Signature, instance: Any) -> list[Tensor]:
    if type(instance) is not dict or (is_b64(instance) and "b64" not in signature.input_names):
        if signature.bare_input is None:
            raise InvalidRequest(
                f"It must be an object keyed by input, but is {describe(instance)}. The inputs "
                f"of signature {signature.name!r} are {listed(e.name for e in signature.inputs)}."
            )
        instance = {signature.bare_input.name: instance}
    signature.check_ignoring_extras(instance, where="It")
    given = (entry for entry in signature.inputs if entry.name in instance)
    return signature.complete({each.name: _tensor(each, instance[each.name]) for each in given})


def _write_predictions(signature: Signature, runs: Sequence[Sequence[Tensor]]) -> list[object]:
    by_row = any(takes_a_row(entry.spec) for entry in signature.inputs)
    return [
        {
            name: jsonable(each[0, ...] if by_row and each.shape[:1] == (1,) else each, STRICT)
            for name, each in zip(signature.outputs, outputs, strict=True)
        }
        for outputs in runs
    ]


def _tensor(entry: Input, value: object) -> Tensor:
    spec = entry.spec
    if not takes_a_row(spec) or entry.default_is_stored:
        return entry.read(value, STRICT)
    assert spec.shape
    tensor = to_tensor(value, spec, STRICT, what=entry.title, null_as=entry.null_as)
    if spec.declares((1, *tensor.shape)):
        return tensor[None]
    if spec.declares(tensor.shape) and len(tensor) == 1:
        return tensor
    shape = [1 if size is None else size for size in spec.shape]
    # Other nestings of the right size, such as a transposed one, would be silently scrambled.
    sizes = _longer_than_one(tensor.shape)
    if tensor.size == math.prod(shape) and (len(sizes) <= 1 or sizes == _longer_than_one(shape)):
        return tensor.reshape(shape)
    raise InvalidRequest(
        f"{entry.title} must be one row of {spec}, but got shape {format_shape(tensor.shape)}."
    )


def _longer_than_one(shape: Sequence[int]) -> list[int]:
    return [size for size in shape if size != 1]
