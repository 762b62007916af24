"""Compressed request and reply bodies."""

import zlib

from modelet.budget import take
from modelet.errors import InvalidRequest, TooLarge, quoted
from modelet.limits import LIMITS
from modelet.offload import PIECE_BYTES, collected, cut, joined, leave_loop

# zlib's window sizes for each wrapping.
_ENCODINGS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
_OTHER_COMPRESSIONS = (b"br", b"zstd", b"compress", b"lz4", b"snappy")
_NOT_COMPRESSED = (b"identity", b"utf-8")
_FIRST_BYTES = {b"\x1f": b"gzip", b"\x78": b"deflate"}


def inflate(
    body: bytes | memoryview, encoding: bytes, strict: bool = True, most: int | None = None
) -> bytes | memoryview:
    """Stops at the limit, or at `most` bytes, however much more the body would expand to.

    Unless `strict`, an unknown encoding is taken for a mistake, which TensorFlow Serving forgives.
    That is safe only where a compressed body could not pass for a request.
    """
    encoding = encoding.strip().lower().removeprefix(b"x-")
    if encoding in _NOT_COMPRESSED or not (encoding and body):
        return body
    if encoding not in _ENCODINGS:
        if not (strict or encoding in _OTHER_COMPRESSIONS or b"," in encoding):
            return body
        name = quoted(encoding.decode("latin-1"))
        raise InvalidRequest(f"Content-Encoding {name} is not supported. Use gzip or deflate.")
    if len(body) > PIECE_BYTES:
        leave_loop()
    stream, inflated = zlib.decompressobj(_ENCODINGS[encoding]), bytearray()
    try:
        for piece in cut(body):
            while more := stream.decompress(piece, PIECE_BYTES):
                if len(inflated) + len(more) > (most or LIMITS.body_bytes):
                    limit = f"{most // 2**20} MiB" if most else LIMITS.body_text
                    raise TooLarge(f"The body inflates to over {limit}. Send fewer rows at a time.")
                take(len(more))
                inflated += more
                piece = stream.unconsumed_tail
            if stream.unused_data:
                break
    except zlib.error as error:
        raise InvalidRequest(f"The body is not valid {encoding.decode()}: {error}.") from error
    if not stream.eof or stream.unused_data:
        raise InvalidRequest(f"The body is not one whole {encoding.decode()} stream.")
    return bytes(inflated) if len(inflated) <= PIECE_BYTES else memoryview(inflated)


def guessed_encoding(body: bytes) -> bytes | None:
    """By its first byte, for a body that would otherwise begin as JSON does."""
    return _FIRST_BYTES.get(body[:1])


def accepted_encoding(accept_encoding: bytes) -> bytes | None:
    """The one that the caller prefers among those that we have."""
    best, best_weight = None, 0.0
    for offer in accept_encoding.lower().replace(b" ", b"").split(b","):
        name, _, weight = offer.partition(b";q=")
        try:
            value = float(weight or 1)
        except ValueError:
            continue
        if value > best_weight and name in (*_ENCODINGS, b"identity"):
            best, best_weight = name, value
    return best if best in _ENCODINGS else None


def deflate(body: bytes, encoding: bytes) -> bytes:
    if len(body) > PIECE_BYTES:
        leave_loop()
    stream = zlib.compressobj(level=1, wbits=_ENCODINGS[encoding])
    return joined([*collected(map(stream.compress, cut(body))), stream.flush()])
