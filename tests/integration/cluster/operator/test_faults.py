"""The operator when its view of the cluster is late, cut off or contended."""

import json

from tests.support.operator import pod_states
from tests.support.operator.api import path_of
from tests.support.operator.namespace import NAME, REVISION
from tests.support.resources import a_service
from tests.support.waiting import eventually

NEXT = "https://models.invalid/next.onnx"


def test_an_edit_lands_though_the_watch_has_gone_silent(namespace, new_operator):
    operator, proxy = new_operator()
    operator.start("--watch-seconds=2")
    old = namespace.apply(a_service(replicas=0))

    eventually(lambda: proxy.silence("inferenceservices") is None)

    assert namespace.apply(a_service(replicas=0, uri=NEXT)) != old
    assert operator.get("/healthz").is_success


def test_watches_that_stay_refused_fail_the_probe_and_then_end_the_operator(new_operator):
    """Both refusals at once, as each takes seconds. A standby is held to the same."""
    cases = {status: new_operator() for status in (403, 429)}
    for operator, _ in cases.values():
        operator.launch("--watch-seconds=1")
    for operator, _ in cases.values():
        eventually(lambda operator=operator: operator.get("/readyz").is_success, timeout=60)
        assert operator.get("/healthz").is_success

    for status, (_, proxy) in cases.items():
        proxy.refuse = lambda call, status=status: call.plural == "pods" and status

    for operator, _ in cases.values():
        eventually(lambda operator=operator: operator.get("/healthz").status_code == 503)
        assert operator.get("/healthz").text.startswith("The watch of /api/v1/pods has not")
        assert operator.metric("watch_age_seconds", resource="pods") > 3
    for operator, _ in cases.values():
        assert operator.process.wait(30) == 1
        assert "Error: The watch of /api/v1/pods" in operator.log.read_text()


def test_a_stuck_or_failing_service_holds_up_no_other_and_a_stuck_one_fails_the_probe(
    namespace, new_operator
):
    operator, proxy = new_operator()
    operator.start("--watch-seconds=2")
    proxy.refuse = lambda call: "/failing" in call.path and 500

    with proxy.holding(lambda call: "/stuck" in call.path) as held:
        for name in ("stuck", *(f"failing-{number}" for number in range(10))):
            namespace.api.create(namespace.path("inferenceservices"), a_service(name, replicas=0))
        eventually(lambda: held)
        assert namespace.apply(a_service(replicas=0))
        assert namespace.names("services") == {"iris"}

        eventually(lambda: operator.get("/healthz").status_code == 503)
        assert f"The reconcile of {namespace.name}/stuck" in operator.get("/healthz").text
        assert operator.metric("longest_reconcile_seconds") > 6

    eventually(lambda: operator.get("/healthz").is_success)
    eventually(lambda: namespace.names("services") == {"iris", "stuck"})
    assert operator.metric("reconcile_seconds_count", result="error") >= 10
    assert operator.metric("api_requests_total", method="PATCH", code="500") >= 10
    eventually(lambda: operator.metric("services", ready="True", reason="Stopped") == 2)
    assert operator.metric("services", ready="Unknown") == 10


def test_no_serving_pod_is_given_up_for_one_that_only_the_cache_thinks_ready(
    namespace, new_operator
):
    operator, proxy = new_operator()
    operator.start()
    old = namespace.serve(a_service())
    new = namespace.apply(a_service(uri=NEXT))
    deployment = namespace.path("deployments", f"iris-{new}")

    def available():
        return namespace.api.get(deployment)["status"].get("availableReplicas")

    with namespace.recording("deployments") as states:
        with proxy.holding(lambda call: call.path.endswith("/inferenceservices/iris")) as held:
            proxy.delivered.clear()
            pod = namespace.report_next(new, pod_states.ready())
            eventually(lambda: held and b'"availableReplicas":1' in proxy.delivered)
            proxy.silence("pods", "deployments")
            namespace.report(pod, pod_states.crash_looping(137, "OOMKilled"))
            eventually(lambda: not available())
        namespace.wait_for("Stalled", "True", "OutOfMemory")

    for state in states:
        sizes = {each["metadata"]["labels"][REVISION]: each["spec"]["replicas"] for each in state}
        assert sizes[old] == 1


def test_a_rollout_takes_no_step_twice_while_no_watch_shows_the_operator_its_own_writes(
    namespace, new_operator
):
    operator, proxy = new_operator()
    operator.start()
    old = namespace.serve(a_service())

    proxy.silence("configmaps", "deployments")
    with namespace.recording("deployments") as states:
        new = namespace.serve(a_service(uri=NEXT))

    def sizes_of(revision):
        named = (each for state in states for each in state)
        return [
            e["spec"]["replicas"] for e in named if e["metadata"]["labels"][REVISION] == revision
        ]

    assert sizes_of(old) == sorted(sizes_of(old), reverse=True)
    assert set(sizes_of(new)) == {1}
    eventually(lambda: namespace.events().count("Serving") == 2)
    assert namespace.events().count("Promoted") == 2


