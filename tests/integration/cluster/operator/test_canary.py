"""A canary's children, with the test as the kubelet."""

import json

from modelet.spec import InferenceService
from modelet.spec.pod_api import Pin
from modelet.spec.revision import canary_revision_of
from tests.support.operator import pod_states
from tests.support.operator.namespace import REVISION
from tests.support.resources import a_service
from tests.support.waiting import eventually


def with_canary(percent=10, next_uri="s3://models/next", **spec):
    return a_service(canary={"percent": percent, "model": {"uri": next_uri}}, **spec)


def revision_config(namespace, revision):
    (config_map,) = namespace.list("configmaps", f"{REVISION}={revision}")
    return json.loads(config_map["data"]["guidance.json"])


def start_canary(namespace):
    canary = eventually(lambda: namespace.status()["canary"]["wantedRevision"])
    namespace.wait_for("Ready", "True", meanwhile=lambda: namespace.run_pods(canary))
    return canary


def test_it_stays_out_of_the_service_and_no_change_to_it_touches_a_stable_pod(namespace):
    stable = namespace.serve(a_service(replicas=2), pin=Pin(digest="d"), contract="kept")
    (before,) = namespace.list("deployments")

    assert namespace.apply(with_canary(replicas=2)) == stable
    assert "canary" in namespace.wait_for("Ready", "False", "RollingOut")
    canary = start_canary(namespace)
    namespace.apply(with_canary(75, replicas=2))

    service = InferenceService.parse(with_canary())
    assert canary == canary_revision_of(service.as_canary(), stable=stable)
    namespace.wait_for_sizes({stable: 2, canary: 2})
    share = revision_config(namespace, stable)["canary"]
    selected = {}
    for each in namespace.list("services"):
        selector = ",".join(map("=".join, each["spec"]["selector"].items()))
        pods = namespace.list("pods", selector)
        selected[each["metadata"]["name"]] = {e["metadata"]["labels"][REVISION] for e in pods}
    assert selected == {"iris": {stable}, share["host"].split(".")[0]: {canary}}
    assert share["percent"] == 75
    status = namespace.status()
    assert status["replicas"] == len(namespace.list("pods", status["selector"])) == 2

    namespace.apply(a_service(replicas=2))

    namespace.wait_for_sizes({stable: 2})
    assert namespace.names("services") == {"iris"}
    assert "canary" not in revision_config(namespace, stable)
    (after,) = namespace.list("deployments")
    assert after["metadata"]["generation"] == before["metadata"]["generation"]


def test_a_larger_share_that_comes_with_a_new_model_waits_for_that_model(namespace):
    stable = namespace.serve(a_service(), pin=Pin(digest="d"), contract="kept")
    namespace.apply(with_canary(5))
    start_canary(namespace)

    for asked, given in ((50, 5), (2, 2), (50, 2)):
        namespace.apply(with_canary(asked, next_uri="s3://models/other"))
        assert revision_config(namespace, stable)["canary"]["percent"] == given

    start_canary(namespace)
    assert revision_config(namespace, stable)["canary"]["percent"] == 50


def test_a_refused_one_leaves_the_last_good_one_and_a_new_stable_gates_it_anew(namespace):
    stable = namespace.apply(with_canary())
    namespace.wait_for(
        "Available",
        "True",
        meanwhile=lambda: namespace.run_pods(stable, pin=Pin(digest="d"), contract="kept"),
    )
    good = start_canary(namespace)

    namespace.apply(with_canary(next_uri="s3://models/bad"))
    bad = namespace.status()["canary"]["wantedRevision"]
    assert revision_config(namespace, bad)["keep"] == {"revision": stable, "contract": "kept"}
    namespace.report_next(bad, pod_states.load_failed("ContractBroken", "An output is gone."))

    message = namespace.wait_for("Stalled", "True", "ContractBroken")
    assert message.endswith(f"Revision {good} goes on as the canary.")
    assert namespace.condition("Available")["status"] == "True"

    newer = namespace.apply(with_canary(uri="s3://models/newer"))
    assert namespace.status()["canary"]["servingRevision"] == good
    eventually(lambda: namespace.run_pods(newer) or namespace.status()["servingRevision"] == newer)
    again = start_canary(namespace)
    namespace.wait_for_sizes({stable: 0, newer: 1, again: 1})
    assert again != good
