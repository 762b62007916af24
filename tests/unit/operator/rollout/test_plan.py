import random
from dataclasses import replace

import pytest

from modelet.spec.pod_api import Pin
from modelet_operator.pods.state import ReadyPod
from modelet_operator.problem import Problem
from modelet_operator.rollout.plan import plan_rollout
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import DesiredRevision
from tests.support.operator.revisions import FROZEN, NO_ROOM, revision

CRASH = Problem("ModelLoadFailed", "Corrupt.", fatal=True)
NO_CONFIG_MAP = Problem("ConfigMapNotFound", "Gone.")
HUNG = Problem("PodNotStarting", "Hung.")
FRESH = {"image": "fresh"}


def plan(*observed, wanted="new", replicas=3, now=0, blocked_by=None):
    wanted = wanted and DesiredRevision(wanted, FRESH, blocked_by)
    return plan_rollout(observed, wanted, replicas=replicas, now=now)


def sizes(*observed, **options):
    return {name: entry.replicas for name, entry in plan(*observed, **options).revisions.items()}


OLD = revision("old", 3, 3, promotion=1)
STARVED = revision("old", 2, 3, promotion=1, scheduled=2, problem=NO_ROOM)
LOADING = revision("new", 0, 1, starting=1)


def test_the_first_revision_starts_at_full_size_and_a_later_one_with_one_pod():
    assert sizes() == {"new": 3}
    assert sizes(OLD) == {"old": 3, "new": 1}


def test_a_ready_candidate_is_promoted_and_stepped_up_one_pod_at_a_time():
    first = plan(OLD, revision("new", 1, 1))

    assert first.serving.id == "new"
    assert (first.revisions["old"].replicas, first.revisions["new"].replicas) == (2, 2)
    stepping = revision("old", 2, 2, promotion=1), revision("new", 2, 2, promotion=2)
    assert sizes(*stepping) == {"old": 1, "new": 3}


def test_a_pod_that_may_be_about_to_be_deleted_moves_nothing():
    doubtful = plan(OLD, revision("new", 1, 1, confirmed=0))
    assert doubtful.serving.id == "old"

    stepping = revision("old", 2, 2, promotion=1), revision("new", 3, 3, promotion=2, confirmed=0)
    assert sizes(*stepping) == {"old": 2, "new": 3}


def test_an_old_pod_that_is_being_replaced_is_kept_but_one_that_fails_frees_its_gpu():
    new = revision("new", 1, 2, promotion=2)

    assert sizes(revision("old", 1, 2, promotion=1), new)["old"] == 2
    assert sizes(revision("old", 1, 2, promotion=1, problem=CRASH), new) == {"old": 1, "new": 3}


def test_a_candidate_that_finds_no_room_keeps_its_pod_for_an_autoscaler_to_see():
    pending = revision("new", 0, 1, template=FRESH, scheduled=0, problem=NO_ROOM)
    waiting = plan(STARVED, pending).revisions["new"]

    assert (waiting.replicas, waiting.record.refusal) == (1, None)


def test_a_failing_candidate_is_retried_ever_less_often_and_rests_at_zero_in_between():
    candidate, now, pauses = revision("new", 0, 1), 0, []
    for _ in range(7):
        refused = plan(OLD, replace(candidate, problem=CRASH), now=now).revisions["new"]
        due = refused.record.refusal.retry_at
        assert refused.replicas == sizes(OLD, refused, now=due - 1)["new"] == 0
        candidate = plan(OLD, refused, now=due).revisions["new"]
        assert (candidate.replicas, candidate.record.refusal.message) == (1, "Corrupt.")
        pauses.append(due - now)
        now = due

    assert pauses == [10, 20, 40, 80, 160, 300, 300]


@pytest.mark.parametrize(("promotion", "template"), [(0, FRESH), (1, FROZEN)])
def test_a_retry_takes_the_present_defaults_only_if_the_revision_never_served(promotion, template):
    serving = revision("old", 3, 3, promotion=2)
    refused = plan(serving, revision("new", 0, 1, promotion=promotion, problem=CRASH))

    retried = plan(*refused.revisions.values(), now=60)

    assert refused.revisions["new"].record.template == FROZEN
    assert retried.revisions["new"].record.template == template


def test_the_only_revision_that_ever_served_is_never_refused():
    assert sizes(revision("new", 0, 3, promotion=1, problem=CRASH)) == {"new": 3}


def test_a_candidate_stays_at_zero_while_its_pods_would_wait_for_something_on_a_node():
    assert sizes(blocked_by=NO_CONFIG_MAP) == {"new": 0}
    assert sizes(OLD, LOADING, blocked_by=NO_CONFIG_MAP) == {"old": 3, "new": 0}
    assert sizes(revision("old", 0, 0, promotion=1), blocked_by=NO_CONFIG_MAP) == {
        "old": 3,
        "new": 0,
    }
    assert sizes(revision("new", 2, 3, promotion=1), blocked_by=NO_CONFIG_MAP) == {"new": 3}


