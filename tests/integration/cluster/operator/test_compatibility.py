"""Today's operator takes over from that of commit 6a98b82, and changes no child.

The fixtures are what that operator wrote, less the fields that belong to one cluster. It was given
two values to carry on from: a retry that is far in the future, and the decision to sleep.
"""

import pytest
import yaml

from tests.support.operator.api import path_of
from tests.support.operator.namespace import REVISION, Namespace
from tests.support.paths import ROOT
from tests.support.waiting import eventually

FIXTURES = ROOT / "tests/compatibility/6a98b82/cluster"
SERVICES = ("ready", "refused", "canary", "asleep")
# The canary's host and each status URL have it in them.
NAMESPACE = "compatibility"
ACTIVATORS = "app=activator"


@pytest.fixture
def stored(cluster, api, new_operator):
    """The namespace with the fixtures in it. No operator is running."""
    api.create(path_of("namespaces"), {"metadata": {"name": NAMESPACE}})
    eventually(lambda: api.get(path_of("serviceaccounts", NAMESPACE, "default")))
    namespace = Namespace(NAMESPACE, cluster, api)
    text = "---\n".join((FIXTURES / f"{name}.yaml").read_text() for name in (*SERVICES, "ports"))
    for each in list(yaml.safe_load_all(text)):
        if each["kind"] == "InferenceService":
            text = text.replace(each["metadata"]["uid"], restore(namespace, each))
    children = [each for each in yaml.safe_load_all(text) if each["kind"] != "InferenceService"]
    ledger = ("configmap/modelet-operator-ports", "--namespace=system", "--ignore-not-found")
    cluster.kubectl("delete", *ledger)
    apply = ("apply", "--server-side", "--field-manager=modelet-operator", "--filename=-")
    cluster.kubectl(*apply, stdin=yaml.safe_dump_all(children))
    eventually(lambda: run_pods(namespace))

    yield namespace

    for plural in ("inferenceservices", "deployments", "replicasets", "pods"):
        api.delete(namespace.path(plural), gracePeriodSeconds=0)


def restore(namespace, resource):
    """Returns its new UID. Only an edit raises a generation, so it makes as many as there were."""
    name, spec = resource["metadata"]["name"], resource["spec"]
    path = namespace.path("inferenceservices", name)
    edits = resource["metadata"]["generation"] - 1
    first = {"metadata": {"name": name}, "spec": spec | {"replicas": spec["replicas"] + edits}}
    created = namespace.api.create(namespace.path("inferenceservices"), resource | first)
    for left in reversed(range(edits)):
        namespace.api.patch(path, {"spec": {"replicas": spec["replicas"] + left}})
    status = [{"op": "replace", "path": "/status", "value": resource["status"]}]
    namespace.api.patch(f"{path}/status", status, style="json")
    return created["metadata"]["uid"]


def run_pods(namespace):
    """Whether every Deployment has all its pods."""
    deployments = namespace.list("deployments")
    for each in deployments:
        namespace.run_pods(each["metadata"]["labels"][REVISION])
    return all(
        each["status"].get("availableReplicas", 0) == each["spec"]["replicas"]
        for each in deployments
    )


def statuses(namespace):
    """For each service, its UpToDate, and the rest of its status."""
    found = {}
    for resource in namespace.list("inferenceservices", selector=""):
        conditions = {each["type"]: each for each in resource["status"]["conditions"]}
        up_to_date = conditions.pop("UpToDate")
        rest = resource["status"] | {"conditions": conditions}
        found[resource["metadata"]["name"]] = up_to_date, rest
    return found


def test_of_what_the_release_stored_it_changes_only_up_to_date_and_that_once(stored, new_operator):
    operator, proxy = new_operator()
    before = statuses(stored)

    operator.start(f"--namespace={NAMESPACE}", f"--activator-selector={ACTIVATORS}")

    # A sleeping service is reconciled again once the activators have been listed.
    eventually(lambda: sum(e.query.get("labelSelector") == ACTIVATORS for e in proxy.calls) > 1)
    # A new leader queues every service, so an idle queue shows that each has had its turn.
    eventually(operator.is_idle)
    assert operator.metric("services") == len(SERVICES) <= operator.reconciles()
    assert operator.metric("reconcile_seconds_count", result="error") == 0
    # A new revision would get the built-in requests. The refused one was out of date already.
    outdated = sorted(set(SERVICES) - {"refused"})
    assert sorted((each.method, each.path) for each in proxy.writes()) == [
        ("PUT", f"{stored.path('inferenceservices', name)}/status") for name in outdated
    ]
    after = statuses(stored)
    assert after["refused"] == before["refused"]
    for name in outdated:
        up_to_date, rest = after[name]
        # The history is no cause for a write, and comes with the first that has one.
        assert [each["revision"] for each in rest.pop("history")] == [rest["servingRevision"]]
        assert rest == before[name][1]
        assert (up_to_date["status"], up_to_date["reason"]) == ("False", "OlderDefaults")
        assert (
            "give the annotation serving.modelet.dev/refresh a new value" in up_to_date["message"]
        )
