"""Takes each call, HTTP or gRPC, through the same steps to its reply.

The steps stand in a row in one function, as each layer of middleware would cost a small model time.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from time import perf_counter

from modelet.budget import REQUEST_BYTES, UNMETERED, Account, current_account
from modelet.errors import UNEXPECTED, RequestError
from modelet.limits import LIMITS
from modelet.offload import offload
from modelet.protocols.common import allow_any_origin
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.server import identity
from modelet.server.routes import admin_routes, admin_table, public_table
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.capture import Capture
from modelet.server.telemetry.load_meter import LoadMeter
from modelet.server.telemetry.metrics import Metrics
from modelet.server.telemetry.observers import RequestObserver, RequestRecord
from modelet.server.tokens import TokenAuth
from modelet.serving.catalog import Catalog
from modelet.spec import pod_api
from modelet.timeline import Timeline, current_timeline, new_request_id
from modelet.transport import limits
from modelet.transport.compression import accepted_encoding, deflate, inflate
from modelet.transport.grpc.call import GrpcCall, Metadata
from modelet.transport.grpc.stream import SHORT_BYTES
from modelet.transport.http.call import HttpCall

logger = logging.getLogger(__name__)


class Dispatcher:
    """Create it as the server begins to listen, since a pod's load is counted from then."""

    def __init__(
        self,
        catalog: Catalog,
        metrics: Metrics,
        settings: ServerSettings,
        *,
        has_admin_port: bool,
        observers: Sequence[RequestObserver] = (),
        capture: Capture | None = None,
    ) -> None:
        """With no admin port, the admin routes share the port of the others."""
        self._catalog = catalog
        self._metrics = metrics
        self._observers = observers
        self._capture = capture
        metrics.captures = capture.writer if capture else None
        self._allows_cors = cors = settings.tensorflow.cors
        self._revision = settings.revision
        self._identity = pod = settings.identity
        self._meter = LoadMeter() if pod else None
        self.canary = None
        if pod and pod.canary:
            from modelet.server.canary.router import CanaryRouter

            self.canary = CanaryRouter(pod.canary, metrics, settings.certificate)
        admin = admin_routes(metrics, settings, self._read_load if pod else None)
        self._admin_table = admin_table(admin)
        self.table = public_table(settings, () if has_admin_port else admin)
        self._find = self.table.find
        tokens = settings.tokens
        self.auth = TokenAuth(tokens, self.table, allows_cors=cors) if tokens else None

    async def dispatch(self, call: Call) -> bytes:
        """The reply's body. Its status and headers are left in the call."""
        match, headers = self._find(call.method, call.path), call.headers
        route, protocol, call.params = match.route, match.protocol, match.params

        # Identity
        if identity.HEADER in headers and not identity.accepts(self._identity, call):
            return identity.MISDIRECTED_BODY

        request_id = headers.get(b"x-request-id")
        timeline = Timeline(perf_counter(), request_id.decode("latin-1") if request_id else None)
        timeline.caller = partial(_caller_of, call)
        if self._observers:
            timeline.steps = []
        if capture := self._capture:
            timeline.request_id = timeline.request_id or new_request_id()
        request = response = None  # The bodies, uncompressed, for capture and a canary.
        account = Account(len(call.body))  # An HTTP body is on its connection's account.
        current_timeline.set(timeline)
        current_account.set(account)
        meter, is_admitted, is_answered = None, False, False
        follow_up = None
        try:
            if call.read_error:
                raise call.read_error

            # Token
            if self.auth and (error := self.auth.check(call)):
                raise error

            # Memory budget
            if type(call) is GrpcCall:
                await call.read_body()
                timeline.arrived = perf_counter()
            elif len(call.body) > LIMITS.body_bytes:
                raise limits.body_too_large()
            if route.kind == "probe" and len(call.body) <= SHORT_BYTES:
                current_account.set(UNMETERED)  # Probes are answered under any load.
            else:
                account.take(REQUEST_BYTES)
            is_admitted = True

            # Load
            if match.is_use and (meter := self._meter):
                meter.enter()

            # Canary. It counts and logs what it answers.
            if self.canary and self.canary.is_active:
                routed = await self.canary.route(match, call)
                if isinstance(routed, bytes):
                    return routed
                follow_up = routed

            # Answer
            if b"content-encoding" in headers and protocol.name and type(call) is HttpCall:
                encoding = headers[b"content-encoding"]
                call.body = await offload(inflate, call.take_body(), encoding, protocol.compresses)
            if capture and capture.wants(match, call):
                request = call.body
            body = response = await route.answer(self._catalog, call)
            if protocol.compresses and b"accept-encoding" in headers and type(call) is HttpCall:
                body = await _compressed(call, body)
            is_answered = True

        # Error
        except Exception as failure:
            body = response = _error_reply(match, call, failure)

        # All that a request holds is given back here, even if it is cancelled.
        finally:
            if follow_up:
                follow_up(response)
            account.close()  # The transport has its own for the reply.
            # Its run may yet crash a worker, and its caller is then named.
            may_still_run = call.leases and not is_answered
            timeline.caller = partial(str, _caller_of(call)) if may_still_run else str
            if meter:
                meter.leave()
            for leases in call.leases:
                leases.release()
            model, call.model = call.model, None  # A slow reader must not keep its memory.

        if self._allows_cors and type(call) is HttpCall:
            allow_any_origin(call, with_token=self.auth is not None)
        if is_admitted and not protocol.name:
            if capture and timeline.request_id:
                call.add_header(b"x-request-id", timeline.request_id.encode("latin-1"))
            return body

        # Observers. An HTTP request that never reached its route counts under no operation.
        operation = route.operation if is_admitted or type(call) is GrpcCall else ""
        status, ended = call.reply_status, perf_counter()
        self._metrics.answered(protocol.name, operation, model, status, timeline, ended)
        if self._observers or request is not None:
            header = partial(_text_of, headers)
            record = RequestRecord(protocol.name, operation, model, status, timeline, ended, header)
            for observer in self._observers:
                observer(record)
            if capture and request is not None:
                capture.record(match, call, record, request, response or b"")
        lines, metadata = _version_headers(model and model.version, self._revision)
        if type(call) is GrpcCall:
            call.add_metadata(metadata)
        elif type(call) is HttpCall:
            call.reply_headers += lines
        if timeline.request_id:  # Last, as the access log may have made one up.
            call.add_header(b"x-request-id", timeline.request_id.encode("latin-1"))
        return body

    async def dispatch_admin(self, call: HttpCall) -> bytes:
        """The admin port asks for no token, and its requests are neither load nor counted."""
        if not identity.accepts(self._identity, call):
            return identity.MISDIRECTED_BODY
        match = self._admin_table.find(call.method, call.path)
        try:
            if call.read_error:
                raise call.read_error
            return await self._admin_table.answer(self._catalog, call)
        except Exception as error:
            return _error_reply(match, call, error)

    def _read_load(self) -> pod_api.Load:
        assert self._meter
        assert self._identity
        load = self._meter.read(self._identity.own)
        return load.model_copy(update=self.canary.report()) if self.canary else load


