"""What the operator passes from one pod to the next, and what it does when a pod refuses itself."""

import json

from modelet.server.status import status_document
from modelet.spec.pod_api import RELAY_COMMAND, Pin, RevisionConfig
from tests.support.models import constant, write_model
from tests.support.operator import pod_states
from tests.support.operator.admin_port import a_document, as_json, hang_up
from tests.support.operator.api import add_node
from tests.support.operator.namespace import REVISION, condition_in
from tests.support.replay import adds, gated, publish, write_records
from tests.support.resources import a_service
from tests.support.waiting import eventually

NEXT = "https://models.invalid/next.onnx"
OLD = {"pin": Pin(digest="old", locators=[{"commit": "1"}]), "contract": "old contract"}
NEW = {"pin": Pin(digest="new"), "contract": "new contract"}
BROKEN = pod_states.load_failed("ContractBroken", "The input 'x' is gone.")


def revision_config(namespace, revision):
    """As a pod of the revision finds it."""
    (deployment,) = namespace.list("deployments", f"{REVISION}={revision}")
    volumes = deployment["spec"]["template"]["spec"]["volumes"]
    (source,) = (each["configMap"] for each in volumes if "configMap" in each)
    data = namespace.api.get(namespace.path("configmaps", source["name"]))["data"]
    return RevisionConfig.parse(json.loads(data[source["items"][0]["key"]]))


def on_gpus(namespace, gpus, **spec):
    """With a node of its own."""
    selector = {"kubernetes.io/hostname": namespace.name}
    if gpus:
        offers = {"nvidia.com/gpu": str(gpus)}
        add_node(namespace.api, namespace.name, offers=offers, taints=[_TAINT])
    return a_service(gpu={}, pod={"nodeSelector": selector}, **spec)


_TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}


def test_a_break_is_refused_until_it_is_accepted_and_going_back_is_not_checked(namespace):
    old = namespace.serve(a_service(), **OLD)
    assert revision_config(namespace, old) == RevisionConfig(pin=OLD["pin"])

    new = namespace.apply(a_service(uri=NEXT))
    keep = revision_config(namespace, new).keep
    assert (keep.revision, keep.contract) == (old, "old contract")
    namespace.report_next(new, BROKEN)
    assert "'x' is gone" in namespace.wait_for("Stalled", "True", "ContractBroken")

    assert namespace.apply(a_service(uri=NEXT, rollout={"acceptBreakingRevision": new})) == new
    assert revision_config(namespace, new).keep is None
    namespace.roll_out(new, **NEW)

    assert namespace.apply(a_service()) == old
    assert revision_config(namespace, old) == RevisionConfig(pin=OLD["pin"])
    assert namespace.sizes() == {old: 1, new: 1}


def out_of_reach(namespace, start_pod, answer=hang_up):
    """A first revision, and its pod once that has been given a container for its contract."""
    old = namespace.apply(a_service())
    start_pod(old, answer, pin=OLD["pin"], contract_in_status=True)
    (pod,) = eventually(
        lambda: [each for each in namespace.list("pods") if each["spec"].get("ephemeralContainers")]
    )
    return old, pod


def test_a_pod_that_is_out_of_reach_relays_the_contract_that_the_next_revision_must_keep(
    namespace, start_pod
):
    old, pod = out_of_reach(namespace, start_pod)
    (relay,), (server,) = pod["spec"]["ephemeralContainers"], pod["spec"]["containers"]
    assert (relay["image"], tuple(relay["command"])) == (server["image"], RELAY_COMMAND)
    assert not {"env", "envFrom", "volumeMounts"} & relay.keys()
    assert "servingRevision" not in namespace.status()

    namespace.report(pod, pod_states.relayed(relay["name"], "old contract"))
    namespace.wait_for("Ready", "True")
    new = namespace.apply(a_service(uri=NEXT))

    namespace.wait_for_sizes({old: 1, new: 1})
    keep = revision_config(namespace, new).keep
    assert (keep.revision, keep.contract) == (old, "old contract")
    (own,) = namespace.list("pods", f"{REVISION}={old}")
    assert own["metadata"]["uid"] == pod["metadata"]["uid"]


