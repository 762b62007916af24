"""How long a connection lasts, and the refusals of a caller that asks too much of it."""

from modelet.errors import HeadersTooLarge, QueueFull, TooLarge, TooSlow
from modelet.limits import LIMITS

# Longer than clients and load balancers keep a connection idle, so that they close it first.
# If we did, a request could cross the close and fail.
IDLE_SECONDS = 620
# How long a caller may go on sending after its last reply, which some read only afterwards.
LINGER_SECONDS = 30
HANDSHAKE_SECONDS = 10


def body_too_large() -> TooLarge:
    return TooLarge(f"The body is over {LIMITS.body_text}. Send fewer rows at a time.")


def headers_too_large() -> HeadersTooLarge:
    return HeadersTooLarge(
        f"The URL and headers are over {LIMITS.header_bytes // 1024} KiB "
        "(spec.limits.maxHeaderKiB). Send fewer."
    )


def too_slow() -> TooSlow:
    return TooSlow(
        f"The request did not arrive within {LIMITS.transfer_seconds:g} s "
        "(spec.limits.maxTransferSeconds). Send it again, or send less."
    )


def too_many_connections() -> QueueFull:
    return QueueFull(
        f"This replica has {LIMITS.connections} connections already (spec.limits.maxConnections). "
        "Reuse connections, or add replicas."
    )
