import asyncio
import threading
from contextlib import ExitStack, asynccontextmanager

import pytest

from modelet.spec.pod_api import MAX_CONTRACT_BYTES
from modelet.spec.replay import Verdict
from modelet_operator.kube.kinds import Key
from modelet_operator.pods import status_poller
from modelet_operator.pods.admin_port import MAX_REPLY_MIB, Unreachable, open_session
from modelet_operator.pods.state import ReadyPod
from modelet_operator.pods.status_poller import MAX_PODS, StatusPoller
from tests.support.operator.admin_port import (
    a_document,
    admin_port,
    as_json,
    failed,
    hang_up,
    loaded,
)

KEY = Key("default", "iris")
HEALTHY = as_json(a_document(m=[loaded(1)]))


def pods_at(*servers):
    return tuple(ReadyPod(f"pod-{n}", server.address, ()) for n, server in enumerate(servers))


@asynccontextmanager
async def polling():
    """Yields a poller, and a queue of the services whose readings changed."""
    changes = asyncio.Queue()
    async with asyncio.timeout(60), open_session() as session:
        poller = StatusPoller(session, on_change=changes.put_nowait, interval=0.01)
        workers = [asyncio.create_task(poller.queue.work()) for _ in range(2)]
        yield poller, changes
        for worker in workers:
            worker.cancel()


def changes_of(answers, count):
    """The first `count` distinct readings of a pod that gives these answers, and then the last."""
    answers = list(answers)

    def answer():
        return (answers.pop(0) if len(answers) > 1 else answers[0]) or hang_up()

    async def follow(pods):
        async with polling() as (poller, changes):
            assert poller.follow(KEY, "r", pods) is None
            return [
                await changes.get() and poller.follow(KEY, "r", pods)["pod-0"] for _ in range(count)
            ]

    with admin_port(answer) as pod:
        readings = asyncio.run(follow(pods_at(pod)))
    assert set(pod.asked) == {"/status"}
    return readings


def states(report):
    return [(each.version, each.state) for each in report["m"]]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (None, "port 9090 does not answer"),
        ((500, {}, b""), "HTTP 500"),
        ((302, {"Location": "/elsewhere"}, b""), "HTTP 302"),
        ((200, {}, b"<html>"), "in no form that this operator knows"),
        (as_json(a_document() | {"format": 2}), "in no form that this operator knows"),
        (as_json(a_document("other")), "is not revision r"),
        ((200, {}, HEALTHY[2] + b" " * MAX_REPLY_MIB * 2**20), "larger than 8 MiB"),
    ],
    ids=["silent", "error", "redirect", "not JSON", "newer", "another pod", "too large"],
)
def test_a_pod_that_gives_no_usable_answer_is_unreachable(answer, words):
    (reading,) = changes_of([answer], 1)

    assert words in reading.cause


def test_load_one_missed_answer_and_a_retry_of_a_failed_version_are_not_changes():
    retrying = {"version": 2, "state": "LOADING", "reason": None, "message": ""}
    answers = [
        as_json(a_document(m=[failed(2), loaded(1, queueSize=0)])),
        as_json(a_document(m=[failed(2), loaded(1, queueSize=7)])),
        (503, {}, b""),
        as_json(a_document(m=[retrying, loaded(1)])),
        as_json(a_document(m=[loaded(2), {"version": 1, "state": "END"}])),
        (503, {}, b""),
    ]

    broken, mended, lost = changes_of(answers, 3)

    assert states(broken) == [(2, "Failed"), (1, "Available")]
    assert states(mended) == [(2, "Available")]
    assert isinstance(lost, Unreachable)


def test_a_pod_that_hangs_holds_up_no_other_service_and_is_given_up_on():
    released, other = threading.Event(), Key("default", "other")

    async def follow(hanging, healthy):
        async with polling() as (poller, changes):
            poller.follow(KEY, "r", hanging)
            poller.follow(other, "r", healthy)
            assert [await changes.get(), await changes.get()] == [other, KEY]
            return poller.follow(KEY, "r", hanging)

    with admin_port(released.wait) as hanging, admin_port(lambda: HEALTHY) as healthy:
        try:
            readings = asyncio.run(follow(pods_at(hanging), pods_at(healthy)))
        finally:
            released.set()

    assert "does not answer" in readings["pod-0"].cause


