"""In the middle of a call, users' code may ask the server to call another model.

The question comes on the call's channel in place of its reply, and the answer goes back the same
way. Meanwhile the call has no place in its process, and its time is not its worker's.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from modelet.errors import InferenceFailed, RequestError
from modelet.tensors import Tensor
from modelet.timeline import WorkerWait, current_wait

Items = list[Any] | Tensor


@dataclass(frozen=True)
class Ask:
    name: str
    items: Items


Results = bytes | list[tuple[bytes, bool]]
"""The JSON of a list; or each result, with whether it is binary and not JSON."""
Answerer = Callable[[Ask], Awaitable[Results]]

on_ask = ContextVar[Answerer | None]("on_ask", default=None)


async def answer(ask: Ask) -> Results | RequestError:
    if not (answerer := on_ask.get()):
        return InferenceFailed(
            f"Model {ask.name!r} cannot be called during a load. Call it to answer a request."
        )
    wait, since = current_wait.get() or WorkerWait(), perf_counter()
    wait.is_asking = True
    try:
        return await answerer(ask)
    except RequestError as error:
        return type(error)(str(error))  # Without the frames, which hold the request.
    finally:
        wait.is_asking = False
        wait.asked_seconds += perf_counter() - since
