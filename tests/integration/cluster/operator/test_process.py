"""The operator as a process: at rest, restarted, absent and misconfigured."""

import json
import os
import re

import pytest

from tests.support.commands import run
from tests.support.operator.api import path_of
from tests.support.operator.process import COMMAND
from tests.support.resources import a_service
from tests.support.waiting import eventually

APPLY = "APPLY|PATCH"


def requests(api, **labels):
    """How many the API server has answered, by its own count. Values are patterns."""
    return sum(
        int(line.rpartition(" ")[2])
        for line in api.metrics().splitlines()
        if line.startswith("apiserver_request_total{")
        and all(re.search(f'[{{,]{name}="({value})"', line) for name, value in labels.items())
    )


def test_nothing_is_written_at_rest_or_by_an_operator_with_a_newer_image(namespace, operator):
    pod = {"volumes": [{"name": "v", "emptyDir": {"sizeLimit": "1024Mi"}}]}
    old = namespace.serve(a_service(pod=pod, resources={"limits": {"cpu": "0.5"}}))
    eventually(lambda: "Serving" in namespace.events())
    api = namespace.api

    def writes():
        applied = requests(api, verb=APPLY, resource="deployments|configmaps|services")
        return applied, requests(api, verb="PUT", resource="inferenceservices"), namespace.events()

    with operator.stopped(cpu_image="localhost/runtime:2"):
        applied, statuses, events = writes()
        assert all((applied, statuses, events))
    try:
        namespace.wait_for("UpToDate", "False")
        for poke in range(5):
            done = operator.reconciles()
            namespace.patch({"metadata": {"labels": {"poke": str(poke)}}})
            eventually(lambda done=done: operator.reconciles() > done)
        assert writes() == (applied, statuses + 1, events)  # That one is UpToDate's.

        new = namespace.serve(a_service(annotations={"serving.modelet.dev/refresh": "1"}))
        assert new != old
        assert namespace.pods(new)[0]["spec"]["containers"][0]["image"] == "localhost/runtime:2"
    finally:
        operator.stop()
        operator.start()


@pytest.mark.parametrize(
    "pod",
    [
        {"labels": {f"label-{number}": "not valid" + "!" * number for number in range(4)}},
        {"securityContext": {f"unknown{number}": True for number in range(8)}},
    ],
    ids=["bad labels", "unknown fields"],
)
def test_nothing_is_written_for_a_stalled_service_at_rest(namespace, pod):
    """The API server finds the faults of a map in another order each time."""
    namespace.serve(a_service())
    namespace.apply(a_service(pod=pod))
    assert namespace.condition("Stalled")["reason"] == "InvalidSpec"

    def trials():
        return requests(namespace.api, verb=APPLY, resource="deployments", dry_run="All")

    before = requests(namespace.api, verb="PUT", resource="inferenceservices", code="200")
    for poke in range(8):
        done = trials()
        namespace.patch({"metadata": {"labels": {"poke": str(poke)}}})
        eventually(lambda done=done: trials() > done)

    assert requests(namespace.api, verb="PUT", resource="inferenceservices", code="200") == before


def test_correcting_a_default_rescues_a_revision_that_could_not_start(namespace, operator):
    try:
        operator.stop()
        operator.start("--gpu-runtime-class=nvidai")
        revision = namespace.apply(a_service(gpu={}))
        assert "nvidai" in namespace.wait_for("Stalled", "True", "PodRejected")
    finally:
        operator.stop()
        operator.start()

    (pod,) = eventually(lambda: namespace.pods(revision))
    assert "runtimeClassName" not in pod["spec"]
    eventually(lambda: namespace.condition("Stalled")["reason"] != "PodRejected")


def test_without_the_operator_ready_is_not_believed_and_a_namespace_can_be_deleted(
    namespace, operator
):
    namespace.serve(a_service())

    with operator.stopped():
        changed = json.dumps(a_service(uri="https://models.invalid/next.onnx"))
        namespace.kubectl("apply", "--filename=-", stdin=changed)
        waited = namespace.kubectl(
            "wait", "--for=condition=Ready", "msvc/iris", "--timeout=0", check=False
        )
        assert "condition not met" in waited.stderr

        def gone():
            namespace.finish_stopping()
            remaining = namespace.api.get(path_of("namespaces"))["items"]
            return namespace.name not in {entry["metadata"]["name"] for entry in remaining}

        namespace.api.delete(path_of("namespaces", name=namespace.name))
        eventually(gone, timeout=90)


@pytest.mark.parametrize(
    ("verb", "resource"),
    [("get", "secrets"), ("list", "secrets"), ("patch", "msvc"), ("create", "pods")],
)
def test_the_operator_may_not(cluster, verb, resource):
    identity = "--as=system:serviceaccount:system:modelet-operator"

    assert cluster.kubectl("auth", "can-i", verb, resource, identity, check=False).stdout == "no\n"


def test_an_operator_without_its_role_exits_and_says_what_it_needs(cluster):
    env = {**os.environ, "KUBECONFIG": str(cluster.kubeconfig_for("default", "default"))}

    images = ("--cpu-image=a", "--cuda-image=b", "--tensorflow-image=c")

    result = run(COMMAND, "run", *images, env=env, check=False, timeout=60)

    assert result.returncode == 1
    assert result.stderr.startswith("Error: Cannot list inferenceservices")
    assert "Traceback" not in result.stderr
