"""The request that a task is answering: its id, and when it passed each stage."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import perf_counter
from typing import Literal, NamedTuple

Outcome = Literal["answered", "failed", "cancelled"]
# A request of many instances may go through a pipeline, or make a call, once for each.
MAX_SPANS = 256


class StepSpan(NamedTuple):
    """What a request did in one step of a pipeline, or in a call from Python to a model."""

    pipeline: str
    step: str
    """These two are empty for a call."""
    model: str
    version: int
    outcome: Outcome
    started: float
    running: float
    """When it left the model's queue. 0 if it got no answer, or is a call or a pipeline."""
    ended: float


@dataclass(slots=True)
class Timeline:
    """Times are `perf_counter`'s, and 0 for a stage that was not reached."""

    arrived: float
    request_id: str | None
    """The caller's. Without one, it gets one for a capture, or when the log speaks of it."""
    caller: Callable[[], str] = str
    """Gives the address that it came from, which only a crash makes worth working out."""
    queued: float = 0
    running: float = 0
    ran: float = 0
    last_running: float = 0
    """As `running`, which is of the first of several runs, but of the one that ended last."""
    steps: list[StepSpan] | None = None
    """Those of any pipeline or call. None where nothing would read them."""


def new_request_id() -> str:
    return random.randbytes(8).hex()  # It is no secret, and this needs no system call.


current_timeline: ContextVar[Timeline | None] = ContextVar("timeline", default=None)


@dataclass(slots=True)
class WorkerWait:
    """The time that a batch spends waiting for its worker process, and so not running."""

    seconds: float = 0
    is_waiting: bool = False
    asked_seconds: float = 0
    is_asking: bool = False
    """These two are of its calls to other models, which are part of its run but are no hang."""


current_wait: ContextVar[WorkerWait | None] = ContextVar("wait", default=None)


@contextmanager
def waiting_for_worker() -> Iterator[None]:
    wait, since = current_wait.get() or WorkerWait(), perf_counter()
    wait.is_waiting = True
    try:
        yield
    finally:
        wait.is_waiting = False
        wait.seconds += perf_counter() - since
