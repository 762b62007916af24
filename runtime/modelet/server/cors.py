"""TensorFlow Serving's CORS, for the routes under `/v1/`."""

from modelet.protocols.http import HttpCall
from modelet.protocols.json.codec import dump


def preflight(call: HttpCall) -> bytes:
    """OPTIONS succeeds whether or not CORS is on; a browser then looks for the headers."""
    if call.headers.get(b"origin", b"").startswith((b"http://", b"https://")):
        return dump({})
    call.reply_status = 400
    return dump({"error": "OPTIONS needs an Origin header with an http(s) URL."})


def allow_any_origin(call: HttpCall, *, with_token: bool) -> None:
    if is_under_v1(call):
        call.add_header(b"access-control-allow-origin", b"*")
        call.add_header(b"access-control-allow-methods", b"POST, GET")
        call.add_header(
            b"access-control-allow-headers", b"Content-Type" + b", Authorization" * with_token
        )


def is_under_v1(call: HttpCall) -> bool:
    return call.path.lower().startswith("/v1/")
