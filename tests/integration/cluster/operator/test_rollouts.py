import json

from modelet.spec.pod_api import PodSettings
from tests.support.operator import pod_states
from tests.support.operator.api import add_node
from tests.support.operator.namespace import REVISION, condition_in, is_ready
from tests.support.resources import a_service
from tests.support.waiting import eventually

NEXT = "https://models.invalid/next.onnx"
ON_THE_CPU_NODE = {"nodeSelector": {"kubernetes.io/hostname": "cpu"}}
NOT_FOUND = pod_states.fetch_failed("ModelNotFound", "The server has no next.onnx.")


def refuse(namespace, **spec):
    revision = namespace.apply(a_service(uri=NEXT, **spec))
    namespace.report_next(revision, NOT_FOUND)
    namespace.wait_for("Stalled", "True", "ModelNotFound")
    return revision


def ready_statuses(states):
    return {condition_in(service["status"], "Ready")["status"] for (service,) in states}


def test_a_new_service_is_ready_once_all_its_replicas_are(namespace):
    revision = namespace.apply(a_service(replicas=2, model={"name": "iris_v2"}))
    namespace.report_next(revision, pod_states.ready())

    namespace.wait_for("Available", "True")
    assert namespace.condition("Ready")["reason"] == "RollingOut"

    namespace.roll_out(revision)
    status = namespace.status()
    assert status["url"] == f"http://iris.{namespace.name}.svc"
    assert (status["replicas"], status["readyReplicas"]) == (2, 2)
    assert status["models"] == [
        {"name": "iris_v2", "revision": revision, "digest": pod_states.DIGEST}
    ]
    eventually(lambda: namespace.revisions_with_traffic() == {revision})
    eventually(lambda: namespace.events() == ["NewRevision", "Promoted", "Serving"])


def test_a_pod_is_given_its_settings_unchanged(namespace):
    signature = {
        "name": "s",
        "method": "Classify",
        "classLabels": ["🌸", "é", "$(HOME)", "\x7f\x85"],
    }
    pod = {"env": [{"name": "FLOWER", "value": "🌸"}]}
    revision = namespace.apply(a_service(model={"signatures": [signature]}, pod=pod))

    (pod,) = eventually(lambda: namespace.pods(revision))

    text = pod["metadata"]["annotations"]["serving.modelet.dev/settings"]
    settings = PodSettings.parse(json.loads(text))
    assert (settings.name, settings.revision) == ("iris", revision)
    assert settings.models[0].signatures[0].class_labels == signature["classLabels"]
    assert pod["spec"]["containers"][0]["env"] == [{"name": "FLOWER", "value": "🌸"}]


def test_a_candidate_takes_no_traffic_and_kubectl_wait_holds_until_it_is_ready(namespace):
    old = namespace.serve(a_service(replicas=2))
    new = namespace.apply(a_service(replicas=2, uri=NEXT))
    namespace.report_next(new, pod_states.loading())

    def wait():
        return namespace.kubectl(
            "wait", "--for=condition=Ready", "msvc/iris", "--timeout=0", check=False
        )

    assert wait().returncode != 0
    assert namespace.sizes() == {old: 2, new: 1}
    eventually(lambda: namespace.revisions_with_traffic() == {old})

    namespace.roll_out(new)

    assert wait().returncode == 0
    assert {pod["metadata"]["labels"][REVISION] for pod in namespace.pods()} == {new}


def test_a_rollout_on_one_spare_gpu_never_gives_up_ready_capacity(namespace):
    add_node(namespace.api, "four-gpus", offers={"example.com/gpu": "4"})
    spec = {"replicas": 3, "gpu": {"resourceName": "example.com/gpu"}}
    old = namespace.serve(a_service(**spec))

    with namespace.recording("pods") as states:
        new = namespace.serve(a_service(uri=NEXT, **spec))

    assert min(sum(map(is_ready, pods)) for pods in states) == 3
    assert namespace.sizes() == {old: 0, new: 3}
    # A pod that waited for its predecessor's GPU was no cause for alarm.
    assert "Unschedulable" not in namespace.events()


def test_a_refused_change_leaves_the_old_revision_serving_and_says_so(namespace):
    old = namespace.serve(a_service())

    new = refuse(namespace)

    status = namespace.status()
    assert (status["servingRevision"], status["wantedRevision"]) == (old, new)
    assert namespace.condition("Ready")["status"] == "False"
    assert namespace.condition("Available")["status"] == "True"
    eventually(lambda: namespace.events()[-1] == "ModelNotFound")
    described = namespace.kubectl("describe", "msvc/iris").stdout.partition("Events:")[2]
    assert f"Revision {new} ({NEXT}) is refused. " in described
    serving = f"Revision {old} ({a_service()['spec']['model']['uri']}) goes on serving."
    assert f"The server has no next.onnx. {serving}" in described


def test_scaling_up_during_a_refused_change_adds_good_pods(namespace):
    old = namespace.serve(a_service())
    new = refuse(namespace)

    namespace.scale(4)

    namespace.wait_for("Scaled", "True", meanwhile=lambda: namespace.run_pods(old))
    assert len(namespace.pods(old)) == 4
    assert namespace.sizes()[new] <= 1
    assert namespace.condition("Stalled")["reason"] == "ModelNotFound"


