import pytest

from modelet.transport.http.reader import RequestReader

HEAD = b"POST /a%20b?q=1 HTTP/1.1\r\nHost: h\r\nContent-Length: N\r\nX-Odd: 5%b \r\n\r\n"


def request(body, head=HEAD):
    return head.replace(b": N", b": %d" % len(body)) + body


def read(reader, *pieces):
    for piece in pieces:
        reader.room[: len(piece)] = piece
        reader.filled(len(piece))
    calls = [
        (c.method, c.url, c.path, c.query, c.headers, c.body, c.keep_alive, c.is_http_10)
        if not c.read_error
        else str(c.read_error)
        for c in reader.whole
    ]
    reader.whole.clear()
    reader.release()
    return calls


def test_a_repeated_head_is_not_parsed_again_whatever_the_length(monkeypatch):
    expected = read(RequestReader(), request(b"a longer\r\n\r\nbody"))
    reader = RequestReader()
    read(reader, request(b"one"))[0][4].clear()  # Whoever answers may change the headers.
    monkeypatch.delattr(RequestReader, "_parse")
    for _ in range(8):
        (call,) = read(reader, request(b"a longer\r\n\r\nbody"))
        assert [call] == expected
        call[4].clear()


@pytest.mark.parametrize(
    "pieces",
    [
        [request(b"")],
        [request(b"two")[:-1], b"o"],
        [request(b"two")[:-3], b"two"],
        [request(b"two") + request(b"three")],
        [request(b"two") + b"junk\r\n\r\n"],
        [request(b"two", HEAD.replace(b"Host: h", b"Host: i"))],
        [request(b"two", HEAD.replace(b"1.1", b"1.0"))] * 2,
        [request(b"two", HEAD.replace(b"Host: h", b"Connection: close"))] * 2,
        [request(b"two", HEAD.replace(b"Host: h", b"Connection: Upgrade\r\nUpgrade: h2c"))] * 2,
        [request(b"two", HEAD.replace(b"Host: h", b"Transfer-Encoding: chunked"))] * 2,
        # What looks like the last request is the body, or the rest of the head, of another.
        [request(request(b"one"))[: -len(request(b"one"))], request(b"one")],
        [b"P", request(b"one")],
        [request(b"one") + b"P", request(b"one")],
    ],
)
def test_what_follows_a_request_is_read_as_the_parser_alone_would(pieces):
    reader = RequestReader()
    read(reader, request(b"one"))
    bytewise = [bytes([byte]) for byte in b"".join(pieces)]
    assert read(reader, *pieces) == read(RequestReader(), *bytewise)
