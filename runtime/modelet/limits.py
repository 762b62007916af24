"""The limits in force. A process serves one resource, so it has one set of them."""

from modelet.spec.limits import Limits

_MIB = 2**20


class InForce:
    def __init__(self) -> None:
        self.follow(Limits())

    def follow(self, spec: Limits) -> None:
        self.body_bytes = spec.max_body_mib * _MIB
        self.header_bytes = spec.max_header_kib * 1024
        self.json_depth = spec.max_json_depth
        self.image_pixels = spec.max_image_pixels
        self.queue_bytes = spec.max_queue_mib * _MIB
        self.connections = spec.max_connections
        self.transfer_seconds: float = spec.max_transfer_seconds
        self.archive_bytes = spec.max_archive_mib * _MIB
        self.archive_entries = spec.max_archive_entries

    @property
    def body_text(self) -> str:
        return f"{self.body_bytes // _MIB} MiB (spec.limits.maxBodyMiB)"


LIMITS = InForce()