def yielded():
    refused = plan(STARVED, LOADING).revisions["new"]
    assert (refused.replicas, refused.record.refusal.reason) == (0, "Yielded")
    return replace(refused, pods=0, scheduled=0, starting=0)


def retry_of(candidate, serving):
    retried = plan(serving, candidate, now=1000).revisions["new"]
    assert retried.replicas == 1
    return replace(LOADING, record=retried.record)


def test_an_unready_candidate_gives_its_room_to_the_serving_revision_each_time_that_helps():
    assert sizes(STARVED, yielded(), now=59)["new"] == 0
    assert sizes(STARVED, replace(yielded(), draining=1), now=1000)["new"] == 0

    assert sizes(STARVED, retry_of(yielded(), OLD))["new"] == 0


def test_a_change_that_cures_an_unschedulable_revision_gives_way_only_once():
    assert sizes(STARVED, retry_of(yielded(), STARVED))["new"] == 1


def test_a_candidate_that_can_displace_serving_pods_gets_one_attempt():
    displaced, urgent = replace(STARVED, priority=0), replace(LOADING, priority=1000)
    assert sizes(displaced, urgent)["new"] == 1
    assert sizes(displaced, replace(urgent, starting=0, problem=HUNG))["new"] == 0

    refused = plan(displaced, replace(urgent, starting=0, problem=CRASH)).revisions["new"]

    assert "It is not retried" in refused.record.refusal.message
    assert sizes(OLD, refused, now=10**6)["new"] == 0


def test_one_failing_pod_does_not_stop_those_that_are_still_loading():
    mixed = revision("new", 0, 3, starting=2, problem=CRASH)

    assert sizes(mixed) == {"new": 3}
    assert sizes(revision("old", 0, 0, promotion=1), mixed) == {"old": 0, "new": 3}
    assert sizes(replace(mixed, starting=0)) == {"new": 0}


@pytest.mark.parametrize("wanted", ["new", "third", None])
def test_a_revision_that_fails_before_it_is_rolled_out_gives_the_promotion_back(wanted):
    old = revision("old", 2, 2, promotion=1, rolled_out=True)

    result = plan(old, revision("new", 0, 2, promotion=2, problem=CRASH), wanted=wanted, replicas=6)

    assert (result.serving.id, result.serving.replicas) == ("old", 6)
    assert result.revisions["new"].replicas == 0


@pytest.mark.parametrize(
    "fields",
    [{"rolled_out": True}, {"ready": 1}, {"starting": 1}, {"problem": NO_ROOM}],
    ids=str,
)
def test_a_revision_keeps_the_promotion_once_rolled_out_or_while_there_is_hope(fields):
    new = revision("new", **{"ready": 0, "of": 2, "promotion": 2, "problem": CRASH} | fields)

    assert plan(revision("old", 2, 2, promotion=1), new).serving.id == "new"


def test_going_back_is_not_gated_again_after_a_failure_on_the_way():
    pin, serving = (
        Pin(digest="sha256:1"),
        revision("old", 3, 3, promotion=2).with_record(contract="c"),
    )
    earlier = revision("new", 1, 1, promotion=1, rolled_out=True).with_record(pin=pin)
    crashed = replace(plan(serving, earlier).serving, ready=0, confirmed=0, problem=CRASH)

    demoted = plan(serving, crashed)
    retried = retry_of(demoted.revisions["new"], serving)

    assert (demoted.serving.id, demoted.revisions["new"].replicas) == ("old", 0)
    assert (retried.replicas, retried.record.pin, retried.record.keep) == (1, pin, None)


@pytest.mark.parametrize("earlier", [{}, {"promotion": -1, "rolled_out": True}], ids=str)
def test_a_revision_that_fails_after_each_promotion_is_retried_ever_less_often(earlier):
    record, attempts = LOADING.record.changed(**earlier), []
    for _ in range(3):
        promoted = plan(OLD, replace(revision("new", 1, 1), record=record)).serving
        crashed = replace(promoted, ready=0, confirmed=0, problem=CRASH)
        record = retry_of(plan(OLD, crashed).revisions["new"], OLD).record
        attempts.append(record.refusal.attempts)

    assert attempts == [1, 2, 3]


def test_the_revision_that_is_kept_to_fall_back_on_is_one_that_was_rolled_out():
    good, half = (
        revision("good", 0, 0, promotion=1, rolled_out=True),
        revision("half", 0, 0, promotion=2),
    )

    assert plan(good, half, revision("new", 0, 0, promotion=3)).discarded == ("half",)


