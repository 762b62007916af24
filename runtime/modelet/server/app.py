"""Which route answers on which port."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from time import perf_counter

from modelet.errors import QueueFull, QueueTimeout, RequestError, Unauthenticated
from modelet.limits import BODIES, LIMITS
from modelet.protocols.http import JSON, STATUS_CODES, HttpCall, HttpProtocol
from modelet.protocols.json.codec import dump
from modelet.protocols.registry import http_protocols
from modelet.server import cors
from modelet.server.identity import HTTP_HEADER, refuse_http
from modelet.server.probes import Pages
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.server.telemetry.observers import RequestObserver, RequestRecord
from modelet.serving.catalog import Catalog
from modelet.timeline import Timeline, current_timeline
from modelet.transport import limits
from modelet.transport.http.compression import accepted_encoding, deflate, inflate

logger = logging.getLogger(__name__)

UNEXPECTED = "The server failed unexpectedly. Its log has the details."


class App:
    """Each method gives a reply's body, and leaves its status and headers in the call."""

    def __init__(
        self,
        catalog: Catalog,
        metrics: Metrics,
        settings: ServerSettings,
        *,
        has_admin_port: bool,
        observers: Sequence[RequestObserver] = (),
    ) -> None:
        """With no admin port, the admin routes share the port of the others."""
        self._catalog = catalog
        self._metrics = metrics
        self._witnesses = observers
        self._pages = Pages(catalog, metrics, settings)
        self._has_admin_port = has_admin_port
        self._allows_any_origin = settings.tensorflow.cors
        self._has_tokens = settings.tokens is not None
        self._revision = settings.revision and settings.revision.encode()
        protocols = http_protocols(settings.tensorflow)
        self._nameless = replace(protocols[0], name="", status_codes=STATUS_CODES)
        """Only to count and log the refusal of a request that is no protocol's."""

        @lru_cache(maxsize=256)
        def protocol_of(path: str) -> HttpProtocol | None:
            return next((each for each in protocols if each.claims(path)), None)

        self.protocol_of = protocol_of

    async def admin(self, call: HttpCall) -> bytes:
        if HTTP_HEADER in call.headers:
            return refuse_http(call)
        return await self._page(call, public=False, admin=True)

    async def public(self, call: HttpCall) -> bytes:
        if HTTP_HEADER in call.headers:  # A pod has taken off the one that names its own route.
            return refuse_http(call)
        if self._allows_any_origin:
            cors.allow_any_origin(call, with_token=self._has_tokens)
        if call.method == "OPTIONS" and cors.is_under_v1(call) and not call.refusal:
            return cors.preflight(call)
        protocol = self.protocol_of(call.path)
        if protocol is None:
            if not call.refusal:
                return await self._page(call, public=True, admin=not self._has_admin_port)
            protocol = self._nameless

        headers, inflated = call.headers, 0
        request_id = headers.get(b"x-request-id")
        request = Timeline(perf_counter(), request_id.decode("latin-1") if request_id else None)
        current_timeline.set(request)
        try:
            if call.refusal or len(call.body) > LIMITS.body_bytes:
                raise call.refusal or limits.body_too_large()
            if encoding := headers.get(b"content-encoding"):
                sent = len(call.body)
                call.body = inflate(call.take_body(), encoding, strict=protocol.compresses)
                BODIES.take(len(call.body), held=sent)
                inflated = len(call.body)
            body = await protocol.answer(self._catalog, call)
            if protocol.compresses and b"accept-encoding" in headers:
                body = _compressed(call, body)
        except Exception as error:
            body = _failure(call, error, protocol.status_codes)
        finally:
            if inflated:
                BODIES.release(inflated)

        model, call.model = call.model, None  # A slow reader must not keep a version loaded.
        name, operation, status, ended = (
            protocol.name,
            call.operation,
            call.reply_status,
            perf_counter(),
        )
        self._metrics.answered(name, operation, model, status, request, ended)
        if self._witnesses:
            header = partial(_text_of, headers)
            for observer in self._witnesses:
                observer(RequestRecord(name, operation, model, status, request, ended, header))
        if model:
            call.reply_headers += b"modelet-model-version: %d\r\n" % model.version
        if self._revision:
            call.add_header(b"modelet-revision", self._revision)
        if request.request_id:
            call.add_header(b"x-request-id", request.request_id.encode("latin-1"))
        return body

    async def _page(self, call: HttpCall, *, public: bool, admin: bool) -> bytes:
        current_timeline.set(None)  # The connection's last request has left its own.
        try:
            if call.refusal:
                raise call.refusal
            return await self._pages.answer(call, public=public, admin=admin)
        except Exception as error:
            return _failure(call, error, STATUS_CODES)


def _text_of(headers: Mapping[bytes, bytes], name: str) -> str:
    return headers.get(name.encode(), b"").decode("latin-1")


def _failure(call: HttpCall, error: Exception, codes: Mapping[type[RequestError], int]) -> bytes:
    call.reply_type = JSON
    if not isinstance(error, RequestError):
        logger.error("%s %r failed", call.method, call.path, exc_info=error)
        call.reply_status = 500
        return dump({"error": UNEXPECTED})
    call.reply_status = codes.get(type(error), 500)
    if isinstance(error, QueueFull | QueueTimeout):
        call.add_header(b"retry-after", b"1")
    if isinstance(error, Unauthenticated):
        call.add_header(b"www-authenticate", b"Bearer")
    if call.reply_status == 500:
        logger.error("%s", error)
    error.__traceback__ = None  # It holds the call, which holds a refusal.
    return dump({"error": str(error)})


def _compressed(call: HttpCall, body: bytes) -> bytes:
    encoding = accepted_encoding(call.headers[b"accept-encoding"])
    if encoding is None:
        return body
    call.add_header(b"content-encoding", encoding)
    return deflate(body, encoding)
