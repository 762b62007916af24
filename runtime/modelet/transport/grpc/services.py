"""What every gRPC server has beside its own methods: health, reflection, and a refusal."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from modelet.protos import pool

Context = grpc.aio.ServicerContext[Any, Any]
Admit = Callable[[Context], Awaitable[None]]
"""It aborts a call that is not to be answered."""


class Health(health.aio.HealthServicer):
    def __init__(self, admit: Admit) -> None:
        super().__init__()
        self._admit = admit

    async def report_serving(self, services: Sequence[str]) -> None:
        for name in services:
            # A probe may name a service with or without its package.
            for spelling in (name, name.rpartition(".")[2]):
                await self.set(spelling, health_pb2.HealthCheckResponse.SERVING)

    async def Check(self, request: Any, context: Any) -> Any:
        await self._admit(context)
        return await super().Check(request, context)

    async def Watch(self, request: Any, context: Any) -> Any:
        await self._admit(context)
        await super().Watch(request, context)


class Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, admit: Admit, services: Sequence[str]) -> None:
        for module in (health_pb2, reflection_pb2):
            pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        super().__init__([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], pool())
        self._admit = admit

    async def ServerReflectionInfo(self, requests: Any, context: Any) -> Any:
        await self._admit(context)
        replies: Any = super().ServerReflectionInfo(requests, context)
        async for reply in replies:
            yield reply


class UnknownMethods(grpc.GenericRpcHandler):
    """gRPC's own refusal would lack the trailers that `admit` adds."""

    def __init__(self, admit: Admit) -> None:
        self._admit = admit

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, requests: Any, context: Context) -> None:
        await self._admit(context)
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")
