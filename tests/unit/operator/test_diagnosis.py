import pytest

from modelet_operator.diagnosis import diagnose
from tests.support.operator import pod_states


def a_pod(status, **metadata):
    containers = {
        "initContainers": [{"name": "fetch", "image": "runtime:1"}],
        "containers": [{"name": "server", "image": "runtime:1"}],
    }
    metadata = {"creationTimestamp": "1970-01-01T00:01:40Z", **metadata}
    return {"metadata": metadata, "spec": containers, "status": status}


def problem_of(*statuses, **options):
    return diagnose({}, [a_pod(status) for status in statuses], **options)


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
            pod_states.cannot_start("CreateContainerConfigError", 'secret "token" not found'),
            "ContainerCannotStart",
            'secret "token" not found',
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

    assert diagnose({}, [pod]) is None


def test_a_failure_is_reported_before_a_wait():
    assert problem_of(NO_ROOM, pod_states.crash_looping(1, "Error")).reason == "Crashed"


def test_a_pod_may_wait_for_its_predecessors_room_for_a_while():
    assert problem_of(NO_ROOM, excused_since=99) is None
    assert problem_of(NO_ROOM, excused_since=100).reason == "Unschedulable"


def test_an_eviction_is_reported_only_while_nothing_is_ready():
    assert "Low on ephemeral-storage" in problem_of(EVICTED, pod_states.loading()).message
    assert problem_of(EVICTED, pod_states.ready()) is None
