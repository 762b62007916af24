"""The request that a task is answering: its id, and when it passed each stage."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from modelet.budget import Account


@dataclass(slots=True)
class Timeline:
    """Times are `perf_counter`'s, and 0 for a stage that was not reached."""

    arrived: float
    request_id: str | None
    """The caller's. Without one, it gets one when the log first speaks of it."""
    account: Account = field(default_factory=Account)
    queued: float = 0
    running: float = 0
    ran: float = 0


current_timeline: ContextVar[Timeline | None] = ContextVar("timeline", default=None)
