"""Reads HTTP requests, and counts their bytes against the limits as they arrive."""

import asyncio
from collections.abc import Callable

from modelet.activator import refusals
from modelet.activator.held_requests import Ticket
from modelet.activator.probe_responder import ROUTE_TABLE
from modelet.activator.refusals import Rejected
from modelet.activator.service import Service
from modelet.errors import RequestError
from modelet.transport.http.call import HttpCall
from modelet.transport.http.prefix import PathPrefix
from modelet.transport.http.reader import RequestReader


class MeteredReader(RequestReader):
    def __init__(self, service: Service, on_refusal: Callable[[], None]) -> None:
        """`on_refusal` says that `whole` has gained a request although no bytes came."""
        exposed_at = service.target.activation.exposed_at
        super().__init__(prefix=PathPrefix(exposed_at) if exposed_at else None)
        self._service = service
        self._on_refusal = on_refusal
        self._bytes_read = 0
        self._ticket: Ticket | None = None
        """For the request that is arriving."""
        self._has_head = False
        self._timer: asyncio.TimerHandle | None = None
        self._tickets: dict[int, Ticket] = {}
        """For those in `whole` that came in pieces, by their identity."""

    @property
    def is_reading(self) -> bool:
        return self._ticket is not None

    def take_ticket(self, call: HttpCall) -> Ticket:
        return self._tickets.pop(id(call), None) or self._enter(call)

    def filled(self, count: int) -> None:
        if self.has_stopped:
            return
        self._bytes_read += count
        super().filled(count)
        if self._url and not self.has_stopped:
            try:
                self._meter()
            except RequestError as refusal:
                self.refuse(refusal.with_traceback(None))

    def stop(self) -> None:
        super().stop()
        for ticket in filter(None, (self._detach(), *self._tickets.values())):
            ticket.leave()
        self._tickets.clear()

    def _meter(self) -> None:
        call = self.unfinished
        ticket = self._ticket
        if not ticket or (call and not self._has_head):
            ticket = self._begin(call)
        ticket.resize(max(self._bytes_read, self._body_bytes))

    def _begin(self, call: HttpCall | None) -> Ticket:
        if for_head := self._detach():
            for_head.leave()
        self._ticket = ticket = self._enter(call)
        self._has_head, ticket.on_eviction = call is not None, self._evict
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(ticket.seconds, lambda: self._evict(refusals.slow_body()))
        if call:
            ticket.expect(int(call.headers.get(b"content-length", b"").lstrip(b"0") or 0))
        return ticket

    def _enter(self, call: HttpCall | None) -> Ticket:
        is_use = call is not None and ROUTE_TABLE.find(call.method, call.path).is_use
        return self._service.enter(is_use=is_use)

    def _complete(self) -> None:
        if ticket := self._detach():
            if self._has_head:
                self._tickets[id(self.unfinished)] = ticket
            else:
                ticket.leave()
        self._bytes_read = 0
        super()._complete()

    def _detach(self) -> Ticket | None:
        ticket, self._ticket = self._ticket, None
        if ticket:
            ticket.on_eviction = None
        if self._timer:
            self._timer.cancel()
        return ticket

    def _evict(self, refusal: Rejected) -> None:
        self.refuse(refusal)
        self._on_refusal()
