"""The real `modelet activator`, on a loopback address of its own so that all its ports are free."""

import os
import random
import re
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx

from modelet.spec.activator_api import DEMAND_PATH, Demand
from tests.support.activator.slices import PORT
from tests.support.pods import NAMESPACE
from tests.support.server import MODELET, metric
from tests.support.waiting import eventually


@dataclass
class Activator:
    host: str
    process: subprocess.Popen
    log: Path
    admin: httpx.Client
    opened: ExitStack

    def demand(self, **after):
        return Demand.model_validate_json(self.admin.get(DEMAND_PATH, params=after).content)

    def demand_of(self, name="m"):
        return self.demand().services.get(f"{NAMESPACE}/{name}")

    def wait_until_holding(self, count, name="m"):
        eventually(lambda: self.demand_of(name).held == count, interval=0.02)

    def metric(self, name, **labels):
        return metric(self.admin, f"modelet_activator_{name}", **labels)

    def http(self, port=PORT):
        url = f"http://{self.host}:{port}"
        return self.opened.enter_context(httpx.Client(base_url=url, timeout=60))

    def channel(self, port=PORT, **options):
        options = {"use_local_subchannel_pool": 1, **options}
        named = [(f"grpc.{name}", value) for name, value in options.items()]
        return self.opened.enter_context(grpc.insecure_channel(f"{self.host}:{port + 1}", named))

    def connect(self, port=PORT):
        return self.opened.enter_context(socket.create_connection((self.host, port), timeout=30))


@contextmanager
def activating(log, api_port, account, *flags):
    host = "127." + ".".join(str(random.SystemRandom().randrange(1, 255)) for _ in range(3))
    api = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(api_port)}
    command = [MODELET, "activator", f"--host={host}", "--admin-port=0", *flags]
    command.append(f"--service-account={account}")
    with (
        log.open("w") as output,
        subprocess.Popen(command, stderr=output, env={**os.environ, **api}) as process,
        ExitStack() as opened,
    ):

        def address():
            return re.search(r"metrics are at ([^\s\"]+)", log.read_text())

        try:
            eventually(lambda: address() or process.poll() is not None, timeout=120)
            assert address(), log.read_text()
            admin = opened.enter_context(httpx.Client(base_url=address()[1], timeout=30))
            yield Activator(host, process, log, admin, opened)
            assert "Traceback" not in log.read_text(), log.read_text()
        finally:
            process.kill()
