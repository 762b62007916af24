"""A real Prometheus on loopback, which finds pods through a test's API server as PodMonitors say.

The Prometheus Operator is not run. `_job` stands in for it, and fails on a field that it lacks.
"""

import json
import re
import socket
from contextlib import contextmanager

import httpx
from pydantic.alias_generators import to_snake

from tests.support.daemons import Daemons
from tests.support.tools import tool
from tests.support.waiting import eventually

_POD = "__meta_kubernetes_pod"


class Prometheus:
    def __init__(self, client):
        self._client = client

    def get(self, path, **query):
        reply = self._client.get(f"/api/v1/{path}", params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()["data"]

    def query(self, expression):
        """The labels of each series that has a number."""
        found = self.get("query", query=expression)["result"]
        return [each["metric"] for each in found if each["value"][1] != "NaN"]


@contextmanager
def scraping(folder, kubeconfig, monitors):
    jobs = [_job(monitor, kubeconfig) for monitor in monitors]
    config = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    with Daemons(folder) as daemons, httpx.Client(base_url=f"http://{address}") as client:
        (folder / "config.yaml").write_text(json.dumps(config))
        daemons.start(
            tool("prometheus"),
            f"--config.file={folder / 'config.yaml'}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={address}",
        )
        eventually(lambda: client.get("/-/ready").is_success)
        yield Prometheus(client)


def _job(monitor, kubeconfig):
    spec, namespace = monitor["spec"], monitor["metadata"]["namespace"]
    (endpoint,) = spec["podMetricsEndpoints"]
    assert set(spec) <= {"selector", "namespaceSelector", "podMetricsEndpoints"}
    assert set(endpoint) <= {"port", "honorLabels", "relabelings"}
    where = spec.get("namespaceSelector", {})
    names = [] if where.get("any") else where.get("matchNames", [namespace])
    return {
        "job_name": f"{namespace}/{monitor['metadata']['name']}",
        "honor_labels": endpoint.get("honorLabels", False),
        "kubernetes_sd_configs": [
            {"role": "pod", "kubeconfig_file": str(kubeconfig), "namespaces": {"names": names}}
        ],
        "relabel_configs": [
            *_selecting(spec["selector"]),
            _keep(f"{_POD}_container_port_name", endpoint["port"]),
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
            {"source_labels": [f"{_POD}_container_name"], "target_label": "container"},
            {"source_labels": [f"{_POD}_name"], "target_label": "pod"},
            {"replacement": endpoint["port"], "target_label": "endpoint"},
            *({to_snake(key): rule[key] for key in rule} for rule in endpoint["relabelings"]),
        ],
    }


def _selecting(selector):
    for key, value in selector.get("matchLabels", {}).items():
        yield _keep(f"{_POD}_label_{key}", value)
    for expression in selector.get("matchExpressions", []):
        assert expression["operator"] == "Exists"
        yield _keep(f"{_POD}_labelpresent_{expression['key']}", "true")


def _keep(label, value):
    return {"action": "keep", "source_labels": [re.sub(r"\W", "_", label)], "regex": value}
