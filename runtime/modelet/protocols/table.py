"""The route table. The server, its tokens, load meter and canary, and the activator all read it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from modelet.errors import QueueFull, QueueTimeout, RequestError, Unauthenticated
from modelet.protocols.errors import no_such_route
from modelet.protocols.json.codec import dump
from modelet.protocols.routes import ANY_METHOD, Call, Kind, Route, WireProtocol
from modelet.serving.catalog import Catalog
from modelet.transport.grpc.call import GRPC, GrpcCall, StatusCode
from modelet.transport.http.call import JSON, SHORT_URL, HttpCall

_NO_PROTOCOL = WireProtocol("", ())


class Match:
    """The route of one method and path. All calls to these share it."""

    __slots__ = ("is_use", "params", "protocol", "route", "status_codes")

    def __init__(self, protocol: WireProtocol, route: Route, params: Mapping[str, str]) -> None:
        self.protocol = protocol
        self.route = route
        self.params = params
        self.is_use = route.kind in ("inference", "metadata", "page")
        self.status_codes = route.status_codes or protocol.status_codes

    def error_reply(self, call: Call, error: RequestError) -> bytes:
        """The body. The status and headers are left in the call."""
        if isinstance(call, GrpcCall):
            call.reply_status = self.status_codes.get(type(error), StatusCode.INTERNAL)
            call.reply_details = str(error)
            return b""
        call.reply_status = self.status_codes.get(type(error), self.protocol.failure_status)
        call.reply_type = JSON
        if isinstance(error, QueueFull | QueueTimeout):
            call.add_header(b"retry-after", b"1")
        if isinstance(error, Unauthenticated):
            call.add_header(b"www-authenticate", b"Bearer")
        return dump(self.protocol.error_body(error))


class RouteTable:
    """The first route that fits a call answers it. One that has none gets a route that refuses."""

    def __init__(self, protocols: Sequence[WireProtocol]) -> None:
        self.protocols = protocols
        routes = [(protocol, route) for protocol in protocols for route in protocol.routes]
        self.grpc_methods = {
            route.path: Match(protocol, route, {})
            for protocol, route in routes
            if route.method == GRPC
        }
        self._http = [
            (protocol, route, re.compile(route.path, re.DOTALL))
            for protocol, route in routes
            if route.method != GRPC
        ]
        self._find_known = lru_cache(maxsize=256)(self._find)

    def find(self, method: str, path: str) -> Match:
        """`path` is decoded, and has no query. For gRPC, it must be one of `grpc_methods`."""
        return (self._find_known if len(path) <= SHORT_URL else self._find)(method, path)

    async def answer(self, catalog: Catalog, call: Call) -> bytes:
        """With none of a server's other steps. Raises a RequestError."""
        match = self.find(call.method, call.path)
        call.params = match.params
        return await match.route.answer(catalog, call)

    def _find(self, method: str, path: str) -> Match:
        if method == GRPC:
            return self.grpc_methods[path]
        for protocol, route, pattern in self._http:
            if route.method in (method, ANY_METHOD) and (found := pattern.fullmatch(path)):
                params = {name: text for name, text in found.groupdict().items() if text}
                return Match(protocol, route, params)
        for protocol, route, pattern in self._http:
            if protocol.no_route and pattern.fullmatch(path):
                return _refusal(protocol, _kind_with_wrong_method(route, method), route.method)
        owners = (each for each in self.protocols if path.startswith(each.prefixes))
        return _refusal(next(owners, _NO_PROTOCOL), "other", None)


def _kind_with_wrong_method(route: Route, method: str) -> Kind:
    if route.kind != "probe":
        return "metadata"  # It is use of the service, but nothing for a canary.
    return "probe" if method == "HEAD" else "other"


def _refusal(protocol: WireProtocol, kind: Kind, right_method: str | None) -> Match:
    async def refuse(catalog: Catalog, call: HttpCall) -> bytes:
        if protocol.no_route:
            raise protocol.no_route(call, right_method)
        raise no_such_route(call.method, call.path)

    return Match(protocol, Route(ANY_METHOD, "", "", kind, refuse), {})
