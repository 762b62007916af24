"""Carries a request through a protocol in plain ASGI, several times faster than a FastAPI route."""

import logging
import time

from starlette.types import Receive, Scope, Send

from modelet.errors import InvalidRequest, QueueFull, QueueTimeout, RequestError, TooLarge
from modelet.protocols.http import Call, HttpProtocol
from modelet.protocols.json_codec import dump
from modelet.server.metrics import Metrics
from modelet.serving.model import Catalog

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 2**20
_UNEXPECTED = "The server failed unexpectedly. Its log has the details."


class _CallerLeft(Exception):
    pass


class InferenceRoutes:
    def __init__(self, catalog: Catalog, metrics: Metrics, revision: str | None) -> None:
        self._catalog = catalog
        self._metrics = metrics
        self._headers = [(b"content-type", b"application/json")]
        if revision:
            self._headers.append((b"modelet-revision", revision.encode()))

    async def handle(
        self, protocol: HttpProtocol, scope: Scope, receive: Receive, send: Send
    ) -> None:
        started = time.perf_counter()
        call = Call(scope["method"], scope["path"])
        received = dict(scope["headers"])
        headers = self._headers.copy()
        try:
            call.body = await _read_body(received, receive)
            status, body = 200, await protocol.answer(self._catalog, call)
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
            status, body = 500, dump({"error": _UNEXPECTED})

        headers.append((b"content-length", b"%d" % len(body)))
        if call.model:
            headers.append((b"modelet-model-version", b"%d" % call.model.version))
        if b"x-request-id" in received:
            headers.append((b"x-request-id", received[b"x-request-id"]))
        self._metrics.answered(protocol.name, call, status, time.perf_counter() - started)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


async def _read_body(headers: dict[bytes, bytes], receive: Receive) -> bytes:
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise InvalidRequest("Content-Encoding is not supported. Send the body uncompressed.")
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
