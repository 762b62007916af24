"""The InferenceService resource, shared by the runtime and the operator."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from modelet.errors import InvalidSpec

if TYPE_CHECKING:
    from modelet.spec.resource import InferenceService

__all__ = ["InferenceService", "InvalidSpec", "read_services"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """A pod, and a server of a bare model, need only some parts of the resource."""
        if name != "InferenceService":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from modelet.spec.resource import InferenceService

        return InferenceService


def read_services(path: Path) -> list["InferenceService"]:
    """The file's InferenceServices, at least one. Other kinds of object are passed over."""
    # A pod reads no YAML, and its library takes a megabyte.
    from modelet.spec.files import parse_objects, read_file, services_among

    return services_among(parse_objects(read_file(path), str(path)), path)
