"""A revision names the part of a resource that pods are made from.

The hash is a stored format: changing what enters it would restart every model on upgrade.
"""

import hashlib
import json
from typing import Any

from modelet.spec.canary import Canary
from modelet.spec.group import REFRESH_ANNOTATION
from modelet.spec.normalize import as_stored
from modelet.spec.resource import InferenceService

# What pods are made from, beside the place that `expose` gives them.
SECTIONS = (
    "gpu",
    "model",
    "models",
    "pipelines",
    "storage",
    "tensorflowServing",
    "auth",
    "tls",
    "limits",
    "capture",
    "runtime",
    "resources",
    "pod",
)


def revision_of(service: InferenceService) -> str:
    """Eight hexadecimal digits, from what the user wrote and never from a default."""
    spec = service.spec.as_written()
    content = {
        **{section: spec.get(section) or None for section in SECTIONS},
        # An empty gpu asks for a device, unlike the other empty sections.
        "gpu": spec.get("gpu"),
        "exposedAt": service.spec.expose and service.spec.expose.exposed_at,
        "refresh": service.metadata.annotations.get(REFRESH_ANNOTATION),
    }
    return _digest(content)


def source_of(service: InferenceService) -> dict[str, Any]:
    """The parts of the spec that its revision comes from, and its `refresh` annotation."""
    spec, expose = service.spec.as_written(), service.spec.expose
    parts = (*SECTIONS, "expose") if expose and expose.exposed_at else SECTIONS
    refresh = service.metadata.annotations.get(REFRESH_ANNOTATION)
    return dict(as_stored({part: spec.get(part) for part in parts} | {"refresh": refresh}))


def canary_revision_of(canary: InferenceService, *, stable: str) -> str:
    """Of what `as_canary` gives. Beside another stable revision, it passes the gate anew."""
    return _digest({"canary": revision_of(canary), "of": stable})


def canary_digest(canary: Canary) -> str:
    """Of spec.canary alone. A canary that was pulled stays out while this is the same."""
    return _digest(canary.as_written())


def _digest(content: object) -> str:
    canonical = json.dumps(as_stored(content), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:8]
