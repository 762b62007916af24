"""What status and Events say of sleep and of a canary."""

import pytest

from modelet.spec.autoscaling import Autoscaling
from modelet.spec.pod_api import CanaryShare, Load, Trial
from modelet.spec.status import Status
from modelet_operator.kube.kinds import Key
from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.pods.state import ReadyPod
from modelet_operator.pods.tallies import Counts
from modelet_operator.rollout.canary import CanaryPlan
from modelet_operator.rollout.pins import successor_of
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import FailedAttempt, Record
from modelet_operator.rollout.revisions import DesiredRevision, Revision
from modelet_operator.scaling.state import ActivatorState, Scale, ScalingResult, Size
from modelet_operator.status.compute import compute_status
from modelet_operator.status.events import transitions
from modelet_operator.status.inputs import StatusInputs
from tests.support.argo_cd import health
from tests.support.operator.status_inputs import CRASH, SERVICE, TEMPLATE, revision, serving

SLEEPY = Autoscaling.parse({"minReplicas": 0, "maxReplicas": 1})
LISTENING = ActivatorState({"192.0.2.1": {}}, is_wakeable=True)
NOBODY = ActivatorState({})


def status_of(stable, size, *, others=(), canary=None, previous=None, **fields):
    inputs = StatusInputs(
        key=Key("default", "iris"),
        generation=1,
        refresh=None,
        size=size,
        wanted=stable.id,
        plan=Plan({each.id: each for each in (stable, *others)}),
        canary=canary,
        service=SERVICE,
        **fields,
    )
    return compute_status(inputs, previous=previous or Status(), now=0)


def sleeper(reason, listening=LISTENING, *, ready=0, problem=None, previous=None):
    replicas = int(reason != "ScaledToZero")
    scale = Scale(replicas=replicas, reason=reason, message="Why.", since=0, routed=not ready)
    size = Size(replicas, SLEEPY, ScalingResult(scale, listening))
    return status_of(serving(ready, replicas=replicas, problem=problem), size, previous=previous)


def said(status, kind):
    return status.condition(kind).status, status.condition(kind).reason


def events(before, after):
    return [(each.type, each.reason) for each in transitions(before, after)]


def test_a_sleep_and_a_wake_leave_it_ready_and_available_with_one_event_each():
    awake, asleep = sleeper("Initial", ready=1), sleeper("ScaledToZero")
    waking, woken = sleeper("Woken"), sleeper("Woken", ready=1)

    for status, reason in ((asleep, "ScaledToZero"), (waking, "Waking"), (woken, "Serving")):
        assert said(status, "Ready") == said(status, "Available") == ("True", reason)
    assert events(awake, asleep) == [("Normal", "ScaledToZero")]
    assert events(asleep, waking) == [("Normal", "Woken")]
    assert events(waking, woken) == []


def test_a_pod_that_fails_as_it_wakes_is_not_called_waking():
    status = sleeper("Woken", problem=CRASH)

    assert said(status, "Stalled") == ("True", "Crashed")
    assert said(status, "Available") == ("False", "NoReadyPods")


def test_losing_the_activator_is_a_warning_and_at_zero_an_outage():
    awake, asleep = sleeper("Initial", NOBODY, ready=1), sleeper("ScaledToZero", NOBODY)

    assert said(awake, "Available") == ("True", "Serving")
    assert events(sleeper("Initial", ready=1), awake) == [("Warning", "NoActivator")]
    assert said(asleep, "Available") == ("False", "NoActivator")
    assert ("Warning", "Unavailable") in events(sleeper("ScaledToZero"), asleep)


def test_a_new_service_waits_for_a_running_activator_without_a_warning():
    unaware = NOBODY._replace(any_answers=True)
    first = sleeper("Initial", unaware, ready=1)
    second = sleeper("Initial", unaware, ready=1, previous=first)
    forgotten = sleeper("Initial", unaware, ready=1, previous=sleeper("Initial", ready=1))

    assert said(second, "Wakeable") == ("False", "AwaitingActivator")
    assert "Warning" not in dict(events(Status(), first))
    assert said(forgotten, "Wakeable") == ("False", "NoActivator")


@pytest.mark.parametrize(("listening", "expected"), [(LISTENING, "Healthy"), (NOBODY, "Degraded")])
def test_argo_cd_calls_a_sleeping_service_healthy_only_if_it_can_wake(listening, expected):
    status = sleeper("ScaledToZero", listening).model_dump(by_alias=True, exclude_none=True)

    assert health({"metadata": {"generation": 1}, "status": status})[0] == expected


