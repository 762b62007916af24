"""A forwarded request names the pods that it is meant for, and no other pod answers it."""

from dataclasses import dataclass

from modelet.protocols.json.codec import dump
from modelet.protocols.routes import Call
from modelet.spec.pod_api import COPY_HEADER, ROUTE_HEADER
from modelet.transport.grpc.call import GrpcCall, StatusCode

HEADER = ROUTE_HEADER.encode()
_COPY = COPY_HEADER.encode()

_MISDIRECTED = (
    f"This server is not the one that the {ROUTE_HEADER} header names. Only Modelet's own pods "
    "send that header, so leave it out."
)
MISDIRECTED_BODY = dump({"error": _MISDIRECTED})


@dataclass(frozen=True)
class PodIdentity:
    own: str
    canary: str | None
    """The identity that a canary of this pod would have. None in a canary's own pod."""


def is_copy(identity: PodIdentity | None, call: Call) -> bool:
    """Whether it is a shadow canary's. Forwarding drops the header if a caller sent it."""
    return _COPY in call.headers and identity is not None and identity.canary is None


def accepts(identity: PodIdentity | None, call: Call) -> bool:
    """The reply repeats the header if that is this pod's, and is a refusal if it is another's."""
    named = call.headers.get(HEADER)
    if named is None:
        return True
    if identity and named == identity.own.encode():
        call.add_header(HEADER, named)
        return True
    if isinstance(call, GrpcCall):
        call.reply_status, call.reply_details = StatusCode.UNAVAILABLE, _MISDIRECTED
    else:
        call.reply_status = 421
    return False
