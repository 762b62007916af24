"""The real `modelet-operator run`, as a child process."""

import os
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import eventually

COMMAND = Path(sys.executable).with_name("modelet-operator")
CPU_IMAGE = "localhost/runtime:1"
CUDA_IMAGE = "localhost/runtime-cuda:1"
TENSORFLOW_IMAGE = "localhost/runtime-tensorflow:1"


class Operator:
    """Its Lease is that of a release named modelet, in the namespace `system`."""

    def __init__(self, kubeconfig, log):
        self._kubeconfig = kubeconfig
        self.log = log
        self.identity = f"operator-{secrets.token_hex(4)}"
        self.process = None
        self._client = httpx.Client(trust_env=False, verify=False, timeout=30)

    def launch(self, *more_flags, cpu_image=CPU_IMAGE):
        """Waits for nothing."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self._client.base_url = f"http://127.0.0.1:{port}"
        flags = [f"--cpu-image={cpu_image}", f"--cuda-image={CUDA_IMAGE}"]
        flags += [f"--tensorflow-image={TENSORFLOW_IMAGE}", f"--health-port={port}"]
        flags += ["--lease-namespace=system", f"--identity={self.identity}", "--status-seconds=0.5"]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [COMMAND, "run", *flags, *more_flags],
                env={**os.environ, "KUBECONFIG": str(self._kubeconfig)},
                stdout=log,
                stderr=log,
                # Linux shares the CPU out by session, and the tests beside it would starve it.
                start_new_session=True,
            )

    def start(self, *more_flags, **options):
        """Returns once it holds the Lease."""
        self.launch(*more_flags, **options)
        eventually(self.leads, timeout=60)

    def stop(self, timeout=30):
        """Sends SIGTERM, and returns the exit status."""
        self.process.terminate()
        try:
            return self.process.wait(timeout)
        finally:
            self.process.kill()
            self.process.wait()

    @contextmanager
    def stopped(self, *flags, **options):
        """Afterwards it starts again, with those."""
        try:
            assert self.stop(timeout=4) == 0
            yield
        finally:
            self.start(*flags, **options)

    def get(self, path):
        return self._client.get(path)

    def metric(self, name, **labels):
        """The sum of the samples of `modelet_operator_NAME` that have those labels."""
        return sum(
            sample.value
            for sample in self._samples()
            if sample.name == f"modelet_operator_{name}" and labels.items() <= sample.labels.items()
        )

    def leads(self):
        return self.metric("leader") == 1

    def reconciles(self):
        return self.metric("reconcile_seconds_count")

    def is_idle(self):
        """At one moment, no reconcile was waiting or running."""
        busy = ("modelet_operator_queue_depth", "modelet_operator_longest_reconcile_seconds")
        values = [sample.value for sample in self._samples() if sample.name in busy]
        return bool(values) and not any(values)

    def _samples(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]
