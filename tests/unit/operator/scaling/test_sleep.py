"""Into and out of sleep: at no step is a request left with nowhere to go."""

from dataclasses import replace

import pytest

from modelet.spec import InferenceService
from modelet.spec.autoscaling import Autoscaling
from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.pod_settings import encode_settings
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.decision import Cluster, Traffic, decide, first_scale, plan_activation
from modelet_operator.scaling.state import Scale, Size
from tests.support.resources import several

FIELDS = {"minReplicas": 0, "maxReplicas": 4, "targetConcurrency": 10}
POLICY = Autoscaling.parse(FIELDS)
AWAKE = first_scale(POLICY, 2, now=0)
ASLEEP = AWAKE.changed(replicas=0, routed=True)
RUNNING = Cluster(ready=2, is_confirmed=True)
ROUTED = replace(RUNNING, is_routed=True)
EMPTY = Cluster(is_routed=True)
IDLE = Traffic(pods_idle=300, is_wakeable=True)


def step(scale, cluster, traffic=IDLE, now=1000, policy=POLICY):
    return Scale.decode(decide(policy, scale, cluster, traffic, now=now).encode())


def state(scale):
    return scale.replicas, scale.routed


def test_the_pods_stop_only_once_the_slice_has_led_to_the_activator_for_a_while():
    asked = step(AWAKE, RUNNING)
    assert state(step(asked, RUNNING, now=2000)) == (2, True)

    seen = step(asked, ROUTED, now=2000)

    assert state(step(seen, ROUTED, now=2002)) == (2, True)
    asleep = step(seen, ROUTED, now=2003)
    assert (state(asleep), asleep.reason) == ((0, True), "ScaledToZero")
    assert step(asleep, EMPTY, Traffic(), now=9000) == asleep


@pytest.mark.parametrize(
    "doubt",
    [
        {"pods_idle": 299},
        {"pods_idle": None},
        {"activator_idle": 0},
        {"is_wakeable": False},
    ],
)
def test_any_doubt_keeps_it_awake_and_takes_the_activator_out_again(doubt):
    almost = AWAKE.changed(routed=True, routed_since=1)

    assert step(almost, ROUTED, replace(IDLE, **doubt)) == AWAKE


def test_a_service_that_never_passed_the_gate_does_not_sleep():
    assert step(AWAKE, Cluster(has_served=False), now=10**6) == AWAKE
    assert first_scale(POLICY, 0, now=0).replicas == 1


@pytest.mark.parametrize(("held", "replicas"), [(0, 1), (10, 1), (25, 3), (900, 4)])
def test_it_wakes_with_enough_pods_for_what_is_held_even_if_the_caller_gave_up(held, replicas):
    woken = step(ASLEEP, EMPTY, Traffic(activator_idle=0 if held else 20, held=held))

    assert (state(woken), woken.reason) == ((replicas, True), "Woken")


def test_the_activator_stays_until_a_pod_has_stayed_ready():
    busy = Traffic(activator_idle=0, is_wakeable=True)
    woken = step(ASLEEP, EMPTY, busy)

    # The pod of before the sleep may still look ready.
    assert state(step(woken, ROUTED, busy, now=1001)) == (1, True)
    assert state(step(woken, replace(ROUTED, is_confirmed=False), busy, now=1020)) == (1, True)
    assert state(step(woken, ROUTED, busy, now=1020)) == (1, False)


def test_requests_are_held_when_an_awake_service_loses_its_last_pod():
    assert state(step(AWAKE, Cluster(), Traffic(is_wakeable=True), now=10)) == (2, True)


def test_a_service_that_was_long_awake_gets_the_whole_time_to_replace_its_last_pod():
    quiet = Traffic(is_wakeable=True)
    scale = step(AWAKE, Cluster(), quiet, now=9000)

    for now, replicas in ((9001, 2), (9005, 2), (9599, 2), (9600, 2), (9603, 0)):
        scale = step(scale, EMPTY, quiet, now=now)
        assert scale.replicas == replicas


def test_the_time_without_a_pod_begins_anew_with_each_loss():
    busy = Traffic(pods_idle=0, is_wakeable=True)
    back = step(step(AWAKE, Cluster(), busy, now=10), ROUTED, busy, now=20)

    lost = step(step(back, Cluster(), busy, now=9000), EMPTY, busy, now=9001)

    assert step(lost, EMPTY, busy, now=9010).replicas == 2


@pytest.mark.parametrize("held", [1, 3])
def test_a_target_below_one_wakes_no_more_pods_than_there_are_requests(held):
    policy = Autoscaling.parse(FIELDS | {"targetConcurrency": 0.2})

    assert step(ASLEEP, EMPTY, Traffic(activator_idle=0, held=held), policy=policy).replicas == held


def test_raising_the_idle_time_does_not_make_an_old_request_a_new_one():
    policy = Autoscaling.parse(FIELDS | {"idleSeconds": 3600})
    asleep = ASLEEP.changed(since=400)

    assert step(asleep, EMPTY, Traffic(activator_idle=900), policy=policy) == asleep
    assert step(asleep, EMPTY, Traffic(activator_idle=601), policy=policy).replicas == 1


def test_a_request_wakes_it_after_the_clock_was_put_back():
    assert step(ASLEEP.changed(since=5000), EMPTY, Traffic(activator_idle=0)).replicas == 1


def test_disabling_the_activator_wakes_it_for_good():
    woken = step(ASLEEP, replace(EMPTY, has_activator=False), Traffic())

    assert (woken.replicas, "activator.enabled" in woken.message) == (1, True)
    assert state(step(woken, replace(RUNNING, has_activator=False), now=9000)) == (1, False)


def test_a_pod_that_cannot_start_is_given_up_once_nobody_can_be_waiting_for_it():
    asked = Traffic(activator_idle=0)
    woken = step(step(ASLEEP, EMPTY, asked, now=1000), EMPTY, asked, now=1000)

    def later(seconds):
        traffic = Traffic(activator_idle=seconds, is_wakeable=True)
        return step(step(woken, EMPTY, traffic, 1000 + seconds), EMPTY, traffic, 1003 + seconds)

    assert (later(500).replicas, later(600).replicas) == (1, 0)


def test_raising_the_minimum_wakes_it_and_requests_are_held_meanwhile():
    policy = Autoscaling.parse(FIELDS | {"minReplicas": 2})

    woken = step(ASLEEP, EMPTY, Traffic(), policy=policy)

    assert state(woken) == (2, True)
    assert state(step(woken, ROUTED, now=1020, policy=policy)) == (2, False)


@pytest.mark.parametrize(
    ("timeout", "spec", "told"),
    [
        (300, {"tls": {"secretName": "t"}}, 300),
        (5, {"tls": {"secretName": "t"}}, 30),
        (5, {}, None),
    ],
)
def test_an_activator_that_cannot_read_requests_is_told_how_long_one_may_take(timeout, spec, told):
    model = {"name": "b", "uri": "hf://a/b", "inference": {"timeoutSeconds": timeout}}
    settings = encode_settings(InferenceService.parse(several("a", model, **spec)), "r")
    record = Record(template={"metadata": {"annotations": {SETTINGS_ANNOTATION: settings}}})

    activation = plan_activation(Size(0), Revision(id="r", record=record), {}, None)

    assert activation.request_seconds == told
