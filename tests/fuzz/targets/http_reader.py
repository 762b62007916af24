"""The HTTP reader must give the same requests, however the network splits the bytes."""

from unittest.mock import patch

from modelet.transport.http import reader as http_reader
from tests.fuzz.target import Target

_POST = b"POST /v1/models/m:predict?a=1 HTTP/1.1\r\nHost: a\r\n"
_SIZED = b"Content-Length: 12\r\n\r\nhello, world"
_CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n2;a=b\r\nhi\r\n1\r\n!\r\n0\r\nTrailer: a\r\n\r\n"
_UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n"
_GET = b"GET /a%20b HTTP/1.1\r\nAccept: a\r\naccept: b \r\nEmpty:\r\n\r\n"
_STREAMS = (
    _GET,
    _POST + _SIZED + _GET,
    (_POST + _SIZED) * 3,
    _POST + _CHUNKED + _GET,
    _POST + _UPGRADE + _SIZED + _GET,
    _POST + _UPGRADE + _CHUNKED + _GET,
    _POST + b"Connection: close\r\n" + _SIZED + _GET,
    _POST + b"Expect: 100-continue\r\nContent-Length: 002\r\n\r\n{}",
    b"GET http://a:1/b#c HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + _GET,
)
WORDS = [
    *(
        b"\r\n",
        b"\r\n\r\n",
        b"0\r\n\r\n",
        b"HTTP/1.0",
        b"HTTP/2.0",
        b"HEAD",
        b"OPTIONS",
        b"CONNECT",
    ),
    *(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"%ff", b"%00", b"%0d%0a", b"99999999999", b"gzip, "),
    *(b"Content-Length: 9\r\n", b"Transfer-Encoding: chunked\r\n", b"Transfer-Encoding:\r\n"),
    *(b"Connection: close\r\n", b"Connection: upgrade\r\n", b"Upgrade: a\r\n", b"\t"),
]


def read(stream, step):
    """The requests in `stream`, when it comes `step` bytes at a time."""
    reader = http_reader.RequestReader()
    while stream and not reader.has_stopped:
        count = min(step, len(stream), len(reader.room))
        reader.room[:count], stream = stream[:count], stream[count:]
        reader.filled(count)
    calls = list(reader.whole)
    reader.close()
    return calls


def _answered(calls):
    """What a connection acts on. Which of two faults in a request is named does not matter."""
    for call in calls:
        if call.read_error:
            yield "refused"
        else:
            yield call.method, call.url, call.headers, bytes(call.body), call.keep_alive
        if call.read_error or not call.keep_alive:
            return


def _check(served, step, stream):
    # A short body then gets room of its own, as a long one does.
    with patch.object(http_reader, "_DIRECT_BYTES", range(8, 2**12)):
        whole, split = (list(_answered(read(stream, each))) for each in (len(stream), step))
        # A read that is one whole request may be taken for a repeat of the last.
        thirds = list(_answered(read(stream, len(stream) // 3 + (len(stream) < 3))))
    assert split == whole == thirds, (step, split, whole, thirds)
    return bool(whole) and "refused" not in whole


TARGET = Target([(step, each) for step in (1, 7, 64) for each in _STREAMS], _check, words=WORDS)
