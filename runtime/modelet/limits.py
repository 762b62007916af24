"""The limits in force. A process serves one resource, so it has one set of them."""

from modelet.budget import BUDGET, DEFAULT_BYTES
from modelet.spec.limits import Limits as LimitsSpec

_MIB = 2**20
_LEAST_QUEUE_BYTES = 16 * _MIB


class Limits:
    def __init__(self) -> None:
        self.follow(LimitsSpec())

    def follow(self, spec: LimitsSpec) -> None:
        self.body_bytes = spec.max_body_mib * _MIB
        self.header_bytes = spec.max_header_kib * 1024
        self.json_depth = spec.max_json_depth
        self.image_pixels = spec.max_image_pixels
        self._queue_bytes = (spec.max_queue_mib or 0) * _MIB
        self.connections = spec.max_connections
        self.transfer_seconds: float = spec.max_transfer_seconds
        self.archive_bytes = spec.max_archive_mib * _MIB
        self.archive_entries = spec.max_archive_entries
        self.share_memory(None)

    def share_memory(self, free_bytes: int | None) -> None:
        """`free_bytes` is what the loaded models leave of the container's limit, if it has one.

        Requests get half. The rest is for a model's runs, and for what the allocator keeps.
        """
        if free_bytes is None:
            default = DEFAULT_BYTES
        else:
            default = max(free_bytes // 2 // _MIB * _MIB, _LEAST_QUEUE_BYTES)
        BUDGET.resize(self._queue_bytes or default)

    @property
    def body_text(self) -> str:
        return f"{self.body_bytes // _MIB} MiB (spec.limits.maxBodyMiB)"


LIMITS = Limits()
