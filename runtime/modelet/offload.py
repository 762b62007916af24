"""Keeps the work on a large request from holding up the event loop.

A thread alone would not do, as one long call into C holds the GIL. So the work also goes in pieces.
"""

import asyncio
import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TypeVar, TypeVarTuple

from modelet.budget import BUDGET, UNMETERED, LongStep, current_account, scratch, take
from modelet.errors import QueueFull
from modelet.tensors import Tensor

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")

# A piece takes some milliseconds, and some megabytes that no account is charged for.
PIECE_VALUES = 2**14
PIECE_BYTES = 2**17
# A step that takes more memory than this takes too long for the event loop.
_QUICK_BYTES = 2**21
# They share the GIL, so more would only make the event loop wait longer for it.
_THREADS = ThreadPoolExecutor(4, "large-request")


async def offload(step: Callable[[*_Arguments], _Result], *arguments: *_Arguments) -> _Result:
    """Runs `step` at once, and starts it again on a thread if it proves long.

    So it must change nothing that it needs for that. The request's later steps go straight there.
    """
    account = current_account.get()
    if account is UNMETERED:
        return step(*arguments)
    if not account.is_long:
        before = account.bytes
        account.ceiling = before + _QUICK_BYTES
        try:
            return step(*arguments)
        except LongStep:
            account.give_back(account.bytes - before)
            account.is_long = True
        finally:
            account.ceiling = math.inf
    return await in_thread(_THREADS, lambda: step(*arguments))


async def in_thread(threads: Executor, step: Callable[[], _Result]) -> _Result:
    """There the request may wait for memory, and keeps what it has until `step` ends."""
    once = [step]  # The executor would keep it, and its arguments, for a moment after it has ended.
    work = partial(copy_context().run, current_account.get().work, lambda: once.pop()())
    return await asyncio.get_running_loop().run_in_executor(threads, work)


async def reserve(size: int) -> None:
    """As `take`, for the event loop. A large request may wait."""
    try:
        take(size)
    except QueueFull:
        if size <= BUDGET.small_bytes:
            raise
        await in_thread(_THREADS, partial(take, size))


def leave_loop() -> None:
    """For a step of `offload` that sees long work ahead."""
    if current_account.get().ceiling != math.inf:
        raise LongStep


def values_in(tensor: Tensor) -> int:
    """A measure of the work to encode it. A long string counts as many."""
    size = tensor.size
    if size and tensor.dtype.hasobject:
        return size + sum(map(len, tensor.flat)) * PIECE_VALUES // PIECE_BYTES
    return size or math.prod(filter(None, tensor.shape))


def slices(rows: int, values: int) -> Iterator[slice]:
    """Cuts `rows` into pieces, by the `values` that all of them hold together."""
    if values > PIECE_VALUES:
        leave_loop()
    step = max(1, rows * PIECE_VALUES // max(values, 1))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def cut(content: bytes | memoryview) -> Iterator[bytes]:
    starts = range(0, len(content), PIECE_BYTES)
    return (bytes(content[start : start + PIECE_BYTES]) for start in starts)


def as_bytes(content: bytes | memoryview) -> bytes:
    """Its caller charges for the result."""
    if type(content) is bytes or len(content) <= PIECE_BYTES:
        return bytes(content)
    with scratch(len(content)):
        return joined(list(cut(content)))


def collected(pieces: Iterable[bytes]) -> list[bytes]:
    """Each is charged to the request before the next is made."""
    kept = []
    for piece in pieces:
        take(len(piece))
        kept.append(piece)
    return kept


def joined(pieces: list[bytes]) -> bytes:
    """Unlike other ways to copy, this lets go of the GIL."""
    take(sum(map(len, pieces)))
    return b"".join(pieces)