def test_a_change_waits_while_neither_the_server_nor_a_relay_gives_the_contract(
    namespace, start_pod
):
    answers = []
    old, pod = out_of_reach(namespace, start_pod, lambda: answers[0] if answers else hang_up())
    namespace.report(pod, pod_states.relayed(pod["spec"]["ephemeralContainers"][0]["name"], None))
    namespace.wait_for("Ready", "True")

    namespace.api.patch(
        namespace.path("inferenceservices", "iris"), {"spec": {"model": {"uri": NEXT}}}
    )
    assert "port 9090" in namespace.wait_for("Stalled", "True", "ContractUnread")
    new = namespace.status()["wantedRevision"]
    assert not namespace.sizes().get(new)

    answers.append(as_json(a_document(old) | {"contract": "old contract"}))
    namespace.wait_for_sizes({old: 1, new: 1})
    keep = revision_config(namespace, new).keep
    assert (keep.revision, keep.contract) == (old, "old contract")


def test_an_overwritten_model_becomes_a_gated_revision_while_the_running_pod_serves(namespace):
    old = namespace.serve(a_service(), **OLD)
    namespace.scale(2)
    namespace.report_next(old, pod_states.fetch_failed("PinLost", "Other bytes."))

    new = eventually(lambda: ({namespace.status()["wantedRevision"]} - {old}).pop())
    namespace.wait_for_sizes({old: 1, new: 1})
    assert (revision_config(namespace, new).pin, revision_config(namespace, new).keep.revision) == (
        None,
        old,
    )
    assert namespace.condition("Available")["status"] == "True"
    assert namespace.wait_for("UpToDate", "False", "PinLost").startswith("The spec is unchanged.")
    namespace.wait_for("ModelOverwritten", "True", "PinLost")
    (pod,) = eventually(lambda: namespace.pods(new))
    assert (
        json.loads(pod["metadata"]["annotations"]["serving.modelet.dev/settings"])["revision"]
        == new
    )

    namespace.roll_out(new, **NEW)
    assert namespace.sizes() == {old: 0, new: 2}
    assert namespace.condition("UpToDate")["status"] == "True"
    assert namespace.events().count("PinLost") == 1
    namespace.wait_for("ModelOverwritten", "True", "OtherBytes")
    assert namespace.status()["history"][1]["endReason"] == "PinLost"
    eventually(lambda: "OtherBytes" in namespace.events())
    uri = namespace.resource()["spec"]["model"]["uri"]
    assert all(uri in message for _, message in namespace.event_messages())

    namespace.serve(a_service(uri=NEXT + "?token=hush"))
    assert "ModelOverwritten" not in str(namespace.status())
    promoted = f"Revision {namespace.status()['servingRevision']} ({NEXT}) takes traffic."
    eventually(lambda: ("Promoted", promoted) in namespace.event_messages())


def test_a_model_that_was_overwritten_twice_costs_no_dry_run_at_each_look(namespace, operator):
    first = serving = namespace.serve(a_service(), **OLD)
    for replicas in (2, 3):
        namespace.scale(replicas)
        namespace.report_next(serving, pod_states.fetch_failed("PinLost", "Other bytes."))
        serving = eventually(
            lambda lost=serving: ({namespace.status()["wantedRevision"]} - {lost}).pop()
        )
        namespace.roll_out(serving, **NEW)
    eventually(lambda: first not in namespace.sizes())

    def writes():
        return operator.metric("api_requests_total", method="PATCH", resource="deployments")

    before = writes()
    namespace.kubectl("patch", "msvc/iris", "--type=merge", "-p", '{"spec": {"rollout": {}}}')
    metadata = namespace.api.get(namespace.path("inferenceservices", "iris"))["metadata"]
    eventually(lambda: namespace.status()["observedGeneration"] == metadata["generation"])
    assert writes() == before


def test_with_no_spare_gpu_the_old_model_serves_on_and_status_names_the_way_out(namespace):
    old = namespace.serve(on_gpus(namespace, 1))

    new = namespace.apply(on_gpus(namespace, 0, uri=NEXT))
    message = namespace.wait_for("Stalled", "True", "Unschedulable")
    assert "nvidia.com/gpu" in message
    assert "ReplaceFirst" in message
    assert namespace.sizes() == {old: 1, new: 1}

    namespace.apply(on_gpus(namespace, 0, uri=NEXT, rollout={"strategy": "ReplaceFirst"}))
    namespace.roll_out(new)


def test_replace_first_restores_the_last_good_revision_and_does_not_try_again(namespace):
    spec = {"replicas": 2, "rollout": {"strategy": "ReplaceFirst"}}
    old = namespace.serve(on_gpus(namespace, 2, **spec))
    new = namespace.apply(on_gpus(namespace, 0, uri=NEXT, **spec))
    namespace.wait_for_sizes({old: 1, new: 1})

    eventually(lambda: namespace.finish_stopping() or namespace.starting_pods(new))
    namespace.report_next(new, pod_states.load_failed("CheckFailed", "Wrong."))

    assert "not retried" in namespace.wait_for("Stalled", "True", "CheckFailed")
    namespace.wait_for_sizes({old: 2, new: 0})
    eventually(lambda: namespace.run_pods(old) or namespace.status()["readyReplicas"] == 2)