def test_only_so_many_pods_are_read_and_none_once_the_service_is_gone():
    async def follow(pods, observer):
        async with polling() as (poller, changes):
            poller.follow(KEY, "r", pods_at(*pods))
            await changes.get()
            assert len(poller.follow(KEY, "r", pods_at(*pods))) == MAX_PODS
            poller.forget(KEY)
            poller.follow(Key("default", "observer"), "r", pods_at(observer))
            while len(observer.asked) < 20:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    with ExitStack() as stack:
        observer, *pods = (
            stack.enter_context(admin_port(lambda: HEALTHY)) for _ in range(MAX_PODS + 2)
        )
        asyncio.run(follow(pods, observer))

    assert [len(pod.asked) for pod in pods] == [1] * MAX_PODS + [0]


def test_another_revisions_pods_are_read_for_their_verdicts_alone():
    verdict = {"version": 1, "digest": "sha256:1", "requests": 2, "agreed": 1}
    document = a_document("canary", m=[loaded(1)]) | {"replay": {"m": [verdict]}}

    async def follow(stable, canary):
        replaying = [("canary", [ReadyPod("other", canary.address, ())])]
        replaying.append(("gone", replaying[0][1]))
        async with polling() as (poller, changes):
            poller.follow(KEY, "r", pods_at(stable), others=replaying)
            await changes.get()
            assert list(poller.follow(KEY, "r", pods_at(stable), others=replaying)) == ["pod-0"]
            return poller.verdicts(KEY)

    with admin_port(lambda: HEALTHY) as stable, admin_port(lambda: as_json(document)) as canary:
        verdicts = asyncio.run(follow(stable, canary))
    assert verdicts == {"r": {}, "canary": {"m": [Verdict(**verdict)]}, "gone": {}}


def test_a_contract_counts_only_from_a_pod_of_the_revision_and_within_its_bound(monkeypatch):
    async def follow(pods):
        async with polling() as (poller, changes):
            poller.follow(KEY, "r", [each._replace(contract_in_status=True) for each in pods])
            assert poller.contracts(KEY) == {}
            await changes.get()
            assert poller.contracts(KEY) == {"pod-0": "packed"}
            assert set(poller.silent(KEY)) == {"pod-1", "pod-2", "pod-3"}
            monkeypatch.setattr(status_poller, "CONTRACT_SECONDS", 0)
            await changes.get()
            return poller.contracts(KEY)

    def offering(revision, contract):
        return admin_port(lambda: as_json(a_document(revision) | {"contract": contract}))

    with (
        offering("r", "packed") as own,
        offering("another", "packed") as stranger,
        offering("r", "x" * (MAX_CONTRACT_BYTES + 1)) as wordy,
        admin_port(hang_up) as closed,
    ):
        contracts = asyncio.run(follow(pods_at(own, stranger, wordy, closed)))
    assert contracts == {"pod-0": "packed", "pod-1": None, "pod-2": None, "pod-3": None}


def test_the_verdict_of_a_pod_that_is_stopped_while_it_is_read_is_not_lost():
    verdict = {"version": 1, "digest": "sha256:1", "requests": 2, "agreed": 1}
    document, is_stopped = a_document() | {"replay": {"m": [verdict]}}, threading.Event()

    async def follow(pod):
        async with polling() as (poller, changes):
            poller.follow(KEY, "r", pods_at(pod))
            while not pod.asked:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            assert poller.follow(KEY, "r", ()) == {}
            is_stopped.set()
            await changes.get()
            return poller.verdicts(KEY)

    with admin_port(lambda: is_stopped.wait(60) and as_json(document)) as pod:
        assert asyncio.run(follow(pod)) == {"r": {"m": [Verdict(**verdict)]}}
    assert len(pod.asked) == 1
