import pytest

from modelet.spec.pod_api import Load
from modelet_operator.pods.samples import sample_of
from modelet_operator.pods.state import ReadyPod, as_ready_pod

PODS = [ReadyPod("a", None, ()), ReadyPod("b", None, (), cpu_request=0.25)]


def load(seconds, requests, cpu):
    totals = {"seconds": seconds, "requestSeconds": requests, "cpuSeconds": cpu}
    return Load.parse({"route": "r", "idleSeconds": 0, **totals})


def figures(before, after, pods=PODS):
    return sample_of(pods, before, after, start=0, end=2)[2:]


def test_each_pods_totals_are_divided_by_its_own_time_and_its_cpu_by_its_request():
    before = {"a": load(100, 50, 10), "b": load(700, 0, 0)}
    after = {"a": load(102, 56, 11), "b": load(704, 4, 1)}

    assert figures(before, after) == (3 + 1, 0.5 + 1, True)


def test_a_pod_that_is_silent_or_was_never_read_leaves_the_sample_incomplete():
    known = {"a": load(100, 50, 10)}

    assert figures(known, {"a": load(102, 56, 10)}) == (3, 0, False)
    assert figures(known, {"a": load(102, 56, 10), "b": load(900, 9000, 0)}) == (3, 0, False)
    assert figures({}, {}, pods=[]) == (0, 0, False)


def test_a_container_that_has_just_started_or_restarted_counts_from_zero():
    after = {"a": load(2, 6, 0), "b": load(4, 4, 0)}

    assert figures({"a": load(100, 50, 10)}, after) == (4, 0, True)


@pytest.mark.parametrize(("amount", "cores"), [("250m", 0.25), ("2", 2), ("0", 1), (None, 1)])
def test_the_cpu_request_is_that_of_the_server_or_else_one_core(amount, cores):
    sidecar = {"name": "proxy", "resources": {"requests": {"cpu": "9"}}}
    server = {"name": "server", "resources": {"requests": {"cpu": amount} if amount else {}}}
    pod = {"metadata": {"name": "a"}, "spec": {"containers": [sidecar, server]}, "status": {}}

    assert as_ready_pod(pod).cpu_request == cores


def test_a_canarys_cpu_counts_but_not_the_requests_that_the_stable_pods_have_counted():
    after = {"a": load(2, 6, 1), "b": load(2, 4, 1)}

    def with_canary(readings):
        return sample_of(PODS[:1], {}, readings, start=0, end=2, canary_pods=PODS[1:])[2:]

    assert with_canary(after) == (3, 0.5 + 2, True)
    assert with_canary({"a": after["a"]}) == (3, 0.5, False)