def test_a_count_that_something_else_set_survives_a_rollout(namespace):
    revision = namespace.serve(a_service())
    namespace.scale(4)
    namespace.roll_out(revision)

    with namespace.recording("inferenceservices") as states:
        namespace.serve(a_service(uri=NEXT))

    assert min(service["status"]["readyReplicas"] for (service,) in states) == 4
    assert {condition_in(each["status"], "Available")["status"] for (each,) in states} == {"True"}


def test_a_drain_takes_one_of_several_replicas_at_a_time_and_is_not_blocked_by_a_lone_one(
    namespace,
):
    def evict(pod):
        name = pod["metadata"]["name"]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        path = f"{namespace.path('pods', name)}/eviction"
        return namespace.kubectl(
            "create", f"--raw={path}", "-f-", stdin=json.dumps(body), check=False
        )

    revision = namespace.serve(a_service(replicas=2))
    first, second = namespace.pods()
    eventually(lambda: evict(first).returncode == 0)
    assert "disruption budget" in evict(second).stderr

    namespace.scale(1)
    namespace.roll_out(revision)
    assert namespace.list("poddisruptionbudgets") == []
    assert evict(namespace.pods()[0]).returncode == 0


def test_replicas_spread_over_the_nodes(namespace):
    pool = {"pool": namespace.name}
    taint = {"key": "pool", "effect": "NoSchedule"}
    # Without the preference, the scheduler would put all on the one that stays emptier.
    for name, cpus in (("large", "64"), ("small", "4")):
        add_node(
            namespace.api,
            f"{namespace.name}-{name}",
            labels=pool,
            offers={"cpu": cpus},
            taints=[taint],
        )
    pod = {"nodeSelector": pool, "tolerations": [{"key": "pool", "operator": "Exists"}]}

    namespace.serve(a_service(replicas=2, pod=pod, resources={"requests": {"cpu": "2"}}))

    assert len({each["spec"]["nodeName"] for each in namespace.pods()}) == 2


def test_a_slow_download_and_a_slow_load_are_told_as_progress(namespace):
    revision = namespace.apply(a_service())
    for state, words in ((pod_states.fetching(), "fetching"), (pod_states.loading(), "loading")):
        (pod,) = eventually(lambda: namespace.starting_pods(revision))
        namespace.api.patch(
            namespace.path("pods", pod["metadata"]["name"]) + "/status", {"status": state}
        )
        eventually(lambda words=words: words in namespace.condition("Ready")["message"])
        assert namespace.condition("Stalled")["status"] == "False"


def test_a_verdict_of_replay_is_kept_with_its_revision_and_reaches_status(
    namespace, start_pod, tmp_path
):
    model = {"name": "m", "replay": {"uri": f"file://{tmp_path}/logs"}}
    write_model(tmp_path / "m/1", constant(1))
    manager = gated(tmp_path / "m", versions={"pollSeconds": 1e-6}, **model)
    old = namespace.apply(a_service(model=model))
    start_pod(old, lambda: as_json(status_document(manager.catalog, old)), **OLD)
    assert "no recorded requests yet" in namespace.wait_for("Replayed", "True", "NoRecords")

    write_records(tmp_path / "logs", adds(1), adds(1))
    publish(manager, tmp_path / "m/2", constant(1.000001))
    message = namespace.wait_for("Replayed", "True", "Agreed")
    assert message == "Version 2 of 'm' agreed on 2 of 2 recorded requests (100%)."
    passed = revision_config(namespace, old)
    assert [each.version for each in passed.replay["m"]] == [1, 2]

    publish(manager, tmp_path / "m/3", constant(2))
    assert "agrees on 0 of 2" in namespace.wait_for("VersionsCurrent", "False")

    new = namespace.apply(a_service(uri=NEXT, model=model))
    assert (revision_config(namespace, new).pin, revision_config(namespace, new).replay) == (
        None,
        {},
    )
    namespace.report_next(new, pod_states.load_failed("ReplayFailed", "It agrees on 1 of 2."))
    assert "1 of 2" in namespace.wait_for("Stalled", "True", "ReplayFailed")

    namespace.roll_out(namespace.apply(a_service(uri=f"{NEXT}?2", model=model)), **NEW)
    assert namespace.apply(a_service(model=model)) == old
    assert revision_config(namespace, old) == passed
    assert passed.pin == OLD["pin"]
