"""What a caller may ask of a connection."""

from modelet.errors import TooLarge

MAX_BODY_BYTES = 256 * 2**20
# Longer than clients and load balancers keep a connection idle, so that they close it first.
# If we did, a request could cross the close and fail.
IDLE_SECONDS = 620
# How long a caller may go on sending after its last reply, which some read only afterwards.
LINGER_SECONDS = 30


def body_too_large() -> TooLarge:
    return TooLarge(f"The body is over {MAX_BODY_BYTES // 2**20} MiB. Send fewer rows at a time.")
