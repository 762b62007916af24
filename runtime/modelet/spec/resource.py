"""The InferenceService resource."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from modelet.spec.base import Schema
from modelet.spec.model import Model

GROUP = "serving.modelet.dev"
API_VERSION = f"{GROUP}/v1"
KIND = "InferenceService"


class Gpu(Schema):
    count: int = Field(1, ge=1)
    allow_cpu_fallback: bool = False


class Spec(Schema):
    model: Model
    gpu: Gpu | None = None


class Metadata(Schema):
    model_config = ConfigDict(extra="ignore")

    name: str


class InferenceService(Schema):
    api_version: Literal["serving.modelet.dev/v1"]
    kind: Literal["InferenceService"]
    metadata: Metadata
    spec: Spec
    status: dict[str, Any] | None = None

    @property
    def model_name(self) -> str:
        return self.spec.model.name or self.metadata.name