def test_a_child_deleted_during_a_gap_in_the_watch_is_put_back(namespace, new_operator):
    operator, proxy = new_operator()
    operator.start()
    namespace.apply(a_service(replicas=0))

    proxy.silence("services")
    namespace.api.delete(namespace.path("services", "iris"))
    proxy.expire_silenced()

    eventually(lambda: namespace.names("services"))


def test_a_pod_that_turns_ready_while_status_is_being_written_is_not_missed(
    namespace, new_operator
):
    operator, proxy = new_operator()
    operator.start()

    with proxy.holding(lambda call: call.path.endswith("/status")) as held:
        namespace.api.create(namespace.path("inferenceservices"), a_service())
        eventually(lambda: held)
        namespace.report_next(None, pod_states.ready())
        namespace.kubectl("label", "msvc/iris", "got=in-between")

    namespace.kubectl("wait", "--for=condition=Ready", "msvc/iris")
    assert operator.metric("api_requests_total", resource="inferenceservices", code="409") >= 1
    eventually(lambda: "Serving" in namespace.events())
    assert namespace.events().count("NewRevision") == 1


def test_other_peoples_objects_are_never_downloaded(namespace, new_operator):
    pod = {"containers": [{"name": "main", "image": "main"}]}
    namespace.api.create(
        path_of("pods", "default"), {"metadata": {"name": "unrelated"}, "spec": pod}
    )
    operator, proxy = new_operator()
    operator.start()

    namespace.api.create(namespace.path("configmaps"), {"metadata": {"name": "unrelated"}})
    namespace.serve(a_service())
    namespace.api.delete(path_of("pods", "default", "unrelated"), gracePeriodSeconds=0)

    assert namespace.pods()[0]["metadata"]["name"].encode() in proxy.delivered
    assert b"unrelated" not in proxy.delivered
    listings = [call for call in proxy.calls if call.path == "/api/v1/pods" and not call.is_watch]
    assert [(call.query["labelSelector"], call.query["limit"]) for call in listings] == [
        (NAME, "100")
    ]


def test_a_kopf_peer_of_higher_priority_does_not_pause_the_operator(
    cluster, namespace, new_operator
):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "clusterkopfpeerings.kopf.dev"},
        "spec": {
            "group": "kopf.dev",
            "scope": "Cluster",
            "names": {"kind": "ClusterKopfPeering", "plural": "clusterkopfpeerings"},
            "versions": [version],
        },
    }
    cluster.kubectl("create", "--filename=-", stdin=json.dumps(definition))
    peer = {"priority": 1000, "lifetime": 3600, "lastseen": "2999-01-01T00:00:00+00:00"}
    peering = {"apiVersion": "kopf.dev/v1", "kind": "ClusterKopfPeering", "status": {"peer": peer}}
    peering["metadata"] = {"name": "default"}
    eventually(lambda: namespace.api.create("/apis/kopf.dev/v1/clusterkopfpeerings", peering))
    # With every right, so that it is not the role that keeps it out of the peering.
    operator, proxy = new_operator(cluster.kubeconfig)
    operator.start()

    assert namespace.apply(a_service(replicas=0))
    assert not [call for call in proxy.calls if "clusterkopfpeerings" in call.path]


def test_an_upgrade_and_ten_resyncs_of_ten_services_write_nothing_and_restart_no_pod(
    namespace, new_operator
):
    operator, _ = new_operator()
    operator.start()
    for number in range(10):
        namespace.api.create(namespace.path("inferenceservices"), a_service(f"iris-{number}"))
    eventually(lambda: namespace.run_pods(None) or namespace.events().count("Serving") == 10)
    operator.stop()
    children = [namespace.list(plural) for plural in ("pods", "deployments", "configmaps")]

    upgraded, proxy = new_operator()
    upgraded.start(cpu_image="localhost/runtime:2")
    namespace.kubectl("wait", "--for=condition=UpToDate=False", "msvc", "--all")
    upgraded.stop()
    assert [call for call in proxy.writes() if not call.path.endswith(("/status", "/events"))] == []

    restarted, proxy = new_operator()
    restarted.start("--resync-seconds=0.1", cpu_image="localhost/runtime:2")
    eventually(lambda: restarted.reconciles() >= 10 * 11)

    assert proxy.writes() == []
    assert not [call for call in proxy.calls if f"/namespaces/{namespace.name}/" in call.path]
    assert [namespace.list(plural) for plural in ("pods", "deployments", "configmaps")] == children
