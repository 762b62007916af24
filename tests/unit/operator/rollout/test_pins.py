"""A contract that the operator has to read from a pod's server."""

from dataclasses import replace

from modelet.spec.pod_api import Pin
from modelet.spec.rollout import Rollout
from modelet_operator.pods.state import ReadyPod
from modelet_operator.rollout.pins import record_pin, with_contracts
from modelet_operator.rollout.plan import plan_rollout
from modelet_operator.rollout.revisions import DesiredRevision
from tests.support.operator.revisions import FROZEN, revision

OLD, NEW = "0123abcd", "7f3a9c1b"


def running(name, read, digests=("d",), **fields):
    pods = tuple(
        ReadyPod(f"pod-{n}", "192.0.2.1", (), Pin(digest=digest), contract_in_status=True)
        for n, digest in enumerate(digests)
    )
    return with_contracts(revision(name, len(pods), len(pods), ready_pods=pods, **fields), read)


def plan(*observed, wanted=NEW, replicas=1, **options):
    wanted = DesiredRevision(wanted, FROZEN)
    return plan_rollout(observed, wanted, replicas=replicas, now=0, **options)


def test_a_sleeping_service_keeps_its_pod_until_that_has_been_asked():
    unasked = plan(running(NEW, {}), replicas=0, on_demand=True)
    assert (unasked.serving, unasked.revisions[NEW].replicas) == (None, 1)

    asked = plan(running(NEW, {"pod-0": "packed"}), replicas=0, on_demand=True).serving
    assert (asked.record.contract, asked.record.contract_unread) == ("packed", False)
    assert asked.replicas == 0


def test_a_pod_that_does_not_answer_serves_and_the_next_change_waits_even_once_it_is_gone():
    old = plan(running(OLD, {"pod-0": None}), wanted=OLD).serving
    assert old.id == OLD

    for serving in (old, replace(old, ready=0, confirmed=0, ready_pods=())):
        new = plan(serving).revisions[NEW]
        assert (new.replicas, new.blocked_by.reason) == (0, "ContractUnread")
    canary = plan(baseline=old).revisions[NEW]
    assert (canary.replicas, canary.blocked_by.reason) == (0, "ContractUnread")

    new = plan(with_contracts(old, {"pod-0": "packed"})).revisions[NEW]
    assert (new.replicas, new.record.keep.contract) == (1, "packed")


def test_a_change_that_is_not_to_be_checked_does_not_wait():
    old = running(OLD, {}, promotion=1)
    for fields in ({"acceptBreakingRevision": NEW}, {"checkContract": False}):
        assert plan(old, rollout=Rollout.parse(fields)).revisions[NEW].replicas == 1


def test_only_the_contract_of_the_pinned_bytes_is_recorded():
    read = {"pod-0": None, "pod-1": "of other bytes"}
    pinned = record_pin(running(NEW, {}, digests="ab"))
    assert record_pin(with_contracts(pinned, read)).record.contract is None

    tried_again = running(NEW, {}).with_record(contract="of an earlier attempt")
    record = record_pin(tried_again).record
    assert (record.contract, record.contract_unread) == (None, True)
