import gzip
import io
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from modelet.protocols.captures import BadCapture, CapturedRequest, file_name, newest_in, read_file

# Users keep files like this, so never change it. A later format gets lines of its own.
FORMAT_1 = (
    b'{"format":1,"timestamp":"2026-03-01T23:59:58.000000Z","request_id":"a1","protocol":'
    b'"open_inference","operation":"infer","method":"POST","path":"/v2/models/iris/infer","query":'
    b'"top=%C3%A9","model":"iris","version":3,"digest":"sha256:ab","revision":"iris-x7","ok":true,'
    b'"canary":false,"status":200,"error":"","seconds":0.25,"content_type":"application/octet-stream",'
    b'"accept":"*/*","inference_header_content_length":"2",'
    b'"response_content_type":"application/json","response_inference_header_content_length":"",'
    b'"request_encoding":"base64","request":"e30A/w==","response_encoding":"text",'
    b'"response":"{\\"label\\": \\"\xc3\xa9\\"}\\n"}\n'
)
RECORD = CapturedRequest(
    timestamp=datetime(2026, 3, 1, 23, 59, 58, tzinfo=UTC),
    request_id="a1",
    protocol="open_inference",
    operation="infer",
    method="POST",
    path="/v2/models/iris/infer",
    query="top=%C3%A9",
    model="iris",
    version=3,
    digest="sha256:ab",
    revision="iris-x7",
    seconds=0.25,
    content_type="application/octet-stream",
    accept="*/*",
    inference_header_content_length="2",
    response_content_type="application/json",
    request=b"{}\0\xff",
    response='{"label": "é"}\n'.encode(),
)


def read(content):
    return list(read_file(io.BytesIO(content), "a.jsonl.gz"))


def changed(**keys):
    return json.dumps(json.loads(FORMAT_1) | keys).encode()


def test_the_first_format_is_read_and_written():
    assert read(gzip.compress(FORMAT_1)) == [RECORD]
    assert json.loads(RECORD.encode()).items() >= json.loads(FORMAT_1).items()


def test_a_key_that_a_later_release_adds_is_passed_over():
    assert CapturedRequest.decode(changed(later=1)) == RECORD


@pytest.mark.parametrize(
    ("method", "body", "encoding"),
    [
        ("POST", b"", "text"),
        ("POST", b"\xef\xbb\xbfa,b\r\n\xe2\x80\xa8", "text"),
        ("POST", b"\xed\xa0\x80", "base64"),
        ("POST", bytes(8), "base64"),
        ("GRPC", b"\n\x04iris", "base64"),
        ("POST", '€"'.encode() * 2**16 + "€".encode() * 2**16, "text"),
        ("POST", b"a" * 2**18 + b"\xe2", "base64"),
    ],
    ids=["empty", "csv", "surrogate", "zeros", "grpc", "long", "long and cut"],
)
def test_a_body_comes_back_exactly_and_is_text_where_it_can_be(method, body, encoding):
    line = replace(RECORD, method=method, request=memoryview(body)).encode()

    assert json.loads(line)["request_encoding"] == encoding
    assert line.count(b"\n") == 1
    assert CapturedRequest.decode(line).as_call().body == body


def test_a_record_gives_its_request_again():
    call = RECORD.as_call()

    assert (call.method, call.path, call.query) == ("POST", RECORD.path, b"top=%C3%A9")
    assert call.headers == {
        b"content-type": b"application/octet-stream",
        b"accept": b"*/*",
        b"inference-header-content-length": b"2",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(FORMAT_1)[:-9], "a.jsonl.gz is not a whole gzip file"),
        (FORMAT_1, "a.jsonl.gz is not a whole gzip file"),
        (gzip.compress(FORMAT_1 + b"[]"), "line 2 of a.jsonl.gz: it is not a captured request"),
        (gzip.compress(changed(ok="yes")), "it is not a captured request"),
        (gzip.compress(changed(request="e30A/w=!")), "it is not a captured request"),
        (gzip.compress(changed(format=2)), "it has format 2, and this Modelet reads 1. Upgrade"),
    ],
    ids=["cut", "plain", "list", "type", "base64", "newer"],
)
def test_a_file_that_cannot_be_read_is_named(content, message):
    with pytest.raises(BadCapture, match=message):
        read(content)


def test_paths_sort_by_time_and_tell_it():
    times = [RECORD.timestamp + timedelta(seconds=each) for each in (0, 0.5, 2, 86400 * 300)]
    paths = [file_name(each, writer) for each, writer in zip(times, "dcba", strict=True)]

    assert paths[0] == "date=2026-03-01/20260301T235958.000000Z-d.jsonl.gz"
    assert paths == sorted(paths)
    assert [newest_in(f"logs/{each}") for each in paths] == times
    assert newest_in(f"{paths[0]}.part") is newest_in("date=2026-03-01/notes.jsonl.gz") is None
