import json
from dataclasses import replace

import pytest

from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.pod_api import CanaryShare
from modelet_operator.rollout.canary import plan_canary
from modelet_operator.rollout.revisions import DesiredRevision
from tests.support.operator.revisions import NO_ROOM, revision

STABLE = revision("stable", 4, 4, promotion=1, rolled_out=True).with_record(contract="kept")


def template_beside(stable):
    return {"metadata": {"annotations": {SETTINGS_ANNOTATION: json.dumps({"canaryOf": stable})}}}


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
