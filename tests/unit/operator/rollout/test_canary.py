import json
from dataclasses import replace

import pytest

from modelet.spec import InferenceService
from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.pod_api import CanaryShare, Load
from modelet_operator.kube.kinds import Key
from modelet_operator.pods.state import ReadyPod
from modelet_operator.rollout.canary import plan_canary, plan_split
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import Pull, Record
from modelet_operator.rollout.revisions import DesiredRevision
from tests.support.operator.revisions import NO_ROOM, revision
from tests.support.resources import a_service

STABLE = revision("stable", 4, 4, promotion=1, rolled_out=True).with_record(contract="kept")


def template_beside(stable):
    settings = {"canaryOf": stable, "models": [{"uri": "s3://models/c"}]}
    return {"metadata": {"annotations": {SETTINGS_ANNOTATION: json.dumps(settings)}}}


def a_canary(pods, of="stable"):
    return revision("c", pods, pods, promotion=1, rolled_out=True, template=template_beside(of))


def plan(*observed, stable=STABLE, percent=10, wanted="c", **options):
    share = None if percent is None else CanaryShare(percent=percent, host="h")
    wanted = wanted and DesiredRevision(wanted, template_beside("stable"))
    options = {"replicas": stable.replicas if stable else 1} | options
    return plan_canary(observed, wanted, stable=stable, share=share, now=0, **options)


def sizes(*observed, **options):
    return {name: each.replicas for name, each in plan(*observed, **options).revisions.items()}


@pytest.mark.parametrize(("percent", "pods"), [(0, 1), (10, 1), (26, 2), (100, 4)])
def test_it_has_its_share_of_the_replicas_and_at_least_one(percent, pods):
    assert sizes(a_canary(1), percent=percent) == {"c": pods}


def test_it_is_held_to_the_stable_contract_and_not_to_an_earlier_canarys():
    earlier = a_canary(1).with_record(contract="wider")

    keep = plan(earlier, wanted="next").revisions["next"].record.keep

    assert (keep.revision, keep.contract) == ("stable", "kept")


def test_it_goes_with_its_stable_revision_and_with_its_field():
    assert plan(a_canary(1, of="earlier"), wanted=None).discarded == ("c",)
    assert plan(a_canary(1), percent=None, wanted=None).discarded == ("c",)
    assert sizes(stable=None) == {}


def test_stable_pods_get_the_room_first():
    waking = replace(STABLE, ready=0, scheduled=0)

    assert sizes(a_canary(0), stable=waking, on_demand=True) == {"c": 0}
    assert sizes(a_canary(1), stable=replace(waking, problem=NO_ROOM)) == {"c": 0}
    assert sizes(a_canary(1), stable=replace(STABLE, scheduled=3), percent=100) == {"c": 1}


def test_at_zero_a_new_one_is_tried_and_a_proven_one_sleeps():
    asleep = revision("stable", 0, 0, promotion=1, rolled_out=True)

    assert sizes(a_canary(0), stable=asleep, wanted="next", on_demand=True) == {"c": 0, "next": 1}
    assert sizes(a_canary(1), stable=asleep, on_demand=True) == {"c": 0}


def split(stable, *observed, wanted="c", loads=(), verdict=None, others=(), **fields):
    """The stable revision as planned, and the canary's plan."""
    canary = {"percent": 10, "model": {"uri": f"s3://models/{wanted}"}, **fields}
    planned, canary_plan = plan_split(
        Key("default", "iris"),
        InferenceService.parse(a_service(canary=canary)),
        Plan({each.id: each for each in (stable, *others)}),
        observed,
        DesiredRevision(wanted, template_beside(stable.id)),
        replicas=4,
        now=0,
        on_demand=False,
        loads=loads,
        verdict=verdict,
    )
    return planned.serving, canary_plan


def verdict_on(stable):
    trial = stable.record.canary.trial
    return Pull(revision=trial.revision, spec=trial.spec, message="failed.", at=0)


