"""Answers an HTTP request for a service."""

from collections.abc import Awaitable

from modelet.activator import probe_responder
from modelet.activator.held_requests import Ticket
from modelet.activator.refusals import RETRY_SECONDS, Rejected
from modelet.activator.service import Service
from modelet.activator.slices import Pod
from modelet.errors import RequestError
from modelet.forwarding.probes import is_probe
from modelet.protocols.http import STATUS_CODES, HttpCall
from modelet.protocols.json.codec import dump
from modelet.server.probes import no_such_route


async def respond(service: Service, ticket: Ticket, call: HttpCall) -> bytes:
    def send(pod: Pod) -> Awaitable[bytes]:
        address, busy = (
            (pod.host, pod.http_port),
            ticket.is_use and probe_responder.busy_status(call.path),
        )
        return service.http.forward(*address, service.name, call, busy_status=busy or None)

    size = len(call.url) + sum(map(len, call.headers.values())) + len(call.body)
    try:
        with ticket:
            if call.refusal:
                raise call.refusal
            if ticket.is_use:
                ticket.resize(size)
                return await service.deliver(ticket, send)
            if not (is_probe(call.method, call.path) and probe_responder.has_http_probe(call.path)):
                raise no_such_route(call.method, call.path)
            if (body := await service.ask_once(ticket, send)) is not None:
                return body
            if (body := await probe_responder.answer_http(service.target.route, call)) is not None:
                return _own_reply(call, body)
        with service.enter(is_use=True) as ticket:
            ticket.resize(size)
            return await service.deliver(ticket, send)
    except Rejected as refusal:
        service.refused[refusal.cause] += 1
        call.add_header(b"retry-after", b"%d" % RETRY_SECONDS)
        return _own_reply(call, failure(call, refusal))
    except RequestError as error:
        return _own_reply(call, failure(call, error))


def failure(call: HttpCall, error: RequestError) -> bytes:
    call.reply_status = 503 if isinstance(error, Rejected) else STATUS_CODES[type(error)]
    return dump({"error": str(error)})


def _own_reply(call: HttpCall, body: bytes) -> bytes:
    if request_id := call.headers.get(b"x-request-id"):
        call.add_header(b"x-request-id", request_id)
    return body
