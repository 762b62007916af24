import pytest

from modelet.spec.status import Status
from modelet_operator.kube.kinds import Key
from modelet_operator.problem import Problem
from modelet_operator.rollout.pins import successor_of
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import FailedAttempt
from modelet_operator.scaling.state import Size
from modelet_operator.status.compute import compute_status
from modelet_operator.status.events import transitions
from modelet_operator.status.inputs import StatusInputs
from tests.support.operator.status_inputs import CRASH, SERVICE, revision, serving

NO_ROOM = Problem("Unschedulable", "Full.")
REFUSAL = FailedAttempt(reason="ModelNotFound", message="Gone.", attempts=1)


def status_of(*revisions, replicas=2, previous=None, now=0, wanted="new", generation=1):
    inputs = StatusInputs(
        key=Key("default", "iris"),
        generation=generation,
        refresh=None,
        size=Size(replicas),
        wanted=wanted,
        plan=Plan({entry.id: entry for entry in revisions}),
        service=SERVICE,
    )
    return compute_status(inputs, previous=previous or Status(), now=now)


OLD = serving(2, "old")
CASES = {
    "serving": ([serving(2)], "Serving", "Ready Available Scaled"),
    "scaling up": ([serving(1)], "Serving", "Ready Available"),
    "scaling up without room": ([serving(1, problem=NO_ROOM)], "Serving", "Ready Available"),
    "one replica crashes": ([serving(1, problem=CRASH)], "Crashed", "Available Stalled"),
    "all pods lost": ([serving(0)], "NoReadyPods", ""),
    "all pods lost, and no room": ([serving(0, problem=NO_ROOM)], "Unschedulable", "Stalled"),
    "first rollout half done": ([serving(1, rolled_out=False)], "RollingOut", "Available"),
    "an old pod still answers": (
        [serving(2), revision("old", 1)],
        "RollingOut",
        "Available Scaled",
    ),
    "candidate starting": ([OLD, revision("new", 0)], "RollingOut", "Available Scaled"),
    "candidate refused": (
        [OLD, revision("new", 0, replicas=0, refusal=REFUSAL)],
        "ModelNotFound",
        "Available Scaled Stalled",
    ),
    "retry finds no room": (
        [OLD, revision("new", 0, refusal=REFUSAL, problem=NO_ROOM)],
        "Unschedulable",
        "Available Scaled Stalled",
    ),
}


@pytest.mark.parametrize(("revisions", "reason", "holding"), CASES.values(), ids=CASES)
def test_the_conditions_tell_each_state_apart(revisions, reason, holding):
    status = status_of(*revisions)

    assert status.condition("Ready").reason == reason
    assert {each.type for each in status.conditions if each.status == "True"} == set(
        holding.split()
    )


def test_a_stopped_service_is_ready_unless_its_spec_was_refused():
    stopped = serving(0, "old", replicas=0)

    untried = status_of(stopped, revision("new", 0, replicas=0), replicas=0).condition("Ready")
    refused = status_of(stopped, revision("new", 0, replicas=0, refusal=REFUSAL), replicas=0)

    assert (untried.status, untried.reason) == ("True", "Stopped")
    assert "new is tried when" in untried.message
    assert refused.condition("Ready").reason == "ModelNotFound"


def test_a_transition_time_moves_only_with_its_own_condition():
    before = status_of(serving(2))

    assert status_of(serving(2), previous=before, now=60) == before
    after = status_of(serving(1), previous=before, now=60)
    assert after.condition("Ready").last_transition_time == "1970-01-01T00:00:00Z"
    assert after.condition("Scaled").last_transition_time == "1970-01-01T00:01:00Z"


def events(before, after):
    return [(event.type, event.reason) for event in transitions(before, after)]


def test_scaling_posts_no_event_unless_it_gets_stuck():
    before = status_of(serving(2))

    assert events(before, status_of(serving(2), replicas=3)) == []
    stuck = status_of(serving(2, problem=NO_ROOM), replicas=3)
    assert events(before, stuck) == [("Warning", "Unschedulable")]
    assert events(stuck, status_of(serving(2, problem=NO_ROOM), replicas=4)) == []


def test_another_revision_that_fails_the_same_way_gets_its_own_event():
    first, second = (
        status_of(OLD, revision(name, 0, refusal=REFUSAL), wanted=name, generation=generation)
        for generation, name in enumerate("ab", 1)
    )

    assert events(first, second) == [("Normal", "NewRevision"), ("Warning", "ModelNotFound")]


def test_an_outage_is_a_warning_and_stopping_is_not():
    before = status_of(serving(2))

    assert events(before, status_of(serving(0))) == [("Warning", "Unavailable")]
    assert events(before, status_of(serving(0), replicas=0)) == [("Normal", "Stopped")]


def test_a_pin_that_is_lost_during_a_refused_change_is_told_with_what_became_of_the_new_bytes():
    refused, lost = revision("new", 0, replicas=0, refusal=REFUSAL), serving(1, "old", lost=True)
    wrong = FailedAttempt(reason="CheckFailed", message="Wrong answer.", attempts=1)
    successor = revision(successor_of(lost, [lost]).id, 0, refusal=wrong, origin="old", epoch=1)

    before, after = status_of(OLD, refused), status_of(lost, refused, successor)

    assert f"{successor.id} is refused. Wrong answer." in after.condition("Scaled").message
    assert [each.reason for each in transitions(before, after)] == ["PinLost"]
