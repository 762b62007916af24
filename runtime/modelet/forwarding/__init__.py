"""Raw HTTP and gRPC to other pods: one proxy for the canary router and the activator."""

from typing import NamedTuple

# Pods share a network, so an address that takes longer than this has nothing behind it.
CONNECT_SECONDS = 1
# How long a connection is kept for the next request.
IDLE_SECONDS = 30


class Copies(NamedTuple):
    """A forwarder that is given this marks all that it sends as a copy for a shadow canary."""

    max_reply_bytes: int
    """A longer reply is not read."""


class NotAnswered(Exception):
    """No pod with the wanted identity gave a whole reply. The request may be answered elsewhere."""


class Busy(NotAnswered):
    """The pod's queue is full, so it has not run the request."""


class HungUp(NotAnswered):
    """The request was sent, so it may have run, and may be what ended the pod."""
