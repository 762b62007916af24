"""`spec.service`: the address that callers use."""

import re
from typing import Literal

from pydantic import Field, field_validator

from modelet.spec.base import Schema, cel
from modelet.spec.pod import UserMetadata

SERVICE_NAME = "^[a-z]([-a-z0-9]*[a-z0-9])?$"
SERVICE_NAME_FORM = "start with a letter and hold only lower-case letters, digits and inner '-'"
MAX_NAME_LENGTH = 63


class Service(Schema):
    """The Service in front of the replicas."""

    name: str | None = Field(
        None,
        max_length=MAX_NAME_LENGTH,
        json_schema_extra=cel((f"self.matches('{SERVICE_NAME}')", f"must {SERVICE_NAME_FORM}")),
        description="The Service's name. Changing it removes the old Service. Default: "
        "metadata.name.",
    )
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = Field(
        "ClusterIP",
        description="ClusterIP (default), NodePort or LoadBalancer. Callers are not authenticated.",
    )
    annotations: UserMetadata = Field(
        default_factory=dict, description="Annotations for the Service, as a load balancer reads."
    )
    http_port: int = Field(80, ge=1, le=65535, description="The Service's HTTP port. Default: 80.")

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(SERVICE_NAME, name):
            raise ValueError(f"must {SERVICE_NAME_FORM}")
        return name
