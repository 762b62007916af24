"""The first answer of a service at zero, against the start of the same pod by itself."""

import random
import time
from contextlib import closing

from benchmarks.node.calling import MODEL, PROTOCOLS, address_of, call, upload_model
from modelet_operator.kube.kinds import Manifest
from tests.e2e.harness.namespace import POD_START_SECONDS, Namespace
from tests.support.operator.api import Api, path_of
from tests.support.operator.namespace import is_ready
from tests.support.waiting import eventually

BARE = "bare"

_SLEEPY = {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 2}
_POLL_SECONDS = 0.02


def measure_waking(namespace: Namespace, rounds: int) -> dict[str, list[float]]:
    """Seconds, for BARE and for each protocol."""
    upload_model(namespace)
    for protocol in PROTOCOLS:
        namespace.serve(protocol.lower(), model=MODEL, autoscaling=_SLEEPY)
    template = namespace.get("deployments")["items"][0]["spec"]["template"]
    seconds: dict[str, list[float]] = {each: [] for each in (BARE, *PROTOCOLS)}
    with closing(Api(namespace.cluster.kubeconfig)) as api:
        for _ in range(rounds):
            eventually(lambda: not namespace.get("pods")["items"], POD_START_SECONDS, interval=1)
            for kind in random.sample(list(seconds), len(seconds)):
                # The node's loops turn once a second, and no kind may keep meeting one phase.
                time.sleep(1 + random.random())
                if kind == BARE:
                    seconds[kind].append(_start_bare_pod(api, namespace.name, template))
                else:
                    (answer,) = call(address_of(namespace, kind.lower()), kind)
                    seconds[kind].append(answer.seconds)
            api.delete(path_of("pods", namespace.name, BARE))
    return seconds


def _start_bare_pod(api: Api, namespace: str, template: Manifest) -> float:
    """Until it is ready. With other labels, no Deployment adopts it and no Service leads to it."""
    labels = dict.fromkeys(template["metadata"]["labels"], BARE)
    pod = template | {"metadata": template["metadata"] | {"name": BARE, "labels": labels}}
    path = path_of("pods", namespace, BARE)
    began = time.perf_counter()
    api.create(path_of("pods", namespace), pod)
    eventually(lambda: is_ready(api.get(path)), POD_START_SECONDS, interval=_POLL_SECONDS)
    return time.perf_counter() - began
