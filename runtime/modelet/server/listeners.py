"""The sockets, opened ahead of the models so that a busy port does not cost a long load."""

import errno
import socket
from dataclasses import dataclass

from modelet.errors import StartupError


@dataclass(frozen=True)
class Listeners:
    http: socket.socket | None
    admin: socket.socket | None
    grpc: socket.socket
    """Only holds the port, as gRPC opens its own sockets."""

    @property
    def sockets(self) -> list[socket.socket]:
        return [listener for listener in (self.http, self.admin) if listener]

    @property
    def admin_port(self) -> int | None:
        return self.admin.getsockname()[1] if self.admin else None

    def release_grpc_address(self) -> str:
        address = address_of(self.grpc)
        self.grpc.close()
        return address


def open_listeners(
    host: str, *, port: int | None, grpc_port: int, admin_port: int | None
) -> Listeners:
    """Port 0 picks a free one, and None leaves that listener out."""
    return Listeners(
        http=None if port is None else _listen(host, port, "HTTP"),
        admin=None if admin_port is None else _listen(host, admin_port, "admin"),
        grpc=_listen(host, grpc_port, "gRPC"),
    )


def every_address() -> str:
    """A cluster may give pods IPv4 or IPv6 addresses, or both."""
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listen(host: str, port: int, purpose: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        is_port = error.errno in (errno.EADDRINUSE, errno.EACCES)
        cause = str(error.strerror).partition(" (while")[0]
        raise StartupError(
            f"Cannot listen on {host} port {port}: {cause}. "
            f"Choose another {f'{purpose} port' if is_port else 'host'}; --help lists the flags."
        ) from error
