"""Answers an HTTP request for a service."""

from collections.abc import Awaitable

from modelet.activator.held_requests import Ticket
from modelet.activator.probe_responder import ROUTE_TABLE, answer_probe
from modelet.activator.refusals import RETRY_SECONDS, Rejected
from modelet.activator.service import Service
from modelet.activator.slices import Pod
from modelet.errors import QueueFull, RequestError
from modelet.protocols.errors import HTTP_CODES, no_such_route
from modelet.protocols.json.codec import dump
from modelet.protocols.routes import Call
from modelet.transport.http.call import HttpCall


async def respond(service: Service, ticket: Ticket, call: HttpCall) -> bytes:
    match = ROUTE_TABLE.find(call.method, call.path)

    def send(pod: Pod) -> Awaitable[bytes]:
        busy = match.status_codes[QueueFull] if ticket.is_use else None
        return service.http.forward(pod.host, pod.http_port, service.name, call, busy_status=busy)

    size = len(call.url) + sum(map(len, call.headers.values())) + len(call.body)
    try:
        with ticket:
            if call.read_error:
                raise call.read_error
            if ticket.is_use:
                ticket.resize(size)
                return await service.deliver(ticket, send)
            if match.route.kind != "probe":
                raise no_such_route(call.method, call.path)
            if (body := await service.ask_once(ticket, send)) is not None:
                return body
            if (body := await answer_probe(service.target.activation.models, call)) is not None:
                return own_reply(call, body)
        with service.enter(is_use=True) as ticket:
            ticket.resize(size)
            return await service.deliver(ticket, send)
    except Rejected as refusal:
        service.refused[refusal.cause] += 1
        call.add_header(b"retry-after", b"%d" % RETRY_SECONDS)
        return own_reply(call, failure(call, refusal))
    except RequestError as error:
        return own_reply(call, failure(call, error))


def failure(call: HttpCall, error: RequestError) -> bytes:
    call.reply_status = 503 if isinstance(error, Rejected) else HTTP_CODES[type(error)]
    return dump({"error": str(error)})


def own_reply(call: Call, body: bytes) -> bytes:
    if request_id := call.headers.get(b"x-request-id"):
        call.add_header(b"x-request-id", request_id)
    return body