def test_a_refused_revision_rests_at_zero_with_its_cause_kept_until_a_retry_succeeds(namespace):
    old = namespace.serve(a_service())
    new = refuse(namespace)

    with namespace.recording("inferenceservices") as states:
        eventually(lambda: not namespace.pods(new))
        assert namespace.sizes() == {old: 1, new: 0}
        namespace.report_next(new, pod_states.loading())
        eventually(lambda: namespace.status()["replicas"] == 2)

    causes = {condition_in(service["status"], "Stalled")["reason"] for (service,) in states}
    assert causes == {"ModelNotFound"}
    namespace.roll_out(new)
    assert namespace.events().count("ModelNotFound") == 1


def test_undoing_a_refused_change_restarts_nothing(namespace):
    old = namespace.serve(a_service())
    (pod,) = namespace.pods(old)
    refuse(namespace)

    assert namespace.apply(a_service()) == old

    assert namespace.condition("Ready")["status"] == "True"
    namespace.wait_for_sizes({old: 1})
    assert [each["metadata"]["uid"] for each in namespace.pods()] == [pod["metadata"]["uid"]]


def test_only_the_last_good_revision_keeps_its_deployment_and_going_back_to_it_works(namespace):
    uris = [f"https://models.invalid/{number}.onnx" for number in range(3)]
    first, previous, latest = (namespace.serve(a_service(uri=uri)) for uri in uris)

    namespace.wait_for_sizes({previous: 0, latest: 1})
    assert namespace.names("configmaps") == {f"iris-{each}" for each in (first, previous, latest)}

    assert namespace.serve(a_service(uri=uris[1])) == previous
    assert namespace.sizes() == {previous: 1, latest: 0}


def test_the_refresh_annotation_starts_a_new_revision(namespace):
    old = namespace.serve(a_service())

    namespace.kubectl("annotate", "msvc/iris", "serving.modelet.dev/refresh=monday")
    namespace.kubectl("wait", "--for=jsonpath={.status.observedRefresh}=monday", "msvc/iris")

    new = namespace.status()["wantedRevision"]
    assert new != old
    assert namespace.condition("Ready")["status"] == "False"
    namespace.roll_out(new)


def test_scaling_neither_flips_ready_nor_starts_a_revision(namespace):
    revision = namespace.serve(a_service())

    with namespace.recording("inferenceservices") as states:
        namespace.scale(3)
        namespace.wait_for("Scaled", "False", "Starting")
        namespace.roll_out(revision)
        namespace.scale(1)
        eventually(lambda: namespace.status()["replicas"] == 1)

    assert ready_statuses(states) == {"True"}
    assert namespace.sizes() == {revision: 1}


def test_replicas_that_find_no_room_are_reported_without_flipping_ready(namespace):
    namespace.serve(a_service(resources={"requests": {"memory": "200Gi"}}, pod=ON_THE_CPU_NODE))

    with namespace.recording("inferenceservices") as states:
        namespace.scale(2)
        message = namespace.wait_for("Scaled", "False", "Unschedulable")

    assert "Insufficient memory" in message
    assert ready_statuses(states) == {"True"}


def test_a_stopped_service_runs_no_pod_and_starts_with_a_change_made_meanwhile(namespace):
    old = namespace.serve(a_service())

    namespace.scale(0)
    namespace.wait_for("Available", "False", "Stopped")
    new = namespace.apply(a_service(uri=NEXT, replicas=0))

    assert namespace.sizes() == {old: 0, new: 0}
    eventually(lambda: not namespace.pods())

    with namespace.recording("pods") as states:
        namespace.scale(1)
        namespace.wait_for("Ready", "False", "RollingOut")
        namespace.roll_out(new)

    started = {
        pod["metadata"]["labels"][REVISION]
        for pods in states
        for pod in pods
        if "deletionTimestamp" not in pod["metadata"]
    }
    assert started == {new}


def test_the_serving_revision_survives_the_loss_of_its_status_and_children(namespace):
    old = namespace.serve(a_service())
    refuse(namespace)
    (template,) = (
        d["spec"]["template"] for d in namespace.list("deployments", f"{REVISION}={old}")
    )

    namespace.api.delete(namespace.path("configmaps", f"iris-{old}"))
    eventually(lambda: f"iris-{old}" in namespace.names("configmaps"))
    namespace.api.patch(namespace.path("inferenceservices", "iris/status"), {"status": None})
    namespace.api.delete(namespace.path("deployments", f"iris-{old}"))

    (restored,) = eventually(lambda: namespace.list("deployments", f"{REVISION}={old}"))
    assert restored["spec"]["template"] == template
    assert restored["spec"]["replicas"] == 1
    assert eventually(namespace.status)["servingRevision"] == old


def test_a_record_from_a_newer_operator_stops_all_changes(namespace):
    old = namespace.serve(a_service())
    namespace.api.patch(namespace.path("configmaps", f"iris-{old}"), {"data": {"format": "2"}})
    assert "format 2" in namespace.wait_for("Stalled", "True", "UnreadableRevision")

    namespace.apply(a_service(uri=NEXT, replicas=3))

    assert namespace.sizes() == {old: 1}
    assert namespace.condition("Available")["status"] == "True"
