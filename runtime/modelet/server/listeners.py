"""The sockets, opened ahead of the model so that a busy port does not cost a long load."""

import errno
import socket
from dataclasses import dataclass

from modelet.errors import StartupError


@dataclass(frozen=True)
class Listeners:
    http: socket.socket
    admin: socket.socket | None

    @property
    def sockets(self) -> list[socket.socket]:
        return [self.http, self.admin] if self.admin else [self.http]


def open_listeners(host: str, port: int, admin_port: int | None) -> Listeners:
    admin = None if admin_port is None else _listen(host, admin_port, "--admin-port")
    return Listeners(_listen(host, port, "--port"), admin)


def every_address() -> str:
    """A cluster may give pods IPv4 or IPv6 addresses, or both."""
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        wrong = flag if error.errno in (errno.EADDRINUSE, errno.EACCES) else "--host"
        cause = str(error.strerror).partition(" (while")[0]
        raise StartupError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another {wrong}."
        ) from error
