"""Carries a request through a protocol in plain ASGI, several times faster than a FastAPI route."""

import logging
import time

from starlette.types import Receive, Scope, Send

from modelet.errors import QueueFull, QueueTimeout, RequestError, TooLarge
from modelet.protocols.http import JSON, Call, HttpProtocol
from modelet.protocols.json_codec import dump
from modelet.server.compression import accepted_encoding, deflate, inflate
from modelet.server.metrics import Metrics
from modelet.serving.catalog import Catalog

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 2**20
UNEXPECTED = "The server failed unexpectedly. Its log has the details."


class _CallerLeft(Exception):
    pass


class InferenceRoutes:
    def __init__(self, catalog: Catalog, metrics: Metrics, revision: str | None) -> None:
        self._catalog = catalog
        self._metrics = metrics
        self._headers = [(b"modelet-revision", revision.encode())] if revision else []

    async def handle(
        self, protocol: HttpProtocol, scope: Scope, receive: Receive, send: Send
    ) -> None:
        started = time.perf_counter()
        received = dict(scope["headers"])
        call = Call(scope["method"], scope["path"], received)
        content_type = JSON
        headers = self._headers.copy()
        try:
            call.body = await _read_body(received, receive)
            if encoding := received.get(b"content-encoding"):
                call.body = inflate(call.body, encoding, limit=MAX_BODY_BYTES)
            body = await protocol.answer(self._catalog, call)
            status, content_type = call.reply_status, call.reply_type
            headers += call.reply_headers
            if protocol.compresses and (accepted := received.get(b"accept-encoding")):
                body = _compressed(body, accepted, headers)
        except _CallerLeft:
            return
        except RequestError as error:
            status, body = protocol.status_codes.get(type(error), 500), dump({"error": str(error)})
            if isinstance(error, QueueFull | QueueTimeout):
                headers.append((b"retry-after", b"1"))
            if status == 500:
                logger.error("%s", error)
        except Exception:
            logger.exception("%s %r failed", call.method, call.path)
            status, body = 500, dump({"error": UNEXPECTED})

        headers += [(b"content-type", content_type), (b"content-length", b"%d" % len(body))]
        if call.model:
            headers.append((b"modelet-model-version", b"%d" % call.model.version))
        if b"x-request-id" in received:
            headers.append((b"x-request-id", received[b"x-request-id"]))
        seconds = time.perf_counter() - started
        self._metrics.answered(protocol.name, call.operation, call.model, status, seconds)
        call.model = None  # A caller that is slow to read must not keep a version loaded.
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _compressed(body: bytes, accepted: bytes, headers: list[tuple[bytes, bytes]]) -> bytes:
    encoding = accepted_encoding(accepted)
    if encoding is None:
        return body
    headers.append((b"content-encoding", encoding))
    return deflate(body, encoding)


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    declared = int(headers.get(b"content-length", 0))
    chunks, size = [], 0
    while max(size, declared) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise _CallerLeft
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if not message.get("more_body") and size <= MAX_BODY_BYTES:
            return b"".join(chunks)
    raise TooLarge(f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send fewer rows at a time.")
