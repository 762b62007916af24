"""Raw HTTP and gRPC to other pods: one proxy for the canary hop and the activator."""

from ssl import SSLContext
from typing import Protocol

import grpc

# Pods are a hop apart, so an address that takes longer than this has nothing behind it.
CONNECT_SECONDS = 1
# How long a connection is kept for the next request.
IDLE_SECONDS = 30


class Trust(Protocol):
    """How to connect to pods that speak TLS."""

    @property
    def http_client(self) -> SSLContext: ...

    def grpc_channel(self, address: str, options: list[tuple[str, int]]) -> grpc.aio.Channel: ...


class NotAnswered(Exception):
    """No pod of the route gave a whole reply. The request may be answered elsewhere."""


class Busy(NotAnswered):
    """The pod's queue is full, so it has not run the request."""


class HungUp(NotAnswered):
    """The request was sent, so it may have run, and may be what ended the pod."""


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
