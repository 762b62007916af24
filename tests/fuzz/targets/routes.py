"""Paths, queries and headers. None that a caller makes up may become a metric's label."""

import gzip

from tests.fuzz.reshaping import NAMES
from tests.fuzz.target import Target
from tests.fuzz.targets.http_reader import WORDS, read

_ROWS = b'{"instances": [[1, 2]]}'
_INFER = b'{"inputs": [{"name": "x", "datatype": "BOOL", "shape": [1], "data": [true]}]}'
_REQUESTS = (
    ("GET /v1/models/table/versions/1", "X-Request-Id: a", b""),
    ("GET /v1/models/table/metadata", "Origin: http://a", b""),
    ("GET /v2/models/table/versions/1/config", "Accept-Encoding: gzip;q=0.5, deflate", b""),
    ("GET /v2/models/int8/ready", "", b""),
    ("GET /v2/models/str", "", b""),
    ("GET /v2/health/ready", "", b""),
    ("GET /v1", "", b""),
    ("GET /info?model=embedder", "", b""),
    ("GET /", "Accept: text/html", b""),
    ("GET /page/model.json?name=table&version=1", "", b""),
    ("GET /docs/swagger-ui.css", "Range: bytes=0-9\r\nIf-Range: a", b""),
    ("GET /openapi.json?model=bool", "", b""),
    ("GET /openapi/example?model=table&operation=predict&index=0", "", b""),
    ("GET /models/table/swagger.json", "", b""),
    ("OPTIONS /v1/models/table:predict", "Origin: http://a", b""),
    ("POST /v1/models/table/versions/01:predict", "", _ROWS),
    ("POST /v1/models/table:predict", "Content-Encoding: gzip", gzip.compress(_ROWS, mtime=0)),
    ("POST /models/table/value/predict/", "", _ROWS),
    ("POST /v2/models/bool/infer", f"Inference-Header-Content-Length: {len(_INFER)}", _INFER),
    ("POST /v1/serving/text?a=1&b=%C3%A9", "Content-Type: a/b+json; charset=a", b'{"text": "a"}'),
)
_OPERATIONS = {
    *("", "predict", "classify", "regress", "status", "metadata", "list"),
    *("infer", "ready", "config", "health", "index", "server_metadata", "embed", "rerank"),
}


def _stream(line, headers, body):
    head = [f"{line} HTTP/1.1", f"Content-Length: {len(body)}", *filter(None, [headers])]
    return "\r\n".join([*head, "", ""]).encode() + body


def _check(served, route, stream):
    statuses = []
    for call in read(stream, len(stream)):
        statuses.append(served.answer(call)[0])
        assert served.table.find(call.method, call.path).route.operation in _OPERATIONS, call
    return 200 in statuses


_WORDS = [
    *WORDS,
    *(name.encode() for name in NAMES if name),
    *(b"/versions/", b"/labels/", b"/metadata", b":classify", b"/load", b"/status", b"%C2%B2"),
    *(b"Range: bytes=", b"0-0,5-", b"Content-Encoding: ", b"deflate", b";q=", b"nan", b"%2F"),
]

TARGET = Target([(None, _stream(*each)) for each in _REQUESTS], _check, words=_WORDS)
