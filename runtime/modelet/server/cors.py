"""TensorFlow Serving's CORS, for the routes under `/v1/`."""

from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"POST, GET"),
    (b"access-control-allow-headers", b"Content-Type"),
]


def preflight(scope: Scope) -> Response:
    """OPTIONS succeeds whether or not CORS is on; a browser then looks for the headers."""
    if dict(scope["headers"]).get(b"origin", b"").startswith((b"http://", b"https://")):
        return JSONResponse({})
    return JSONResponse({"error": "OPTIONS needs an Origin header with an http(s) URL."}, 400)


def allowing_any_origin(app: ASGIApp) -> ASGIApp:
    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        await app(scope, receive, send_with_headers if is_under_v1(scope) else send)

    return wrapped


def is_under_v1(scope: Scope) -> bool:
    return bool(scope["path"].lower().startswith("/v1/"))