@pytest.mark.parametrize(
    ("fields", "answered"), [({"shadow": True}, 0), ({"maxErrorPercent": 0}, 50)]
)
def test_a_pod_that_knows_of_no_trials_is_told_to_forward_nothing(fields, answered):
    stable, canary = split(STABLE, a_canary(1), percent=50, **fields)
    share = stable.record.canary

    assert (share.percent, share.trial.percent, share.answered_percent) == (0, 50, answered)
    assert canary.plan.serving.id == "c"
    assert split(stable, a_canary(1), percent=50, **fields)[1].plan.serving.replicas == 2


def test_a_shadow_is_compared_within_the_tolerance_of_its_replay_which_survives_storage():
    model = {"uri": "s3://models/c", "replay": {"uri": "s3://logs/c", "tolerance": {"absolute": 1}}}
    record = split(STABLE, a_canary(1), shadow=True, model=model)[0].record

    assert record.canary.trial.tolerance.absolute == 1
    assert Record.decode(record.encode()).canary == record.canary


def test_a_new_shadow_starts_only_once_no_stable_pod_has_an_earlier_share():
    live, _ = split(STABLE, a_canary(1))
    shadow = {"wanted": "next", "shadow": True}

    told, first = split(live, a_canary(1), **shadow)
    _, behind = split(told, a_canary(1), loads=[Load.model_construct(canary_percent=10)], **shadow)
    _, ready = split(told, a_canary(1), loads=[Load.model_construct(canary_percent=0)], **shadow)

    assert told.record.canary.answered_percent == 0
    assert ["next" in each.plan.revisions for each in (first, behind, ready)] == [
        False,
        False,
        True,
    ]


def test_a_stable_pod_that_has_not_been_read_may_still_have_the_earlier_canarys_share():
    unread = replace(STABLE, ready_pods=(ReadyPod("a", None, ()),))
    shadow, told = {"wanted": "next", "shadow": True}, Load.model_construct(canary_percent=0)

    assert "next" not in split(unread, a_canary(1), **shadow)[1].plan.revisions
    assert "next" in split(unread, a_canary(1), loads=[told], **shadow)[1].plan.revisions
    assert "next" in split(unread, **shadow)[1].plan.revisions


def test_callers_get_a_share_only_once_the_last_pod_of_an_earlier_shadow_is_gone():
    shadowed, _ = split(STABLE, a_canary(1), shadow=True)
    successor = replace(a_canary(1), id="next").with_record(promotion=2)

    def answered(*observed):
        return split(shadowed, *observed, wanted="next")[0].record.canary.answered_percent

    assert answered(a_canary(1)) == answered(a_canary(1), successor) == 0
    assert answered(replace(a_canary(0), draining=1), successor) == 0
    assert answered(a_canary(0), successor) == 10


def test_a_pulled_one_stays_out_beside_any_stable_revision_until_its_spec_changes():
    guarded, _ = split(STABLE, a_canary(1), maxErrorPercent=1)

    pulled, canary = split(guarded, a_canary(1), verdict=verdict_on(guarded), maxErrorPercent=1)
    assert (canary.plan.revisions, canary.plan.discarded) == ({}, ("c",))
    assert pulled.record.canary.answered_percent == 0
    assert canary.pull.message == "Revision c (s3://models/c) failed."

    newer = replace(STABLE, id="newer").with_record(promotion=2)
    newer, canary = split(newer, others=[pulled], maxErrorPercent=1)
    assert not canary.plan.revisions
    assert not split(newer, maxErrorPercent=1)[1].plan.revisions

    again, canary = split(newer, verdict=verdict_on(guarded), maxErrorPercent=2)
    assert (again.record.pull, list(canary.plan.revisions)) == (None, ["c"])


def test_an_earlier_canary_is_pulled_alone_while_its_successor_starts():
    spec = {"wanted": "next", "maxErrorPercent": 1}
    guarded, _ = split(split(STABLE, a_canary(1))[0], a_canary(1), **spec)
    assert guarded.record.canary.trial.revision == "c"

    pulled, canary = split(guarded, a_canary(1), verdict=verdict_on(guarded), **spec)

    assert (list(canary.plan.revisions), canary.plan.discarded) == (["next"], ("c",))
    assert list(split(pulled, verdict=verdict_on(guarded), **spec)[1].plan.revisions) == ["next"]
