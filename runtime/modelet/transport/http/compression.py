"""Compressed request and reply bodies."""

import zlib

from modelet.errors import InvalidRequest, TooLarge, quoted
from modelet.limits import LIMITS

# zlib's window sizes for each wrapping.
_ENCODINGS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
_OTHER_COMPRESSIONS = (b"br", b"zstd", b"compress", b"lz4", b"snappy")
_NOT_COMPRESSED = (b"identity", b"utf-8")


def inflate(body: bytes, encoding: bytes, *, strict: bool) -> bytes:
    """Stops at the limit, however much more the body would expand to.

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
    stream = zlib.decompressobj(_ENCODINGS[encoding])
    try:
        inflated = stream.decompress(body, LIMITS.body_bytes + 1)
    except zlib.error as error:
        raise InvalidRequest(f"The body is not valid {encoding.decode()}: {error}.") from error
    if len(inflated) > LIMITS.body_bytes:
        raise TooLarge(f"The body inflates to over {LIMITS.body_text}. Send fewer rows at a time.")
    if not stream.eof or stream.unused_data:
        raise InvalidRequest(f"The body is not one whole {encoding.decode()} stream.")
    return inflated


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
    return zlib.compress(body, level=1, wbits=_ENCODINGS[encoding])
