from dataclasses import replace

import pytest

from modelet.spec.autoscaling import Autoscaling
from modelet_operator.problem import Problem
from modelet_operator.rollout.diagnosis import diagnose
from modelet_operator.rollout.record import FailedAttempt
from modelet_operator.scaling.decision import Cluster, Traffic, decide, first_scale
from modelet_operator.scaling.failed_wakes import wake_failure, without_back_offs
from modelet_operator.scaling.state import ScalingResult, Size
from tests.support.operator import pod_states
from tests.support.operator.status_inputs import CRASH, revision, serving

POLICY = Autoscaling.parse({"minReplicas": 0, "maxReplicas": 1})
WOKEN = first_scale(POLICY, 1, now=1000).changed(routed=True)
EMPTY = Cluster(is_routed=True)
FAILING = replace(EMPTY, failure=CRASH)
HOLDING = Traffic(activator_idle=0, held=1, is_wakeable=True)
ONE_CRASH = replace(CRASH, restarts=True)


@pytest.mark.parametrize(
    ("revisions", "fails"),
    [
        ([serving(0, problem=CRASH)], True),
        ([serving(0, problem=ONE_CRASH)], False),
        ([serving(0, problem=Problem("Unschedulable", "Full."))], False),
        ([serving(0, problem=CRASH), revision("fix", 0)], False),
        ([serving(0, problem=CRASH), revision("fix", 0, replicas=0)], True),
        ([serving(0, problem=CRASH, rolled_out=False)], False),
        ([replace(serving(0, problem=CRASH), unpinned=1)], False),
        ([serving(0, lost=True), revision("next", 0, problem=ONE_CRASH)], True),
    ],
)
def test_a_wake_has_failed_only_when_no_pod_is_to_be_expected(revisions, fails):
    assert bool(wake_failure(revisions)) == fails


def test_a_crash_is_outlasted_until_the_kubelet_backs_off():
    def problem(status):
        spec = {"initContainers": [], "containers": [{"name": "server", "image": "runtime"}]}
        return diagnose({}, [{"metadata": {}, "spec": spec, "status": status}], now=0).problem

    status = pod_states.crash_looping(137, "OOMKilled")
    assert not problem(status).restarts
    status["containerStatuses"][0]["state"] = {"running": {}}
    assert problem(status).restarts


def test_after_a_failure_only_a_new_request_or_five_minutes_start_a_pod():
    failed = decide(POLICY, WOKEN, FAILING, HOLDING, now=1010)
    assert (failed.replicas, failed.routed, failed.failure.reason) == (0, True, "Crashed")

    def replicas(now, idle, cluster=EMPTY):
        return decide(POLICY, failed, cluster, Traffic(activator_idle=idle), now=now).replicas

    assert replicas(1011, idle=0) == 0  # The activator has yet to refuse it.
    assert replicas(1020, idle=9) == 0
    assert replicas(1020, idle=0, cluster=FAILING) == 0
    assert replicas(1020, idle=0) == 1
    assert (replicas(1309, idle=299), replicas(1310, idle=300)) == (0, 1)


def test_with_no_activator_a_failing_pod_is_left_to_the_kubelet():
    assert decide(POLICY, WOKEN, FAILING, Traffic(), now=1010).replicas == 1


@pytest.mark.parametrize(("refused_at", "retry_at"), [(990, 1000), (1005, 1305)])
def test_a_wake_ends_a_back_off_once(refused_at, retry_at):
    refusal = FailedAttempt(reason="CheckFailed", message="", attempts=9, retry_at=refused_at + 300)
    revisions = [serving(0, lost=True), revision("next", 0, replicas=0, refusal=refusal)]

    _, successor = without_back_offs(revisions, Size(1, POLICY, ScalingResult(WOKEN)))

    assert successor.record.refusal.retry_at == retry_at
