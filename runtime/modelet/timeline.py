"""The request that a task is answering: its id, and when it passed each stage."""

from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Timeline:
    """Times are `perf_counter`'s, and 0 for a stage that was not reached."""

    arrived: float
    request_id: str | None
    """The caller's. Without one, it gets one when the log first speaks of it."""
    queued: float = 0
    running: float = 0
    ran: float = 0
    tensor_bytes: int = 0
    """What it has in the queue, where an adapter may put several items."""


current_timeline: ContextVar[Timeline | None] = ContextVar("timeline", default=None)
