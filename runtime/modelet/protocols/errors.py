"""The status code of each error, where a protocol has none of its own for it."""

from collections.abc import Mapping
from typing import Any

from modelet.errors import (
    BadRow,
    HeadersTooLarge,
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
    WorkerUnavailable,
    quoted,
)
from modelet.transport.grpc.call import StatusCode

StatusCodes = Mapping[type[RequestError], Any]
"""All are HTTP's, or all gRPC's. Any other error is a 500, or INTERNAL."""

HTTP_CODES: StatusCodes = {
    InvalidRequest: 400,
    BadRow: 400,
    UnknownSignature: 400,
    Unsupported: 400,
    Unauthenticated: 401,
    NotFound: 404,
    TooSlow: 408,
    TooLarge: 413,
    HeadersTooLarge: 431,
    QueueFull: 429,
    WorkerUnavailable: 503,
    QueueTimeout: 504,
    RunTimeout: 504,
}
GRPC_CODES: StatusCodes = {
    InvalidRequest: StatusCode.INVALID_ARGUMENT,
    BadRow: StatusCode.INVALID_ARGUMENT,
    UnknownSignature: StatusCode.INVALID_ARGUMENT,
    Unsupported: StatusCode.UNIMPLEMENTED,
    Unauthenticated: StatusCode.UNAUTHENTICATED,
    TooSlow: StatusCode.DEADLINE_EXCEEDED,
    NotFound: StatusCode.NOT_FOUND,
    TooLarge: StatusCode.RESOURCE_EXHAUSTED,
    QueueFull: StatusCode.UNAVAILABLE,
    WorkerUnavailable: StatusCode.UNAVAILABLE,
    QueueTimeout: StatusCode.DEADLINE_EXCEEDED,
    RunTimeout: StatusCode.DEADLINE_EXCEEDED,
}


def no_such_route(method: str, path: str) -> NotFound:
    return NotFound(
        f"There is no route {method} {quoted(path)}. Models answer on the HTTP port, under "
        "/v1/models/NAME and the other routes at /docs."
    )
