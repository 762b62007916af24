"""The stored form of captured requests: gzipped JSON Lines, in a folder for each day.

Every line has the same flat keys, each of one type, so that pandas and DuckDB see one table.
Keys are only ever added. `FORMAT` rises if one changes its meaning.
"""

import base64
import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import IO, Any
from urllib.parse import unquote_to_bytes

import orjson

from modelet.errors import ModeletError
from modelet.offload import PIECE_BYTES, cut
from modelet.protocols.routes import Call
from modelet.transport.grpc.call import GRPC, GrpcCall
from modelet.transport.http.call import HttpCall

FORMAT = 1

INFERENCE_HEADER = b"inference-header-content-length"
REQUEST_HEADERS = {
    "content_type": b"content-type",
    "accept": b"accept",
    "inference_header_content_length": INFERENCE_HEADER,
}
"""All that a route reads, by their keys in a record. No other header is ever stored."""

# All that a route reads of a query. A Python adapter may read any name.
_PARAMETERS = {b"model", b"signature_name"}
_CREDENTIAL = re.compile(
    rb"(?:x|api|access|auth|id|client|subscription|[-_])*(?:key|token|secret)"
    rb"|auth|authorization|jwt|password|sig|signature|x-(?:amz|goog)-.*",
    re.IGNORECASE,
)

_BODIES = ("request", "response")
_BASE64_BYTES = PIECE_BYTES // 3 * 3  # So that only the last piece is padded.
_STAMP = "%Y%m%dT%H%M%S.%fZ"
_FILE_NAME = re.compile(r"(?:^|/)date=[\d-]{10}/(\d{8}T\d{6}\.\d{6}Z)-[\w-]+\.jsonl\.gz\Z")


class BadCapture(ModeletError):
    """A file of captured requests cannot be read."""


@dataclass(slots=True, kw_only=True)  # A frozen one takes three times as long to make.
class CapturedRequest:
    """Text that does not apply is empty. Headers and the query are their bytes as Latin-1."""

    timestamp: datetime
    """When it arrived, in UTC."""
    request_id: str
    protocol: str
    operation: str
    """These two are as in metrics."""
    method: str
    """One of HTTP's, or GRPC."""
    path: str
    """Decoded."""
    query: str = ""
    model: str = ""
    version: int | None = None
    digest: str = ""
    revision: str = ""
    canary: bool = False
    """Whether that revision was a canary's."""
    ok: bool = True
    status: int = 200
    """An HTTP status, or the number of a gRPC one."""
    error: str = ""
    seconds: float = 0.0
    content_type: str = ""
    accept: str = ""
    inference_header_content_length: str = ""
    response_content_type: str = ""
    response_inference_header_content_length: str = ""
    request: bytes | memoryview = b""
    response: bytes | memoryview = b""
    """Both are uncompressed, whatever they were on the wire."""

    def as_call(self) -> Call:
        """The request again, for a route table or a client."""
        headers = {name: getattr(self, key) for key, name in REQUEST_HEADERS.items()}
        if self.method == GRPC:
            return GrpcCall(self.path, body=bytes(self.request))
        sent = {name: text.encode("latin-1") for name, text in headers.items() if text}
        return HttpCall(self.method, self.path, self.query.encode("latin-1"), sent, self.request)

    def encode(self) -> bytes:
        """One line."""
        return b"".join(self.pieces())

    def pieces(self) -> Iterator[bytes]:
        """Of the line. Encoding a long body in one go would hold the GIL."""
        line = dict(zip(_TYPES, _values(self), strict=True))
        line["timestamp"] = self.timestamp.isoformat("T", "microseconds").replace("+00:00", "Z")
        yield b'{"format":%d,%b' % (FORMAT, orjson.dumps(line)[1:-1])
        for key, body in ((b"request", self.request), (b"response", self.response)):
            is_text = self.method != GRPC and _is_text(body)
            yield b',"%b_encoding":"%b","%b":"' % (key, b"text" if is_text else b"base64", key)
            if is_text:
                yield from (orjson.dumps(text)[1:-1] for text in _texts(body))
            else:
                starts = range(0, len(body), _BASE64_BYTES)
                yield from (base64.b64encode(body[at : at + _BASE64_BYTES]) for at in starts)
            yield b'"'
        yield b"}\n"

    @classmethod
    def decode(cls, line: bytes) -> "CapturedRequest":
        """Raises BadCapture, whose message quotes nothing of the line."""
        try:
            stored = orjson.loads(line)
            if stored["format"] > FORMAT:
                raise BadCapture(
                    f"it has format {stored['format']}, and this Modelet reads {FORMAT}. Upgrade it"
                )
            stored["timestamp"] = datetime.fromisoformat(stored["timestamp"]).astimezone(UTC)
            if all(isinstance(stored[key], kind) for key, kind in _TYPES.items()):
                for key in _BODIES:
                    stored[key] = _as_bytes(stored[key], stored[f"{key}_encoding"])
                return cls(**{key: stored[key] for key in (*_TYPES, *_BODIES)})
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise BadCapture("it is not a captured request. Remove the file")


_TYPES: dict[str, Any] = {
    each.name: each.type for each in fields(CapturedRequest) if each.name not in _BODIES
}
_values = attrgetter(*_TYPES)


def stored_query(query: bytes, *, has_python_adapter: bool) -> str:
    """The parameters that may have decided the answer. A gateway may take its token in another."""

    def is_kept(parameter: bytes) -> bool:
        name = unquote_to_bytes(parameter.partition(b"=")[0])
        return not _CREDENTIAL.fullmatch(name) if has_python_adapter else name in _PARAMETERS

    return b"&".join(each for each in query.split(b"&") if is_kept(each)).decode("latin-1")


def _texts(body: bytes | memoryview) -> Iterable[str]:
    return (
        codecs.iterdecode(cut(body), "utf-8") if len(body) > PIECE_BYTES else [str(body, "utf-8")]
    )


def _is_text(body: bytes | memoryview) -> bool:
    try:
        return not any("\0" in text for text in _texts(body))
    except UnicodeDecodeError:
        return False


def _as_bytes(text: str, encoding: str) -> bytes:
    return text.encode() if encoding == "text" else base64.b64decode(text, validate=True)


def read_file(stream: IO[bytes], name: str) -> Iterator[CapturedRequest]:
    """In the order in which they were answered. `name` is for the message of a BadCapture."""
    try:
        with gzip.open(stream) as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield CapturedRequest.decode(line)
                except BadCapture as error:
                    raise BadCapture(f"Cannot read line {number} of {name}: {error}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise BadCapture(f"{name} is not a whole gzip file. Remove it.") from None


def folder_name(day: date) -> str:
    """As a Hive partition, which query engines turn into a column."""
    return f"date={day:%Y-%m-%d}"


def file_name(newest: datetime, writer: str) -> str:
    """Its path below the capture's URI. All of its requests are of one day, and none is newer.

    `writer` tells it from every other file. Paths sort by time.
    """
    return f"{folder_name(newest)}/{newest:{_STAMP}}-{writer}.jsonl.gz"


def newest_in(path: str) -> datetime | None:
    """The time in a file's path. None for any other file, such as one that is being written."""
    try:
        found = _FILE_NAME.search(path)
        return datetime.strptime(found[1], _STAMP).replace(tzinfo=UTC) if found else None
    except ValueError:
        return None
