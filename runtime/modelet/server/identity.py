"""A forwarded request names the route that it means, and only a pod of that route answers it."""

from collections.abc import Iterable, Sequence
from typing import Any

import grpc
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from modelet.protocols.http import HttpCall
from modelet.protocols.json.codec import dump
from modelet.spec.pod_api import ROUTE_HEADER

HTTP_HEADER = ROUTE_HEADER.encode()

Context = grpc.aio.ServicerContext[Any, Any]
Echo = tuple[tuple[str, str], ...]

_MISDIRECTED = (
    f"This server is not the one that the {ROUTE_HEADER} header names. Only Modelet's own pods "
    "send that header, so leave it out."
)


def accept_http(route: bytes, call: HttpCall) -> None:
    """Takes the header off a call that names this route. One that still has it is misdirected."""
    if call.headers[HTTP_HEADER] == route:
        call.add_header(HTTP_HEADER, call.headers.pop(HTTP_HEADER))


def refuse_http(call: HttpCall) -> bytes:
    call.reply_status = 421
    return dump({"error": _MISDIRECTED})


async def accept_rpc(route: str | None, received: Iterable[Any] | None, context: Context) -> Echo:
    """What the reply is to repeat. A call that names another route is aborted."""
    echo: Echo = ()
    for key, value in received or ():
        if key == ROUTE_HEADER:
            if value != route:
                await context.abort(grpc.StatusCode.UNAVAILABLE, _MISDIRECTED)
            echo = ((key, value),)
    return echo


async def _accept_and_repeat(route: str | None, context: Context) -> None:
    context.set_trailing_metadata(await accept_rpc(route, context.invocation_metadata(), context))


class Health(health.aio.HealthServicer):
    def __init__(self, route: str | None) -> None:
        super().__init__()
        self._route = route

    async def Check(self, request: Any, context: Any) -> Any:
        await _accept_and_repeat(self._route, context)
        return await super().Check(request, context)

    async def Watch(self, request: Any, context: Any) -> Any:
        await _accept_and_repeat(self._route, context)
        await super().Watch(request, context)


class Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, route: str | None, services: Sequence[str], pool: Any) -> None:
        super().__init__(services, pool)
        self._route = route

    async def ServerReflectionInfo(self, requests: Any, context: Any) -> Any:
        await _accept_and_repeat(self._route, context)
        replies: Any = super().ServerReflectionInfo(requests, context)
        async for reply in replies:
            yield reply


class UnknownMethods(grpc.GenericRpcHandler):
    """gRPC's own refusal would not repeat the route, and so be taken for another pod's."""

    def __init__(self, route: str | None) -> None:
        self._route = route

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, requests: Any, context: Context) -> None:
        await _accept_and_repeat(self._route, context)
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")
