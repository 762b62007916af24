"""`spec.service`: the address that callers use."""

import re
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel, requiring
from modelet.spec.labels import Labels
from modelet.spec.pod import UserMetadata

SERVICE_NAME = "^[a-z]([-a-z0-9]*[a-z0-9])?$"
SERVICE_NAME_FORM = "start with a letter and hold only lower-case letters, digits and inner '-'"
MAX_NAME_LENGTH = 63

_HTTP_PORT = 80
_HTTPS_PORT = 443
_GRPC_PORT = 8081
_DISTINCT_PORTS = (
    f"httpPort and grpcPort must differ. They default to {_HTTP_PORT} and {_GRPC_PORT}"
)
_NAME_FORM = f"must {SERVICE_NAME_FORM}"
_Name = Annotated[
    str,
    Field(max_length=MAX_NAME_LENGTH),
    requiring(re.compile(SERVICE_NAME).fullmatch, _NAME_FORM),
]


class Service(Schema):
    """The Service in front of the replicas."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                f"(has(self.httpPort) ? self.httpPort : {_HTTP_PORT})"
                f" != (has(self.grpcPort) ? self.grpcPort : {_GRPC_PORT})",
                _DISTINCT_PORTS,
            )
        )
    )

    name: _Name | None = Field(
        None,
        json_schema_extra=cel((f"self.matches('{SERVICE_NAME}')", _NAME_FORM)),
        description="The Service's name. Changing it removes the old Service. Default: "
        "metadata.name.",
    )
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = Field(
        "ClusterIP",
        description="ClusterIP (default), NodePort or LoadBalancer. spec.auth checks callers.",
    )
    labels: Labels = Field(
        default_factory=dict, description="Labels for the Service. They win over spec.labels."
    )
    annotations: UserMetadata = Field(
        default_factory=dict, description="Annotations for the Service, as a load balancer reads."
    )
    http_port: int = Field(
        _HTTP_PORT,
        ge=1,
        le=65535,
        description=f"The Service's HTTP port. Default: {_HTTP_PORT}, and for a ClusterIP with "
        f"spec.tls also {_HTTPS_PORT}.",
    )
    grpc_port: int = Field(
        _GRPC_PORT, ge=1, le=65535, description=f"The Service's gRPC port. Default: {_GRPC_PORT}."
    )

    @property
    def https_port(self) -> int | None:
        """The one that pods with TLS get beside `http_port`, unless the user has chosen.

        A port of a node or a load balancer is never taken unasked. It may be in use, or public.
        """
        is_chosen = "http_port" in self.model_fields_set or self.grpc_port == _HTTPS_PORT
        return None if is_chosen or self.type != "ClusterIP" else _HTTPS_PORT

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.http_port == self.grpc_port:
            raise ValueError(_DISTINCT_PORTS)
        return self