@pytest.mark.parametrize("listening", [LISTENING, NOBODY])
def test_after_a_restart_what_was_known_of_the_activator_stands(listening):
    before = sleeper("ScaledToZero", listening)

    assert sleeper("ScaledToZero", None, previous=before) == before


@pytest.mark.parametrize(
    ("ready", "percent", "reached", "expected", "rolled_out"),
    [
        (1, 10, 1, ("True", "Serving"), "True"),
        (1, 5, 1, ("False", "RollingOut"), "False"),
        (1, 10, 0, ("False", "CanaryUnreachable"), "True"),
        (0, 10, 0, ("False", "Starting"), "True"),
    ],
)
def test_a_canary_serves_only_when_the_stable_pods_say_that_they_give_it_its_share(
    ready, percent, reached, expected, rolled_out
):
    pod = ReadyPod("stable-1", "192.0.2.2", ())
    idle = dict.fromkeys(("seconds", "requestSeconds", "cpuSeconds", "idleSeconds"), 0)
    load = Load.parse(idle | {"route": "r", "canaryPercent": percent, "canaryPods": reached})
    record = Record(template=TEMPLATE, promotion=2, rolled_out=True)
    stable = Revision(id="new", record=record, replicas=1, ready=1, ready_pods=(pod,))
    plan = Plan({"bird": serving(ready, "bird", replicas=1)}, wanted=DesiredRevision("bird", {}))
    canary = CanaryPlan(CanaryShare(percent=10, host="canary"), plan)

    status = status_of(stable, Size(1, result=ScalingResult(loads=((pod, load),))), canary=canary)

    assert said(status, "CanaryServing") == expected
    assert status.condition("Ready").status == rolled_out


def test_one_that_sleeps_with_its_model_overwritten_by_a_refused_one_is_not_available():
    lost = serving(0, replicas=0, lost=True)
    refusal = FailedAttempt(reason="CheckFailed", message="Wrong answer.", attempts=1)
    successor = revision(successor_of(lost, [lost]).id, 0, refusal=refusal, origin="new", epoch=1)
    scale = Scale(replicas=0, reason="ScaledToZero", message="Why.", since=0, routed=True)

    status = status_of(lost, Size(0, SLEEPY, ScalingResult(scale, LISTENING)), others=[successor])

    assert said(status, "Available") == ("False", "CheckFailed")


def on_trial(*, shadow=False, tally=None, counts=None, **options):
    """Without a `tally`, the stable pod has not been read. With False, it has none."""
    trial = Trial(revision="bird", spec="s", percent=10, shadow=shadow, max_error_percent=1)
    pod, share = (
        ReadyPod("stable-1", "192.0.2.2", ()),
        CanaryShare(percent=0, host="h", trial=trial),
    )
    idle = dict.fromkeys(("seconds", "requestSeconds", "cpuSeconds", "idleSeconds"), 0)
    told = {"canaryPercent": 0, "canaryPods": 1, "canaryTally": {"trial": trial} if tally else None}
    loads = () if tally is None else ((pod, Load.parse(idle | {"route": "r"} | told)),)
    record = Record(template=TEMPLATE, promotion=2, rolled_out=True)
    stable = Revision(id="new", record=record, replicas=1, ready=1, ready_pods=(pod,))
    plan = Plan({"bird": serving(1, "bird", replicas=1)}, wanted=DesiredRevision("bird", {}))
    size = Size(1, result=ScalingResult(loads=loads, trial=trial, counts=counts))
    return status_of(stable, size, canary=CanaryPlan(share, plan), **options)


def test_what_the_pods_said_of_a_trial_stands_until_a_new_operator_has_read_them():
    too_old = on_trial(tally=False)
    shadowing = on_trial(shadow=True, tally=True, counts=Counts(compared=4, agreed=3))

    assert said(too_old, "Stalled") == ("True", "StablePodsTooOld")
    assert shadowing.canary.shadow.agreement_percent == 75
    assert on_trial(previous=too_old) == too_old
    assert on_trial(shadow=True, previous=shadowing) == shadowing


def test_a_canary_is_not_serving_where_its_failures_cannot_be_read():
    status = on_trial(readings={"stable-1": Unreachable("port 9090 does not answer.")})

    assert said(status, "CanaryServing") == ("False", "CanaryUnguarded")
