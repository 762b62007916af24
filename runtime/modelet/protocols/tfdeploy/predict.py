"""Answers each instance as if it ran alone, while holding one place in the queue at most."""

import math
import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import numpy as np

from modelet.budget import scratch, take
from modelet.errors import BadRow, InvalidRequest, RunTimeout, TooLarge, listed
from modelet.lists import LISTS, AnyList, pieces
from modelet.offload import leave_loop, offload, values_in
from modelet.protocols.json.codec import concatenated, dump_pieces, jsonable, long_list
from modelet.protocols.shapes import takes_a_row
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.signature import Input, Signature
from modelet.tensors import Tensor, format_shape
from modelet.values import STRICT, describe, is_b64, to_tensor

MAX_INSTANCES = 100_000
# Each becomes arrays of its own, which take a hundred times the bytes that it may come in.
_READ_AT_ONCE = 1024
_ARRAY_BYTES = 384

Run = Sequence[Tensor]


async def answer(model: ServedModel, signature: Signature, given: object) -> object:
    if not isinstance(given, LISTS):
        raise InvalidRequest(f"'instances' must be a list, but is {describe(given)}.")
    if len(given) > MAX_INSTANCES:
        raise TooLarge(f"There are {len(given)} instances. Send at most {MAX_INSTANCES} at a time.")
    # All are read first, so that a bad instance stops the request before it changes any state.
    if type(given) is not list or len(given) > _READ_AT_ONCE:
        await offload(_check, signature, given)
    settings = model.settings
    deadline = time.monotonic() + settings.timeout_seconds
    written: list[list[bytes]] = []
    batches, done = _batches(given), 0
    while done < len(given):
        with scratch():
            _, instances = next(batches) if type(given) is list else await offload(next, batches)
            runs, results = await offload(_read, signature, instances, done), []
            for group in _groups(signature.batcher, runs, settings.max_batch_size):
                if done and time.monotonic() > deadline:
                    raise RunTimeout(
                        f"Only {done} of {len(given)} instances ran within "
                        f"{settings.timeout_seconds:g} s (spec.model.inference.timeoutSeconds). "
                        "Send fewer, or raise that."
                    )
                results += await _run(model, signature, group, done)
                done += len(group)
            written.append(await offload(_write_predictions, signature, results))
            del instances, runs, group, results
        take(sum(map(len, written[-1])))
    return concatenated(written)


def _batches(given: AnyList) -> Iterator[tuple[int, list[Any]]]:
    for start, piece in pieces(given):
        for first in range(0, len(piece), _READ_AT_ONCE):
            yield start + first, piece[first : first + _READ_AT_ONCE]


def _check(signature: Signature, given: AnyList) -> None:
    leave_loop()
    for start, instances in _batches(given):
        with scratch():
            _read(signature, instances, start)


def _read(signature: Signature, instances: list[Any], start: int) -> list[Run]:
    runs: list[Run] = []
    for index, instance in enumerate(instances, start):
        with _blaming(index):
            runs.append(_read_instance(signature, instance))
        take(sum(_ARRAY_BYTES + each.nbytes for each in runs[-1]))
    return runs


async def _run(model: ServedModel, signature: Signature, group: list[Run], start: int) -> list[Run]:
    if together := await _run_together(model, signature, group):
        return together
    results: list[Run] = []
    for index, run in enumerate(group, start):
        with _blaming(index):
            results.append(await model.predict(signature, run))
    return results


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
    merged = await offload(_merged, signature, group)
    try:
        outputs = await model.predict(signature, merged)
        await model.require_rows(signature, merged, outputs, remedy="")
    except InvalidRequest:
        return None
    if any(output.shape[:1] != (len(group),) for output in outputs):
        return None
    return [[output[row : row + 1] for output in outputs] for row in range(len(group))]


def _merged(signature: Signature, group: Sequence[Run]) -> Run:
    take(sum(each.nbytes for run in group for each in run))
    return [
        np.concatenate(column) if entry.has_default_row else column[0]
        for entry, column in zip(signature.inputs, zip(*group, strict=True), strict=True)
    ]


@contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise InvalidRequest(f"instances[{index}]: {error}") from error


def _read_instance(signature: Signature, instance: Any) -> list[Tensor]:
    if (table := signature.table) and table.hides_inputs:
        read = table.read_records if type(instance) is dict else table.read_rows
        try:
            return read([instance])
        except BadRow as error:
            subject = "It" if error.column is None else f"Column {error.column!r}"
            raise InvalidRequest(f"{subject} {error.problem}") from error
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


def _write_predictions(signature: Signature, runs: Sequence[Run]) -> list[bytes]:
    by_row = any(takes_a_row(entry.spec) for entry in signature.inputs)

    def write(part: slice) -> object:
        return [
            {
                name: jsonable(each[0, ...] if by_row and each.shape[:1] == (1,) else each, STRICT)
                for name, each in zip(signature.outputs, outputs, strict=True)
            }
            for outputs in runs[part]
        ]

    values = sum(values_in(each) for outputs in runs for each in outputs)
    return dump_pieces(long_list(len(runs), values, write))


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
