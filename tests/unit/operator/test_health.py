import asyncio
import re
import socket
from types import SimpleNamespace

import httpx
import pytest

from modelet_operator.health import Health
from tests.support.paths import CHART


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="This machine has no IPv6")
def test_the_charts_operator_answers_probes_in_both_ip_families(monkeypatch):
    chart = (CHART / "templates/deployment.yaml").read_text()
    (host,) = re.findall(r"- --health-host=(.*)", chart)
    loopbacks = {"0.0.0.0": "127.0.0.1", "::": "::1"}
    bind = socket.socket.bind
    # So that "every address" of a family is only its loopback here.
    monkeypatch.setattr(
        socket.socket, "bind", lambda own, to: bind(own, (loopbacks.get(to[0], to[0]), to[1]))
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    async def probed():
        watches = SimpleNamespace(all_open=asyncio.Event())
        watches.all_open.set()
        health = Health(watches=watches, queue=None, cache=None, lease=None, stuck_seconds=1)
        async with health.served(host, port), httpx.AsyncClient(trust_env=False) as client:
            urls = (f"http://{address}:{port}/readyz" for address in ("127.0.0.1", "[::1]"))
            return [(await client.get(url)).status_code for url in urls]

    assert asyncio.run(probed()) == [200, 200]
