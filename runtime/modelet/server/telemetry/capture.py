"""Chooses the requests to capture, and makes a record of each once it is answered."""

import logging
import random
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

from modelet.errors import QueueFull
from modelet.protocols.captures import (
    INFERENCE_HEADER,
    REQUEST_HEADERS,
    CapturedRequest,
    stored_query,
)
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.server import identity
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.capture_writer import CaptureWriter
from modelet.server.telemetry.observers import RequestRecord
from modelet.serving.model import ServedModel
from modelet.storage.destinations import open_destination
from modelet.transport.grpc.call import GrpcCall, StatusCode

logger = logging.getLogger(__name__)

_GRPC_NUMBERS = {code: number for number, code in enumerate(StatusCode)}
_JSON_LENGTH = re.compile(rb"^%b: (\d+)" % INFERENCE_HEADER, re.MULTILINE)


class Capture:
    """For the event loop. Nothing here waits, or fails a request."""

    def __init__(self, writer: CaptureWriter, settings: ServerSettings) -> None:
        assert settings.capture
        self.writer = writer
        self._share = settings.capture.percent / 100
        self._revision = settings.revision or ""
        self._identity = settings.identity

    def wants(self, match: Match, call: Call) -> bool:
        """Ask before the route answers, as decoding lets go of the body."""
        is_callers = match.route.kind == "inference" and not identity.is_copy(self._identity, call)
        return is_callers and random.random() < self._share

    def record(
        self,
        match: Match,
        call: Call,
        answered: RequestRecord,
        request: bytes | memoryview,
        response: bytes,
    ) -> None:
        """Both bodies are uncompressed."""
        if identity.HEADER in call.headers and call.reply_status == match.status_codes[QueueFull]:
            return  # Whoever forwarded it tries elsewhere, and it is recorded there.
        model, seconds = answered.model, answered.ended - answered.timeline.arrived
        fields: dict[str, str] = {}
        if isinstance(call, GrpcCall):
            status, error = _GRPC_NUMBERS[call.reply_status], call.reply_details
            ok = call.reply_status == StatusCode.OK
        else:
            status, ok = call.reply_status, call.reply_status < 400
            error = "" if ok else response.decode(errors="replace")
            for key, name in REQUEST_HEADERS.items():
                if name in call.headers:
                    fields[key] = call.headers[name].decode("latin-1")
            if call.query:
                is_python = isinstance(model, ServedModel) and model.source.spec.runs_python
                fields["query"] = stored_query(call.query, has_python_adapter=is_python)
            fields["response_content_type"] = call.reply_type.decode()
            if length := _JSON_LENGTH.search(call.reply_headers):
                fields["response_inference_header_content_length"] = length[1].decode()
        captured = CapturedRequest(
            timestamp=datetime.now(UTC) - timedelta(0, seconds),
            request_id=answered.timeline.request_id or "",
            protocol=answered.protocol,
            operation=answered.operation,
            method=call.method,
            path=call.path,
            model=model.name if model else "",
            version=model.version if model else None,
            digest=model.digest if isinstance(model, ServedModel) else "",
            revision=self._revision,
            canary=bool(self._identity and not self._identity.canary),
            ok=ok,
            status=status,
            error=error.encode(errors="backslashreplace").decode(),  # It may quote a surrogate.
            seconds=round(seconds, 6),
            request=request,
            response=response,
            **fields,
        )
        texts = (call.path, error, captured.request_id, *fields.values())
        self.writer.add(captured, len(request) + len(response) + sum(map(len, texts)))


@contextmanager
def open_capture(settings: ServerSettings) -> Iterator[Capture | None]:
    """Its end writes what is left."""
    if not (wanted := settings.capture):
        yield None
        return
    with closing(CaptureWriter(open_destination(wanted.place))) as writer:
        logger.info("Capturing %g%% of the inference requests to %s", wanted.percent, wanted.place)
        yield Capture(writer, settings)
