"""Takes a call, HTTP or gRPC, to one of the canary's pods."""

from collections.abc import Collection

from modelet.budget import take
from modelet.errors import QueueFull
from modelet.forwarding import Copies
from modelet.forwarding.grpc import GrpcForwarder
from modelet.forwarding.http import HttpForwarder
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.server.canary.pods import CanaryPod
from modelet.spec import pod_api
from modelet.transport.certificate import Certificate
from modelet.transport.grpc.call import GrpcCall
from modelet.transport.http.call import HttpCall


class Hop:
    def __init__(
        self, identity: str, certificate: Certificate | None, *, copies: Copies | None = None
    ) -> None:
        """`identity` is the canary's."""
        self._identity = identity
        key_pair = (lambda: certificate.pair) if certificate else None
        self.http = HttpForwarder(key_pair, copies=copies)
        self._grpc = GrpcForwarder(key_pair, copies=copies)

    async def send(self, pod: CanaryPod, match: Match, call: Call, seconds: float | None) -> bytes:
        """The reply's body. Its status and headers are left in the call.

        `seconds` is a gRPC call's deadline. Raises NotAnswered, which is Busy for a full queue.
        """
        host, identity, busy = pod.address, self._identity, match.status_codes[QueueFull]
        if isinstance(call, HttpCall):
            to = host, pod_api.HTTP_PORT, identity
            return await pod.while_alive(self.http.forward(*to, call, busy_status=busy))
        take(2 * len(call.body))  # gRPC may copy it twice.
        port, sent = pod_api.GRPC_PORT, (call.path, call.body, call.metadata, seconds)
        sending = self._grpc.forward(host, port, identity, *sent, busy_code=busy)
        return (await pod.while_alive(sending)).leave_in(call)

    def keep_only(self, addresses: Collection[str]) -> None:
        self.http.keep_only(addresses)
        self._grpc.keep_only(addresses)

    def close(self) -> None:
        self.http.close()
        self._grpc.close()


def seconds_left(call: Call) -> float | None:
    return call.stream.time_remaining() if isinstance(call, GrpcCall) else None


def twin_of(call: Call) -> Call:
    """The same request, with a reply of its own. It keeps the body that a route would use up."""
    twin: Call
    if isinstance(call, HttpCall):
        twin = HttpCall(call.method, call.path, call.query, dict(call.headers), call.body, call.url)
    else:
        twin = GrpcCall(call.path, call.metadata)
        twin.body = call.body
    twin.params = call.params
    return twin


def take_reply(call: Call, *, of: Call) -> None:
    """Leaves a twin's status and headers in the call."""
    if isinstance(call, HttpCall) and isinstance(of, HttpCall):
        call.reply_status, call.reply_type = of.reply_status, of.reply_type
        call.reply_headers += of.reply_headers
    elif isinstance(call, GrpcCall) and isinstance(of, GrpcCall):
        call.reply_status, call.reply_details = of.reply_status, of.reply_details
        call.reply_headers += of.reply_headers
        call.reply_trailers += of.reply_trailers
