"""The limits in force. A process serves one resource, so it has one set of them."""

from modelet.budget import BUDGET
from modelet.errors import QueueFull
from modelet.spec.limits import Limits as LimitsSpec

_MIB = 2**20


class Limits:
    def __init__(self) -> None:
        self.follow(LimitsSpec())

    def follow(self, spec: LimitsSpec) -> None:
        self.body_bytes = spec.max_body_mib * _MIB
        self.header_bytes = spec.max_header_kib * 1024
        self.json_depth = spec.max_json_depth
        self.image_pixels = spec.max_image_pixels
        self.queue_bytes = BUDGET.limit = spec.max_queue_mib * _MIB
        self.connections = spec.max_connections
        self.transfer_seconds: float = spec.max_transfer_seconds
        self.archive_bytes = spec.max_archive_mib * _MIB
        self.archive_entries = spec.max_archive_entries

    @property
    def body_text(self) -> str:
        return f"{self.body_bytes // _MIB} MiB (spec.limits.maxBodyMiB)"


LIMITS = Limits()


class ByteBudget:
    """The bytes that unanswered requests hold, as a count of requests does not bound memory.

    Belongs to one event loop.
    """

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


BODIES = ByteBudget()
