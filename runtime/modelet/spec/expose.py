"""`spec.expose`: the way in from outside the cluster. Only `exposed_at` is part of a revision."""

import re
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel, requiring
from modelet.spec.pod import UserMetadata

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_DNS_NAME = f"^{_LABEL}([.]{_LABEL})*$"
_ADDRESS = "^[0-9.]+$"
_HOST_FORM = (
    "must be a DNS name in lower case, with no scheme, port, path or '*', and no IP address"
)

_PATH = "^(/[-_a-zA-Z0-9]+)+$"
_PATH_FORM = (
    "must be like /iris or /models/iris: letters, digits, '-' and '_' after each '/', and no '/' "
    "at the end. Leave it out to take the whole host"
)

_CLASS_ANNOTATION = "kubernetes.io/ingress.class"
_ONE_WAY = "set exactly one of ingress and gateway. `ingress: {}` uses the default class"
_SECRET_NEEDS_TLS = "tlsSecretName has no effect with tls: false"
_OWN_GRPC_HOST = "grpcHost must differ from host. To have gRPC on host, set grpc: true instead"
_GRPC_HOST_NEEDS_GRPC = "grpcHost has no effect with grpc: false"
_GRPC_HAS_NO_PATH = (
    "gRPC clients cannot add a path, so with path, gRPC needs a host of its own. Set grpcHost"
)
_ANNOTATIONS_NEED_GRPC = "ingress.grpcAnnotations has no effect without grpc: true or grpcHost"
_ONE_CLASS = f"set ingress.className or the annotation {_CLASS_ANNOTATION}, and not both"


_Host = Annotated[
    str,
    Field(
        max_length=253,
        json_schema_extra=cel(
            (f"self.matches('{_DNS_NAME}') && !self.matches('{_ADDRESS}')", _HOST_FORM)
        ),
    ),
    requiring(
        lambda host: re.fullmatch(_DNS_NAME, host) and not re.fullmatch(_ADDRESS, host), _HOST_FORM
    ),
]
_Path = Annotated[
    str,
    Field(max_length=253, json_schema_extra=cel((f"self.matches('{_PATH}')", _PATH_FORM))),
    requiring(re.compile(_PATH).fullmatch, _PATH_FORM),
]
_Name = Annotated[str, Field(max_length=253, pattern=_DNS_NAME)]


class Ingress(Schema):
    """Exposes the service through an Ingress."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("!has(self.tlsSecretName) || !has(self.tls) || self.tls", _SECRET_NEEDS_TLS)
        )
    )

    class_name: _Name | None = Field(
        None,
        description="Its IngressClass. Default: the one that it already has, or else the cluster's "
        "default class.",
    )
    tls_secret_name: _Name | None = Field(
        None, description="A TLS Secret in this namespace, for host and grpcHost."
    )
    tls: bool | None = Field(
        None,
        description="Whether callers use TLS. Set it where the controller has a certificate of its "
        "own. Default: true with tlsSecretName or spec.tls.",
    )
    grpc_annotations: UserMetadata | None = Field(
        None,
        description="Added to the Ingress that carries gRPC and to its Service, to make the "
        "controller speak HTTP/2 to the pods. Traefik and ingress-nginx need none.",
    )

    @property
    def has_tls(self) -> bool:
        return bool(self.tls or self.tls_secret_name)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tls_secret_name and self.tls is False:
            raise ValueError(_SECRET_NEEDS_TLS)
        return self


class Gateway(Schema):
    """Exposes the service through a Gateway of the Gateway API, whose listener decides on TLS."""

    name: _Name = Field(description="The Gateway's name.")
    namespace: str | None = Field(
        None,
        max_length=63,
        pattern=f"^{_LABEL}$",
        description="Its namespace. Default: the service's.",
    )
    section_name: _Name | None = Field(
        None,
        description="The listener to attach to, for host and grpcHost alike. Default: for each, "
        "one that takes it, with HTTPS if there is one.",
    )


class Expose(Schema):
    """Makes the service reachable from outside the cluster."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            ("has(self.ingress) != has(self.gateway)", _ONE_WAY),
            ("!has(self.grpcHost) || self.grpcHost != self.host", _OWN_GRPC_HOST),
            ("!has(self.grpcHost) || !has(self.grpc) || self.grpc", _GRPC_HOST_NEEDS_GRPC),
            (
                "!has(self.path) || has(self.grpcHost) || !has(self.grpc) || !self.grpc",
                _GRPC_HAS_NO_PATH,
            ),
            (
                "!has(self.ingress) || !has(self.ingress.grpcAnnotations) || has(self.grpcHost)"
                " || (has(self.grpc) && self.grpc)",
                _ANNOTATIONS_NEED_GRPC,
            ),
            (
                "!has(self.ingress) || !has(self.ingress.className) || !has(self.annotations)"
                f" || !('{_CLASS_ANNOTATION}' in self.annotations)",
                _ONE_CLASS,
            ),
        )
    )

    host: _Host = Field(description="The host name that callers use. Set spec.auth to check them.")
    path: _Path | None = Field(
        None,
        description="A prefix, such as /iris, under which the service shares host with others. The "
        "pods remove it, so changing it, or host with it, is a rollout. Default: the whole host.",
    )
    grpc: bool | None = Field(
        None,
        description="Whether gRPC gets through too. Default: true with grpcHost, or with gateway "
        "and no path.",
    )
    grpc_host: _Host | None = Field(
        None,
        description="Another host name, for gRPC alone. With gateway, it makes a GRPCRoute. "
        "Default: gRPC shares host, and is told apart by its paths.",
    )
    port: int | None = Field(
        None,
        ge=1,
        le=65535,
        description="The port for the URLs in status, where a load balancer has its own. Default: "
        "the listener's, or 443 or 80 for an Ingress.",
    )
    annotations: UserMetadata = Field(
        default_factory=dict, description="Annotations for each Ingress or route."
    )
    ingress: Ingress | None = Field(
        None, description="Use an Ingress; {} takes the default class, with no TLS. Or use gateway."
    )
    gateway: Gateway | None = Field(
        None, description="Use routes of the Gateway API. TLS is then the listener's."
    )

    @property
    def has_grpc(self) -> bool:
        by_default = bool(self.grpc_host or (self.gateway and not self.path))
        return by_default if self.grpc is None else self.grpc

    @property
    def exposed_at(self) -> str | None:
        """HOST/PATH, which the pods must know. None if the service has the whole host."""
        return self.path and self.host + self.path

    def for_pods_with_tls(self) -> Self:
        """Whoever encrypts the last hop does not mean the first to be in the clear."""
        if not self.ingress or self.ingress.tls is not None:
            return self
        return self.model_copy(update={"ingress": self.ingress.model_copy(update={"tls": True})})

    @property
    def names_class_by_annotation(self) -> bool:
        """As GKE's controller demands, which has no IngressClass."""
        return _CLASS_ANNOTATION in self.annotations

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.ingress is None) == (self.gateway is None):
            raise ValueError(_ONE_WAY)
        if self.grpc_host == self.host:
            raise ValueError(_OWN_GRPC_HOST)
        if self.grpc_host and not self.has_grpc:
            raise ValueError(_GRPC_HOST_NEEDS_GRPC)
        if self.path and self.grpc and not self.grpc_host:
            raise ValueError(_GRPC_HAS_NO_PATH)
        if self.ingress and self.ingress.grpc_annotations is not None and not self.has_grpc:
            raise ValueError(_ANNOTATIONS_NEED_GRPC)
        if self.ingress and self.ingress.class_name and self.names_class_by_annotation:
            raise ValueError(_ONE_CLASS)
        return self
