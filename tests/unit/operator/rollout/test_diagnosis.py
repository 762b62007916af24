import pytest

from modelet_operator.rollout.diagnosis import diagnose, missing_config_map
from modelet_operator.status.timestamps import timestamp
from tests.support.operator import pod_states


def a_pod(status, **metadata):
    containers = {
        "initContainers": [{"name": "fetch", "image": "runtime:1"}],
        "containers": [{"name": "server", "image": "runtime:1"}],
    }
    metadata = {"creationTimestamp": "1970-01-01T00:01:40Z", **metadata}
    return {"metadata": metadata, "spec": containers, "status": status}


def problem_of(*statuses, deployment=None, now=0, **options):
    return diagnose(deployment or {}, list(map(a_pod, statuses)), now=now, **options).problem


def with_condition(kind, status, since, **fields):
    moment = {"lastTransitionTime": timestamp(since)}
    return {"conditions": [{"type": kind, "status": status, **moment, **fields}]}


NO_ROOM = {
    "phase": "Pending",
    "conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "0/1 nodes."}],
}
EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "Low on ephemeral-storage"}


@pytest.mark.parametrize(
    ("status", "reason", "words"),
    [
        (pod_states.fetch_failed("DigestMismatch", "Other bytes."), "DigestMismatch", "Other by"),
        (pod_states.load_failed("GpuUnavailable", "No driver."), "GpuUnavailable", "No driver."),
        (pod_states.crash_looping(137, "OOMKilled"), "OutOfMemory", "resources.limits.memory"),
        (pod_states.crash_looping(139, "Error", "x" * 4000 + "Segfault"), "Crashed", "Segfault"),
        (pod_states.crash_looping(0, "Completed"), "Crashed", "exited with code 0"),
        (pod_states.cannot_start("ImagePullBackOff", "Back-off"), "ImagePullFailed", "runtime:1"),
        (
            pod_states.cannot_start("CreateContainerConfigError", "couldn't find key a in Secret"),
            "ContainerCannotStart",
            "couldn't find key a in Secret",
        ),
    ],
)
def test_a_failed_container_is_fatal_and_briefly_explained(status, reason, words):
    problem = problem_of(status)

    assert (problem.reason, problem.fatal) == (reason, True)
    assert words in problem.message
    assert len(problem.message) < 1000


def test_a_slow_start_is_no_problem():
    downloading = pod_states.cannot_start("PodInitializing", "")

    assert problem_of({"phase": "Pending"}, downloading, pod_states.loading()) is None


def test_an_exit_counts_until_the_restarted_server_has_loaded():
    status = pod_states.crash_looping(1, "Error")
    (server,) = status["containerStatuses"]
    server["state"] = {"running": {}}
    assert problem_of(status).reason == "Crashed"

    server["started"] = True
    assert problem_of(status) is None


def test_a_fetch_that_succeeds_on_a_second_try_is_no_problem():
    status = pod_states.loading()
    status["initContainerStatuses"][0]["lastState"] = {"terminated": {"exitCode": 1}}

    assert problem_of(status) is None


def test_a_pod_that_is_being_deleted_is_not_blamed():
    pod = a_pod(pod_states.crash_looping(143, "Error"), deletionTimestamp="1970-01-01T00:02:00Z")

    assert diagnose({}, [pod], now=0).problem is None


def test_a_failure_is_reported_before_a_wait():
    assert problem_of(NO_ROOM, pod_states.crash_looping(1, "Error")).reason == "Crashed"


def test_a_pod_may_wait_for_its_predecessors_room_for_a_while():
    assert problem_of(NO_ROOM, excused_since=99) is None
    assert problem_of(NO_ROOM, excused_since=100).reason == "Unschedulable"


def test_an_eviction_is_reported_only_while_nothing_is_ready():
    assert "Low on ephemeral-storage" in problem_of(EVICTED, pod_states.loading()).message
    assert problem_of(EVICTED, pod_states.ready()) is None


def test_an_eviction_from_before_a_recovery_or_a_stop_is_not_blamed_for_a_later_start():
    evicted = EVICTED | with_condition("Ready", "False", since=500)

    def problem(available, since):
        deployment = {"status": with_condition("Available", available, since)}
        return problem_of(evicted, pod_states.loading(), deployment=deployment)

    assert problem("False", since=501).reason == "Evicted"
    assert problem("True", since=600) is None
    assert problem("False", since=700) is None


def test_only_pods_with_no_problem_count_as_starting():
    statuses = [pod_states.loading(), pod_states.ready(), pod_states.crash_looping(1, "Error")]
    pods = [*map(a_pod, statuses), a_pod(NO_ROOM), a_pod(EVICTED)]

    assert diagnose({}, pods, now=0).starting == 1
    assert diagnose({}, pods, excused_since=99, now=0).starting == 2


@pytest.mark.parametrize(
    ("cause", "excused"), [("exceeded quota: q", True), ("failed quota: q: must specify", False)]
)
def test_a_pod_may_wait_for_its_predecessors_share_of_a_quota_for_a_while(cause, excused):
    failure = with_condition("ReplicaFailure", "True", 100, reason="FailedCreate", message=cause)

    assert (problem_of(deployment={"status": failure}, excused_since=99) is None) == excused
    assert problem_of(deployment={"status": failure}, excused_since=100).reason == "QuotaExceeded"


def test_a_pod_that_starts_no_container_is_a_problem_in_the_end_and_a_long_load_is_not():
    scheduled = with_condition("PodScheduled", "True", since=100)
    hung = pod_states.cannot_start("PodInitializing", "") | scheduled

    assert problem_of(hung, now=699) is None
    assert problem_of(hung, now=700).reason == "PodNotStarting"
    assert problem_of(pod_states.loading() | scheduled, now=1500) is None


@pytest.mark.parametrize(
    ("volume", "needed"),
    [
        ({"configMap": {"name": "gone"}}, True),
        ({"projected": {"sources": [{"secret": {}}, {"configMap": {"name": "gone"}}]}}, True),
        ({"configMap": {"name": "gone", "optional": True}}, False),
    ],
)
def test_a_config_map_is_missed_wherever_a_volume_needs_it(volume, needed):
    assert bool(missing_config_map({"spec": {"volumes": [volume]}}, ["gone"])) == needed


def test_a_missing_secret_is_named_and_waited_for():
    status = pod_states.cannot_start("CreateContainerConfigError", 'secret "token" not found')
    problem = problem_of(status)

    assert (problem.reason, problem.fatal) == ("SecretNotFound", False)
    assert "'token' does not exist" in problem.message


def test_a_failure_keeps_its_reason_if_the_kubelet_cuts_off_its_report():
    status = pod_states.fetch_failed("PinLost", "Other bytes. " * 200)
    ended = status["initContainerStatuses"][0]["state"]["terminated"]
    ended["message"] = ended["message"][:1024]

    problem = problem_of(status)

    assert (problem.reason, problem.message[:12]) == ("PinLost", "Other bytes.")
