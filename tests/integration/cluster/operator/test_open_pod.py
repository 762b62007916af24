"""The user's own containers and pod fields, and how fast a rollout goes."""

import pytest

from modelet.spec.pod_api import MAX_CONTRACT_BYTES, Pin
from tests.support.operator import pod_states
from tests.support.resources import a_service
from tests.support.waiting import eventually

PROXY = {"name": "proxy", "image": "proxy:1"}
SETUP = {"name": "setup", "image": "setup:1"}
RUNNING = {"running": {}}


def beside(status, **proxy):
    """That pod's status, with this of the sidecar."""
    report = PROXY | {"imageID": "", "restartCount": 0, "ready": False} | proxy
    return status | {"initContainerStatuses": [report, *status["initContainerStatuses"]]}


def test_each_field_reaches_a_pod_that_restricted_pod_security_admits(namespace):
    source = [{"configMapRef": {"name": "settings"}}]
    own = {"schedulerName": "gang", "terminationGracePeriodSeconds": 600}
    pod = {"sidecars": [PROXY], "initContainers": [SETUP], "envFrom": source, **own}

    namespace.apply(a_service(pod=pod))

    (spec,) = (each["spec"] for each in eventually(namespace.pods))
    assert own.items() <= spec.items()
    assert [
        (each["name"], each.get("restartPolicy"), each.get("envFrom"))
        for each in (*spec["initContainers"], *spec["containers"])
    ] == [
        ("setup", None, None),
        ("proxy", "Always", None),
        ("fetch", None, source),
        ("server", None, source),
    ]
    eventually(
        lambda: "waiting for the scheduler 'gang'" in namespace.condition("Ready")["message"]
    )


def test_a_resource_claim_reaches_the_server_or_else_the_service_stalls(namespace):
    claims = [{"name": name, "resourceClaimTemplateName": name} for name in ("nic", "key")]
    sidecar = PROXY | {"resources": {"claims": [{"name": "key"}]}}

    namespace.apply(a_service(pod={"resourceClaims": claims, "sidecars": [sidecar]}))

    if "resource.k8s.io" not in {each["name"] for each in namespace.api.get("/apis")["groups"]}:
        assert "spec.pod.resourceClaims" in namespace.wait_for("Stalled", "True", "InvalidSpec")
        return
    (spec,) = (each["spec"] for each in eventually(namespace.pods))
    assert spec["resourceClaims"] == claims
    assert spec["containers"][0]["resources"]["claims"] == [{"name": "nic"}]
    eventually(lambda: "claim" in namespace.condition("Ready")["message"].lower())


def test_a_mistake_is_named_by_its_field_and_the_model_serves_on(namespace):
    def sidecar(**fields):
        return {"initContainers": [SETUP], "sidecars": [PROXY | fields]}

    good = namespace.serve(a_service())
    for pod, words in (
        (sidecar(comand=["run"]), "spec.pod.sidecars[proxy].comand: unknown field"),
        (sidecar(image=""), "spec.pod.sidecars[proxy].image: Required value"),
        (sidecar(args="--fast"), "spec.pod.sidecars[proxy].args: expected list"),
        (sidecar(volumeMounts=[{"name": "no", "mountPath": "/a"}]), "sidecars[proxy].volumeMounts"),
        (sidecar(name="server"), "spec.pod.sidecars[0].name: the pod has a container 'server'"),
        (sidecar(ports=[{"containerPort": 9090}]), "the server has the port 'admin', 9090"),
        ({"initContainers": [{"image": "a"}]}, "spec.pod.initContainers[0].name: each container"),
        ({"envFrom": [{"secretref": {"name": "a"}}]}, "spec.pod.envFrom[0].secretref: unknown"),
        ({"terminationGracePeriodSeconds": 5}, "s to drain and answer its last request"),
    ):
        namespace.apply(a_service(pod=pod))

        assert words in namespace.wait_for("Stalled", "True", "InvalidSpec")
        assert namespace.sizes() == {good: 1}


def test_status_follows_a_sidecar_that_hangs_has_restarted_and_is_ready(namespace):
    def report(status, words):
        namespace.report(pod, status)
        eventually(lambda: words in namespace.condition("Ready")["message"])

    revision = namespace.apply(a_service(pod={"sidecars": [PROXY]}))
    (pod,) = eventually(lambda: namespace.starting_pods(revision))
    awaited = "waiting for the container spec.pod.sidecars[proxy]"
    restarted = {"state": RUNNING, "started": True, "lastState": {"terminated": {"exitCode": 1}}}

    report(beside(pod_states.cannot_start("PodInitializing", ""), state=RUNNING), awaited)
    report(beside(pod_states.loading(), **restarted), "loading and checking the model")
    report(beside(pod_states.ready(), **restarted) | {"conditions": []}, awaited)
    report(beside(pod_states.ready(), **restarted, ready=True), "is serving")

    assert namespace.status()["models"][0]["digest"] == pod_states.DIGEST


@pytest.mark.parametrize(
    ("state", "reason", "words"),
    [
        ({"waiting": {"reason": "ErrImagePull"}}, "ImagePullFailed", "in spec.pod.sidecars[proxy]"),
        ({"terminated": {"exitCode": 0}}, "Crashed", "The proxy container exited with code 0"),
    ],
)
def test_a_sidecar_that_fails_is_named(namespace, state, reason, words):
    revision = namespace.apply(a_service(pod={"sidecars": [PROXY]}))

    waiting = pod_states.cannot_start("PodInitializing", "")
    namespace.report_next(revision, beside(waiting, state=state))

    assert words in namespace.wait_for("Stalled", "True", reason)


def test_a_revision_says_so_if_injected_containers_cost_it_its_pin_and_contract(namespace):
    whole = {"pin": Pin(digest="0" * 64), "contract": "c" * MAX_CONTRACT_BYTES}
    status = pod_states.ready(**whole)
    ended = status["initContainerStatuses"][0]["state"]["terminated"]
    ended["message"] = ended["message"][: 12 * 1024 // 8]  # As the kubelet does for 8 containers.

    namespace.report_next(namespace.apply(a_service()), status)

    message = namespace.wait_for("ReportCutOff", "True", "TooManyContainers")
    assert "has no pin, so its pods may serve different bytes, and no contract" in message
    eventually(lambda: "TooManyContainers" in namespace.events())

    namespace.report_next(namespace.apply(a_service(uri="hf://a/b")), pod_states.ready(**whole))
    eventually(lambda: "ReportCutOff" not in {e["type"] for e in namespace.status()["conditions"]})


def test_max_surge_applies_once_one_pod_has_passed_the_gate(namespace):
    old = namespace.serve(a_service(replicas=5))

    new = namespace.apply(a_service(replicas=5, uri="hf://a/b", rollout={"maxSurge": "50%"}))
    namespace.wait_for_sizes({old: 5, new: 1})
    namespace.report_next(new, pod_states.ready())

    namespace.wait_for_sizes({old: 4, new: 4})
