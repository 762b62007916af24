"""Reads objects through one `kubectl proxy`. Polling with kubectl itself takes a whole core."""

import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.cluster import Cluster
from tests.support.tools import tool
from tests.support.waiting import eventually


@contextmanager
def api_reader(cluster: Cluster):
    """Gives a function from an API path and its parameters to the object that is there."""
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        command = [*cluster.launcher, tool("kubectl"), "proxy", f"--unix-socket={socket}"]
        proxy = subprocess.Popen(command, env=cluster.environment, stdout=subprocess.DEVNULL)
        transport = httpx.HTTPTransport(uds=str(socket), verify=False)
        try:
            with httpx.Client(transport=transport, base_url="http://localhost", timeout=60) as api:
                eventually(lambda: api.get("/version").raise_for_status(), timeout=60)
                yield lambda path, **params: api.get(path, params=params).raise_for_status().json()
        finally:
            proxy.kill()
            proxy.wait()