@lru_cache(maxsize=256)
def _version_headers(version: int | None, revision: str | None) -> tuple[bytes, Metadata]:
    """For HTTP and for gRPC. Spelling them out for each request would cost a small model time."""
    known = {"modelet-model-version": version, "modelet-revision": revision or None}
    pairs = [
        (name.encode(), str(value).encode()) for name, value in known.items() if value is not None
    ]
    return b"".join(b"%b: %b\r\n" % pair for pair in pairs), tuple(pairs)


def _error_reply(match: Match, call: Call, error: Exception) -> bytes:
    if not isinstance(error, RequestError):
        logger.error("%s %r failed", call.method, call.path, exc_info=error)
        return match.error_reply(call, RequestError(UNEXPECTED))
    if type(error) not in match.status_codes:
        logger.error("%s", error)
    error.__traceback__ = None  # Its frames hold the error, and so would keep the call.
    return match.error_reply(call, error)


async def _compressed(call: HttpCall, body: bytes) -> bytes:
    encoding = accepted_encoding(call.headers[b"accept-encoding"])
    if encoding is None:
        return body
    body = await offload(deflate, body, encoding)
    call.add_header(b"content-encoding", encoding)
    return body


def _caller_of(call: Call) -> str:
    """Behind a proxy, that includes the address that the proxy saw, which it puts last."""
    forwarded_for = _text_of(call.headers, "x-forwarded-for").rpartition(",")[2].strip()
    return f"{call.peer_address().removeprefix('::ffff:')} {forwarded_for[:64]}".strip()


def _text_of(headers: Mapping[bytes, bytes], name: str) -> str:
    return headers.get(name.encode(), b"").decode("latin-1")