def test_a_revision_that_can_start_no_pod_does_not_push_out_one_to_fall_back_on():
    good, lost = (
        revision(name, 0, 0, promotion=n, rolled_out=True) for n, name in enumerate("ab", 1)
    )

    assert plan(
        good, lost.with_record(lost=True), revision("new", 0, 0, promotion=3)
    ).discarded == ("b",)


@pytest.mark.parametrize(
    "fields", [{"scheduled": 0, "problem": NO_ROOM}, {"problem": HUNG}], ids=["no node", "hung"]
)
def test_a_candidate_that_cannot_start_takes_corrected_defaults_by_way_of_zero(fields):
    assert sizes(revision("new", 0, 3, **fields)) == {"new": 0}
    assert sizes(revision("new", 0, 0, settled=False)) == {"new": 0}

    restarted = plan(revision("new", 0, 0)).revisions["new"]

    assert (restarted.replicas, restarted.record.template) == (3, FRESH)


def test_a_loading_candidate_is_not_restarted_for_new_defaults():
    kept = plan(OLD, LOADING).revisions["new"]

    assert (kept.replicas, kept.record.template) == (1, FROZEN)


def test_an_unusable_spec_drops_the_candidate_and_scales_what_serves():
    assert sizes(OLD, revision("new", 0, 1), wanted=None, replicas=5) == {"old": 5, "new": 0}


def test_zero_replicas_stop_every_revision_and_all_retries():
    refused = plan(OLD, revision("new", 0, 1, problem=CRASH)).revisions["new"]

    assert sizes(OLD, revision("new", 1, 1, confirmed=0), replicas=0) == {"old": 0, "new": 0}
    assert sizes(OLD, refused, replicas=0, now=1000) == {"old": 0, "new": 0}


def test_a_service_changed_while_stopped_falls_back_to_the_old_revision_only_on_trouble():
    stopped = revision("old", 0, 0, promotion=1)

    assert sizes(stopped) == {"old": 0, "new": 3}
    assert sizes(stopped, revision("new", 0, 3, problem=CRASH)) == {"old": 3, "new": 0}
    assert sizes(stopped, revision("new", 0, 3, template=FRESH, problem=HUNG))["old"] == 3
    assert sizes(replace(stopped, deployed=False)) == {"old": 3, "new": 1}


def test_an_old_revision_is_discarded_only_once_its_pods_are_gone_and_it_is_not_the_last_good():
    idle = [revision(name, 0, 0, promotion=rank) for rank, name in enumerate(["bad", "a", "b"])]
    draining = revision("draining", 0, 0, pods=1)

    result = plan(*idle, draining, revision("new", 3, 3, promotion=3))

    assert set(result.discarded) == {"bad", "a"}
    assert set(result.revisions) == {"b", "draining", "new"}


@pytest.mark.parametrize("seed", range(25))
def test_through_any_edits_no_ready_capacity_is_given_up_and_the_last_edit_wins(seed):
    chance = random.Random(seed)
    state, wanted, replicas = [], "a", 3

    def step(now, *, luck):
        before = sum(entry.ready for entry in state)
        planned = plan(*state, wanted=wanted, replicas=replicas, now=now)
        after = sum(min(entry.ready, entry.replicas) for entry in planned.revisions.values())
        assert after >= min(before, replicas)
        assert not planned.serving or planned.serving.id != "broken"
        return [run_pods(entry, luck) for entry in planned.revisions.values()]

    def run_pods(entry, luck):
        broken = entry.id == "broken" and entry.replicas > 0
        change = chance.choice(luck) if entry.id != "broken" else 0
        ready = max(0, min(entry.ready + change, entry.replicas))
        counts = {"pods": entry.replicas, "ready": ready, "confirmed": ready}
        if chance.choice(luck) < 0:
            counts["confirmed"] = 0
        return replace(entry, deployed=True, problem=CRASH if broken else None, **counts)

    for now in range(300):
        if chance.random() < 0.15:
            wanted = chance.choice(["a", "b", "c", "broken", None])
        if chance.random() < 0.1:
            replicas = chance.randrange(6)
        state = step(now, luck=[-1, 0, 0, 1, 1, 1])
    wanted, replicas = "b", 4
    for now in range(300, 315):
        state = step(now, luck=[1])

    assert {entry.id: entry.ready for entry in state if entry.replicas} == {"b": 4}
    assert len(state) <= 2


def test_a_contract_outlives_the_first_pod_though_the_next_was_pinned_and_reports_none():
    def record_after(record, *contracts):
        pods = tuple(ReadyPod("pod", None, (), Pin(digest="d"), each) for each in contracts)
        seen = revision("new", len(pods), 2, confirmed=0, ready_pods=pods)
        return plan(OLD, replace(seen, record=record)).revisions["new"].record

    fresh = Record(template=FRESH)
    assert record_after(fresh, None, "contract").contract == "contract"
    between = record_after(record_after(fresh, "contract"))
    assert (between.pin, record_after(between, None).contract) == (None, "contract")
