"""The bytes that unanswered requests hold, as a count of requests does not bound memory."""

from modelet.errors import QueueFull
from modelet.limits import LIMITS


class ByteBudget:
    """Belongs to one event loop."""

    def __init__(self) -> None:
        self.bytes = 0

    def take(self, size: int, *, held: int = 0) -> None:
        """For a request that has taken `held` already. One that is alone always fits."""
        if self.bytes + size > LIMITS.queue_bytes and self.bytes > held:
            raise QueueFull(
                f"With this request, over {LIMITS.queue_bytes // 2**20} MiB would be waiting "
                "(spec.limits.maxQueueMiB). Try again shortly. If this lasts, add replicas."
            )
        self.bytes += size

    def release(self, size: int) -> None:
        self.bytes -= size


# Apart, as a few bytes of a body can stand for a large tensor, and a large body for a small one.
BODIES, TENSORS = ByteBudget(), ByteBudget()
