"""The real `modelet serve`, in a process of its own on loopback."""

import re
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import eventually

MODELET = Path(sys.executable).with_name("modelet")


@dataclass
class Server:
    process: subprocess.Popen
    log: Path
    client: httpx.Client

    @property
    def grpc_address(self):
        return re.search(r"gRPC is at ([^\s\"]+)", self.log.read_text())[1]

    def admin_client(self):
        url = re.search(r"status are at ([^\s\"]+)", self.log.read_text())[1]
        return httpx.Client(base_url=url, timeout=60)

    @property
    def url(self):
        return str(self.client.base_url)


@contextmanager
def serving(log, *arguments, **popen):
    with running(log, [MODELET, "serve", *arguments, "--port", "0"], **popen) as server:
        yield server


@contextmanager
def running(log, command, *, verify=True, **popen):
    with log.open("w") as output, subprocess.Popen(command, stderr=output, **popen) as process:

        def address():
            return re.search(r"Serving at (https?://[^/]+)", log.read_text())

        try:
            eventually(lambda: address() or process.poll() is not None, timeout=180)
            assert address(), log.read_text()
            with httpx.Client(base_url=address()[1], timeout=60, verify=verify) as client:
                yield Server(process, log, client)
        finally:
            process.kill()


def metric(client, name, **labels):
    """The sum of the matching samples at /metrics."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
