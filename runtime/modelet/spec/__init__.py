"""The InferenceService resource, shared by the runtime and the operator."""

from modelet.errors import InvalidSpec
from modelet.spec.files import read_services
from modelet.spec.resource import InferenceService

__all__ = ["InferenceService", "InvalidSpec", "read_services"]
