"""gRPC's standard services: health and reflection."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection
from functools import cached_property
from typing import Any

from google.protobuf.message import DecodeError
from grpc_health.v1 import health_pb2

from modelet.errors import InvalidRequest, NotFound, TooLarge, quoted
from modelet.protos import pool
from modelet.transport.compression import inflate
from modelet.transport.grpc.call import GrpcCall, StatusCode
from modelet.transport.grpc.stream import encoding_of

Method = Callable[[GrpcCall], AsyncGenerator[bytes]]
"""It gives the reply's messages, and leaves the status in the call."""

_HEALTH = "grpc.health.v1.Health"
_REFLECTION = "grpc.reflection.v1alpha.ServerReflection"
_REQUEST_BYTES = 4096


class StandardServices:
    def __init__(self, paths: Collection[str], is_ready: Callable[[], bool]) -> None:
        """`paths` are those of the server's other methods."""
        self._services = list(dict.fromkeys(path.split("/")[1] for path in paths))
        # A probe may name a service with or without its package.
        self._probed = {"", *self._services, *(each.rpartition(".")[2] for each in self._services)}
        self._is_ready = is_ready
        self.draining = asyncio.Event()
        self.stopping = asyncio.Event()
        self.methods: dict[str, Method] = {
            f"/{_HEALTH}/Check": self._check,
            f"/{_HEALTH}/Watch": self._watch,
            f"/{_REFLECTION}/ServerReflectionInfo": self._reflect,
            # Its messages are the same.
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo": self._reflect,
        }

    async def _check(self, call: GrpcCall) -> AsyncGenerator[bytes]:
        if (name := await _service_asked_for(call)) not in self._probed:
            raise NotFound(f"There is no service {quoted(name)}. Leave the name empty.")
        is_serving = self._is_ready() and not self.draining.is_set()
        yield _health("SERVING" if is_serving else "NOT_SERVING")

    async def _watch(self, call: GrpcCall) -> AsyncGenerator[bytes]:
        if await _service_asked_for(call) not in self._probed:
            yield _health("SERVICE_UNKNOWN")
        else:
            if not self.draining.is_set():
                yield _health("SERVING")
                await self.draining.wait()
            yield _health("NOT_SERVING")
        await self.stopping.wait()
        call.reply_status, call.reply_details = StatusCode.UNAVAILABLE, "The server is stopping."

    async def _reflect(self, call: GrpcCall) -> AsyncGenerator[bytes]:
        servicer, request_type = self._reflection
        while request := await _read(call, request_type):
            yield next(servicer.ServerReflectionInfo([request], None)).SerializeToString()

    @cached_property
    def _reflection(self) -> tuple[Any, Any]:
        # Few servers are asked, and this imports all of grpcio.
        from grpc_reflection.v1alpha import reflection, reflection_pb2

        for module in (health_pb2, reflection_pb2):
            pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        servicer = reflection.ReflectionServicer([*self._services, _HEALTH, _REFLECTION], pool())
        return servicer, reflection_pb2.ServerReflectionRequest


def _health(status: str) -> bytes:
    return health_pb2.HealthCheckResponse(status=status).SerializeToString()


async def _service_asked_for(call: GrpcCall) -> str:
    request = await _read(call, health_pb2.HealthCheckRequest)
    return str(request.service) if request else ""


async def _read(call: GrpcCall, request_type: Any) -> Any:
    """The next request, or None."""
    if (body := await call.stream.read(_require_short)) is None:
        return None
    if call.stream.is_compressed:
        body = inflate(body, encoding_of(call.headers))
        _require_short(len(body))
    try:
        return request_type.FromString(body)
    except DecodeError as error:
        raise InvalidRequest(str(error)) from None


def _require_short(length: int) -> None:
    if length > _REQUEST_BYTES:
        raise TooLarge(f"The request is over {_REQUEST_BYTES} bytes.")
