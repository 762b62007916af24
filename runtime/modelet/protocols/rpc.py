"""What a gRPC service is to the server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from grpc import StatusCode

from modelet.errors import (
    InvalidRequest,
    NotFound,
    QueueFull,
    QueueTimeout,
    RequestError,
    RunTimeout,
    TooLarge,
    TooSlow,
    Unauthenticated,
    UnknownSignature,
    Unsupported,
)
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

# Any other error is INTERNAL.
STATUS_CODES: Mapping[type[RequestError], StatusCode] = {
    InvalidRequest: StatusCode.INVALID_ARGUMENT,
    UnknownSignature: StatusCode.INVALID_ARGUMENT,
    Unsupported: StatusCode.UNIMPLEMENTED,
    Unauthenticated: StatusCode.UNAUTHENTICATED,
    TooSlow: StatusCode.DEADLINE_EXCEEDED,
    NotFound: StatusCode.NOT_FOUND,
    TooLarge: StatusCode.RESOURCE_EXHAUSTED,
    QueueFull: StatusCode.UNAVAILABLE,
    QueueTimeout: StatusCode.DEADLINE_EXCEEDED,
    RunTimeout: StatusCode.DEADLINE_EXCEEDED,
}


@dataclass(slots=True)
class GrpcCall:
    """One call. A method fills in `model` as soon as it knows it."""

    request: Any
    reply: Any
    """An empty message of the method's reply type, for the method to fill."""
    model: ServedModel | None = None


@dataclass(frozen=True)
class RpcMethod:
    operation: str
    """Its name in metrics."""
    answer: Callable[[Catalog, GrpcCall], Awaitable[None]]
    status_codes: Mapping[type[RequestError], StatusCode]
    is_shareable: Callable[[Any], bool] = lambda request: False
    """Whether a request asks for inference and names no version, so a canary may answer."""


@dataclass(frozen=True)
class RpcService:
    name: str
    """The full name of a service in `modelet.protos`, which gives the methods' message types."""
    protocol: str
    methods: Mapping[str, RpcMethod]
