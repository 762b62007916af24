"""What passes between the operator and a model pod.

A revision's pod template is frozen, and its image may be older or newer than the operator. So
all of this is a stored format: add to it, and never change what a released value means.
"""

import math
from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import ConfigDict, ValidationError

from modelet.spec.base import Schema
from modelet.spec.model import Model

FETCH_COMMAND = ("modelet", "pod", "fetch")
SERVE_COMMAND = ("modelet", "pod", "serve")

HTTP_PORT = 8080
ADMIN_PORT = 9090

SETTINGS_FILE = PurePosixPath("/etc/modelet/settings.json")
# The root of the claim or ConfigMap that the model's URI names.
SOURCE_FOLDER = PurePosixPath("/mnt/modelet")
# An emptyDir. The init container puts downloads and ConfigMap contents here, so that a restarted
# container finds the same bytes.
STAGING_FOLDER = PurePosixPath("/var/lib/modelet")
TERMINATION_LOG = PurePosixPath("/dev/termination-log")

MAX_SETTINGS_BYTES = 64 * 1024
# The kubelet silently cuts a termination message at 4 KiB, and sooner with sidecars.
MAX_REPORT_BYTES = 2 * 1024

# How long a stopping pod goes on serving, while Services learn that it is gone.
DRAIN_SECONDS = 5


def grace_period_seconds(model: Model) -> int:
    """Enough to drain, and then to answer the last request that was accepted."""
    return DRAIN_SECONDS + math.ceil(model.inference.timeout_seconds) + 5


class GpuSettings(Schema):
    count: int
    allow_cpu_fallback: bool


class PodSettings(Schema):
    """Unknown fields are refused: an image too old to honour one must not ignore it."""

    format: Literal[1]
    name: str
    revision: str
    model: Model
    gpu: GpuSettings | None = None


class Report(Schema):
    """A container's termination message. Unknown fields come from a newer image, and are fine."""

    model_config = ConfigDict(extra="ignore")

    format: Literal[1] = 1

    def encode(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode()

    @classmethod
    def decode(cls, message: str) -> Self | None:
        """None for anything else, such as the log tail of a container that crashed."""
        try:
            return cls.model_validate_json(message)
        except ValidationError:
            return None


class Fetched(Report):
    """The init container found and verified the model."""

    digest: str


class Failure(Report):
    """Why a container gave up. `reason` is that of a `modelet.errors.StartupError`."""

    reason: str
    message: str

    def encode(self) -> bytes:
        report = self
        while len(encoded := Report.encode(report)) > MAX_REPORT_BYTES:
            shorter = report.message[: len(report.message) * 9 // 10]
            report = report.model_copy(update={"message": f"{shorter}..."})
        return encoded
