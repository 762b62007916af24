"""What answers the pages' routes: two FastAPI applications."""

import asyncio
import pkgutil
from collections.abc import Callable
from urllib.parse import quote, unquote

from starlette.types import ASGIApp, Message

from modelet.budget import BUDGET, no_room
from modelet.protocols.routes import Answer
from modelet.protocols.table import RouteTable
from modelet.serving.catalog import Catalog
from modelet.transport.http.call import JSON, HttpCall

_LARGE_BYTES = 2**16


def _answer_with(factory: str, **state: object) -> Answer:
    """`factory` is `module:function`. Its requests have `state`, and the catalog, as their own.

    It is imported for its first request: importing FastAPI would be a third of the server's start,
    and few pods ever need it.
    """
    app: ASGIApp | None = None

    async def answer(catalog: Catalog, call: HttpCall) -> bytes:
        nonlocal app
        app = app or await asyncio.to_thread(lambda: pkgutil.resolve_name(factory)())
        return await _call(app, call, {**state, "catalog": catalog, **_address(call)})

    return answer


_any_file = _answer_with("modelet.pages.files:files_app")


async def answer_file(catalog: Catalog, call: HttpCall) -> bytes:
    """A reply takes from the budget until it is read. Anyone may ask for these, so the large ones
    leave half of it to callers who have a token."""
    body = await _any_file(catalog, call)
    if len(body) > _LARGE_BYTES and BUDGET.bytes + len(body) > BUDGET.limit // 2:
        call.reply_headers, call.reply_type = b"", JSON
        raise no_room()
    return body


def documents(table: Callable[[], RouteTable], *, needs_token: bool) -> Answer:
    """They describe the table that they are a part of."""
    factory = "modelet.pages.documents:documents_app"
    return _answer_with(factory, table=table, needs_token=needs_token)


def _address(call: HttpCall) -> dict[str, object]:
    """`prefix` is the `expose.path` that the caller came by, which `call.path` has lost."""
    whole = unquote(call.url.partition(b"?")[0].decode("latin-1"))
    is_bare = call.path == "/" and not whole.endswith("/")
    prefix = whole if is_bare else whole.removesuffix(call.path)
    is_path = prefix.startswith("/") and (is_bare or prefix != whole)
    return {"prefix": quote(prefix) if is_path else "", "lacks_slash": is_bare and is_path}


async def _call(app: ASGIApp, call: HttpCall, state: dict[str, object]) -> bytes:
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": "GET",  # For HEAD, the connection leaves the body out.
        "path": call.path,
        "query_string": call.query,
        "headers": list(call.headers.items()),
        "state": state,
    }
    chunks = []

    async def receive() -> Message:
        return {"type": "http.request"}

    async def send(message: Message) -> None:
        chunks.append(message.get("body", b""))
        call.reply_status = message.get("status", call.reply_status)
        for name, value in message.get("headers", ()):
            if name == b"content-type":
                call.reply_type = value
            elif name != b"content-length":
                call.add_header(name, value)

    await app(scope, receive, send)
    return b"".join(filter(None, chunks))  # A lone chunk is not copied.
