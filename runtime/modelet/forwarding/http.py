"""Sends an HTTP request on to a pod as it came, and brings back the reply as it was given."""

import asyncio
import math
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from time import monotonic

from modelet.forwarding import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    Busy,
    Copies,
    HungUp,
    NotAnswered,
)
from modelet.spec import pod_api
from modelet.transport.certificate import KeyPair
from modelet.transport.http.call import HttpCall
from modelet.transport.http.exchange import Exchange, Reply
from modelet.transport.listeners import authority

_IDENTITY = pod_api.ROUTE_HEADER.encode()
_COPY = pod_api.COPY_HEADER.encode()
# These describe one connection, or how a body is framed on it.
_PER_HOP = frozenset(
    b"connection content-length expect keep-alive proxy-authenticate proxy-authorization "
    b"proxy-connection te trailer transfer-encoding upgrade".split()
) | {_IDENTITY, _COPY}


class HttpForwarder:
    """Belongs to one event loop."""

    def __init__(
        self, key_pair: Callable[[], KeyPair] | None = None, *, copies: Copies | None = None
    ) -> None:
        self._key_pair = key_pair
        self._mark = b"%b: true\r\n" % _COPY if copies else b""
        self._max_reply_bytes = copies.max_reply_bytes if copies else math.inf
        self._idle: dict[tuple[str, int], list[Exchange]] = {}
        """For each address, the connection that was used last comes last."""
        self._sweep: asyncio.TimerHandle | None = None

    async def forward(
        self, host: str, port: int, identity: str, call: HttpCall, *, busy_status: int | None = None
    ) -> bytes:
        """The reply's body. Its status, type and headers are left in the call.

        A reply with `busy_status` raises Busy.
        NotAnswered leaves the call as it was. Cancelling hangs up, so the pod drops the work.
        """
        address, name = (host, port), identity.encode()
        head = _head(call, name, address, self._mark)
        idle = self._idle.setdefault(address, [])
        exchange = _take_open(idle)
        reply = await _ask(exchange, head, call) if exchange else None
        if not exchange:
            exchange = await self._connect(host, port)
            reply = await _ask(exchange, head, call)
        elif not (reply or exchange.heard_bytes):
            # The pod may have closed a waiting connection while the request was on its way.
            with suppress(NotAnswered):
                exchange = await self._connect(host, port)
                reply = await _ask(exchange, head, call)
        if exchange.heard_bytes > self._max_reply_bytes:
            raise NotAnswered(f"The reply from {authority(host, port)} is too long.")
        if not reply:
            raise HungUp(f"{authority(host, port)} hung up before it had answered.")
        if (_IDENTITY, name) not in reply.headers:
            exchange.drop()
            raise NotAnswered(f"{authority(host, port)} is not a pod of {identity}.")
        if exchange.is_open and self._idle.get(address) is idle:
            self._keep(exchange, idle)
        else:
            exchange.drop()
        if reply.status == busy_status:
            raise Busy(f"The queue at {authority(host, port)} is full.")
        return _leave_in(call, reply)

    def keep_only(self, addresses: Collection[str]) -> None:
        """Let go of the connections to all other hosts, each once it has its reply."""
        for address in [each for each in self._idle if each[0] not in addresses]:
            for exchange in self._idle.pop(address):
                exchange.drop()

    def close(self) -> None:
        self.keep_only(())
        if self._sweep:
            self._sweep.cancel()
            self._sweep = None

    async def _connect(self, host: str, port: int) -> Exchange:
        loop, factory = asyncio.get_running_loop(), partial(Exchange, self._max_reply_bytes)
        try:
            tls = self._key_pair().http_client if self._key_pair else None
            async with asyncio.timeout(CONNECT_SECONDS):
                _, exchange = await loop.create_connection(factory, host, port, ssl=tls)
        except OSError as error:
            cause = error.strerror or "it took too long"
            raise NotAnswered(f"Cannot connect to {authority(host, port)}: {cause}.") from error
        return exchange

    def _keep(self, exchange: Exchange, idle: list[Exchange]) -> None:
        exchange.idle_since = monotonic()
        idle.append(exchange)
        self._sweep = self._sweep or self._sweep_later()

    def _sweep_later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(IDLE_SECONDS / 2, self._drop_unused)

    def _drop_unused(self) -> None:
        too_old = monotonic() - IDLE_SECONDS
        for idle in self._idle.values():
            while idle and idle[0].idle_since < too_old:
                idle.pop(0).drop()
        self._sweep = self._sweep_later() if any(self._idle.values()) else None


def _take_open(idle: list[Exchange]) -> Exchange | None:
    while idle:
        if (exchange := idle.pop()).is_open:
            return exchange
    return None


async def _ask(exchange: Exchange, head: bytes, call: HttpCall) -> Reply | None:
    try:
        return await exchange.send(head, call.body, is_head=call.method == "HEAD")
    except BaseException:
        exchange.drop()
        raise


def _head(call: HttpCall, identity: bytes, address: tuple[str, int], mark: bytes) -> bytes:
    headers, left_out = call.headers, _PER_HOP
    if named := headers.get(b"connection"):
        left_out = left_out.union(named.lower().replace(b" ", b"").split(b","))
    lines = [b"%b: %b\r\n" % header for header in headers.items() if header[0] not in left_out]
    if b"host" not in headers:
        lines.append(b"host: %b\r\n" % authority(*address).encode())
    start = b"%b %b HTTP/1.1\r\n" % (call.method.encode(), call.url)
    end = b"%b: %b\r\ncontent-length: %d\r\n\r\n" % (_IDENTITY, identity, len(call.body))
    return b"".join((start, *lines, mark, end))


def _leave_in(call: HttpCall, reply: Reply) -> bytes:
    call.reply_status = reply.status
    for name, value in reply.headers:
        if name == b"content-type":
            call.reply_type = value
        elif name == b"content-length" and call.method == "HEAD":
            reply.chunks = [bytes(int(value))]  # The caller's connection sends only its length.
        elif name not in _PER_HOP and name != b"date":
            call.add_header(name, value)
    return b"".join(reply.chunks)
