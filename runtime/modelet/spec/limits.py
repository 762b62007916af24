"""`spec.limits`: the most that callers and archives may ask of a server."""

from pydantic import Field

from modelet.spec.base import Schema


class Limits(Schema):
    """The most that callers and archives may ask of a replica."""

    max_body_mib: int = Field(
        256,
        alias="maxBodyMiB",
        ge=1,
        le=2047,
        description="An HTTP body, before and after decompression, and a gRPC message.",
    )
    max_header_kib: int = Field(
        64,
        alias="maxHeaderKiB",
        ge=4,
        le=1024,
        description="A request's URL and headers, or its gRPC metadata. Default: 64.",
    )
    max_json_depth: int = Field(
        128, ge=40, le=512, description="Lists and objects within each other. Default: 128."
    )
    max_image_pixels: int = Field(
        2**26,
        ge=1,
        le=178_000_000,  # Pillow opens no more.
        description="A picture for the image adapter. Default: 67108864.",
    )
    max_queue_mib: int | None = Field(
        None,
        alias="maxQueueMiB",
        ge=1,
        le=2**20,
        description="The memory that all requests may take together, from their bodies to their "
        "unread replies. Default: half of what the loaded models leave of "
        "resources.limits.memory, or 1024 if there is no such limit.",
    )
    max_connections: int = Field(
        10_000, ge=1, le=10**6, description="Open at once, on each port. Default: 10000."
    )
    max_transfer_seconds: int = Field(
        120,
        ge=1,
        le=86_400,
        description="How long a caller may take to send a request, or to read a reply. "
        "Default: 120.",
    )
    max_archive_mib: int = Field(
        65_536,
        alias="maxArchiveMiB",
        ge=1,
        le=2**24,
        description="What a model's archive or image unpacks to. Default: 65536.",
    )
    max_archive_entries: int = Field(
        100_000,
        ge=1,
        le=10**7,
        description="Its files, folders and links. Default: 100000.",
    )
