"""The sockets.

They are bound ahead of the models, so that a busy port does not cost a long load. They listen only
afterwards, as a TCP probe takes an accepted connection for readiness.
"""

import errno
import resource
import socket
from contextlib import suppress
from dataclasses import dataclass

from modelet.errors import StartupError


@dataclass(frozen=True)
class Listeners:
    http: socket.socket | None
    admin: socket.socket | None
    grpc: socket.socket

    @property
    def sockets(self) -> list[socket.socket]:
        return [listener for listener in (self.http, self.admin) if listener]

    @property
    def admin_port(self) -> int | None:
        return self.admin.getsockname()[1] if self.admin else None

    def listen(self) -> None:
        for each in (*self.sockets, self.grpc):
            try:
                each.listen()
            except OSError as error:  # Another server bound it too, and was ready first.
                raise StartupError(
                    f"Cannot listen on {address_of(each)}: {error.strerror}. Choose another port."
                ) from error


def open_listeners(
    host: str, *, port: int | None, grpc_port: int, admin_port: int | None
) -> Listeners:
    """Port 0 picks a free one, and None leaves that listener out."""
    chosen = [each for each in (port, grpc_port, admin_port) if each]
    if len(set(chosen)) < len(chosen):
        raise StartupError(f"The HTTP, gRPC and admin ports must differ, but are {chosen}.")
    return Listeners(
        http=None if port is None else bind(host, port, "HTTP"),
        admin=None if admin_port is None else bind(host, admin_port, "admin"),
        grpc=bind(host, grpc_port, "gRPC"),
    )


def allow_all_descriptors() -> None:
    """Each connection takes one, and the soft limit may be 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def every_address() -> str:
    """A cluster may give pods IPv4 or IPv6 addresses, or both."""
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def address_of(listener: socket.socket) -> str:
    return authority(*listener.getsockname()[:2])


def bind(host: str, port: int, purpose: str) -> socket.socket:
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    if host == "::":
        bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    try:
        bound.bind((host, port))
    except OSError as error:
        bound.close()
        is_port = error.errno in (errno.EADDRINUSE, errno.EACCES)
        raise StartupError(
            f"Cannot listen on {host} port {port}: {error.strerror}. "
            f"Choose another {f'{purpose} port' if is_port else 'host'}; --help lists the flags."
        ) from error
    return bound
