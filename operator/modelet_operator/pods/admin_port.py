"""Requests to the admin port of a model pod or an activator."""

from dataclasses import dataclass
from http import HTTPStatus

import aiohttp

from modelet.spec.pod_api import ADMIN_PORT

MAX_REPLY_MIB = 8

_TIMEOUT = aiohttp.ClientTimeout(total=5, sock_connect=2)
# Keeps the connections that are used every other second, and no others.
_KEEP_ALIVE_SECONDS = 4


@dataclass(frozen=True)
class Unreachable:
    cause: str


def open_session() -> aiohttp.ClientSession:
    # Inflating a reply would get round the limit on its size.
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE_SECONDS),
        timeout=_TIMEOUT,
        auto_decompress=False,
        headers={"Accept-Encoding": "identity"},
    )


async def read(
    session: aiohttp.ClientSession, address: str, path: str, **query: str
) -> bytes | Unreachable:
    host = f"[{address}]" if ":" in address else address
    url = f"http://{host}:{ADMIN_PORT}{path}"
    try:
        async with session.get(url, params=query, allow_redirects=False) as response:
            if response.status != HTTPStatus.OK:
                return Unreachable(f"its {path} answers with HTTP {response.status}.")
            body = bytearray()
            async for chunk in response.content.iter_any():
                body += chunk
                if len(body) > MAX_REPLY_MIB * 2**20:
                    return Unreachable(f"its {path} is larger than {MAX_REPLY_MIB} MiB.")
    except (aiohttp.ClientError, TimeoutError):
        # One wording for all of these, as each new one would be a write.
        return Unreachable(
            f"port {ADMIN_PORT} does not answer. If a NetworkPolicy or a mesh guards the pod, "
            "let the operator reach that port."
        )
    return bytes(body)
