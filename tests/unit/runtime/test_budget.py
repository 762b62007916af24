"""Who gets memory, who waits for it and who is refused, and which work leaves the event loop."""

import asyncio
import threading

import pytest

from modelet import budget
from modelet.budget import BUDGET, Account, current_account, scratch, take
from modelet.errors import QueueFull, TooLarge
from modelet.limits import LIMITS
from modelet.offload import leave_loop, offload, reserve
from modelet.spec.limits import Limits
from tests.support.waiting import eventually

MIB = 2**20


@pytest.fixture(autouse=True)
def account(monkeypatch):
    """Opens one, of a budget of 128 MiB."""
    monkeypatch.setattr(BUDGET, "bytes", 0)
    LIMITS.follow(Limits.parse({"maxQueueMiB": 128}))

    def opened(size=0, **arguments):
        (new := Account(**arguments)).take(size)
        return new

    yield opened
    LIMITS.follow(Limits())


def run_for(account, step):
    async def run():
        current_account.set(account)
        return await step

    return asyncio.run(run())


def test_a_request_is_too_large_by_all_that_it_takes_though_it_is_alone(account):
    request = account(50 * MIB, beside=50 * MIB)

    with pytest.raises(TooLarge, match=r"at least 130 MiB.*128 MiB \(spec.limits.maxQueueMiB\)"):
        request.take(30 * MIB)
    request.close()

    assert BUDGET.bytes == 0


def test_a_small_request_beside_it_does_not_make_it_worth_trying_again(account):
    account(MIB // 2)
    request = account(119 * MIB)

    with pytest.raises(TooLarge):
        request.take(MIB // 2)


def test_large_requests_leave_room_for_small_ones(account):
    account(119 * MIB)

    with pytest.raises(QueueFull, match="maxQueueMiB"):
        account(2 * MIB)
    for _ in range(8):
        account(MIB)
    with pytest.raises(QueueFull):
        account(MIB)


def test_one_large_request_waits_and_the_others_give_way(account, monkeypatch):
    monkeypatch.setattr(budget, "_WAIT_SECONDS", 60)
    first, second = account(50 * MIB), account(50 * MIB)
    waiting = threading.Thread(target=run_for, args=(first, reserve(50 * MIB)))
    waiting.start()
    eventually(lambda: BUDGET.waiter is first)

    for other, size in ((second, 50 * MIB), (account(), 2 * MIB)):
        with pytest.raises(QueueFull):
            run_for(other, reserve(size))
    account(MIB).close()
    second.take(10 * MIB)  # One that is under way may finish in the room that is left.
    second.close()
    waiting.join()

    assert first.bytes == 100 * MIB


def test_it_does_not_wait_for_ever(account, monkeypatch):
    monkeypatch.setattr(budget, "_WAIT_SECONDS", 0.01)
    account(100 * MIB)

    with pytest.raises(QueueFull):
        run_for(account(), reserve(50 * MIB))

    assert account(10 * MIB).bytes == 10 * MIB


def test_scratch_memory_is_given_back_after_an_error_too(account):
    def fail():
        with scratch(MIB):
            take(200 * MIB)

    request = account(MIB)
    with pytest.raises(TooLarge):
        run_for(request, offload(fail))

    assert request.bytes == MIB


@pytest.mark.parametrize(
    ("step", "stays", "taken"),
    [(lambda: take(MIB), True, 2), (lambda: take(8 * MIB), False, 9), (leave_loop, False, 1)],
)
def test_only_a_long_step_leaves_the_event_loop_and_it_pays_once(account, step, stays, taken):
    def thread_of_step():
        take(MIB)
        step()
        return threading.current_thread()

    request = account()
    thread = run_for(request, offload(thread_of_step))

    assert (thread is threading.current_thread(), request.bytes) == (stays, taken * MIB)


def test_a_thread_keeps_its_memory_until_it_sees_that_its_caller_has_gone(account):
    request, has_gone, held = account(), threading.Event(), []

    def step():
        take(8 * MIB)
        request.close()
        held.append(BUDGET.bytes)
        take(MIB)
        has_gone.set()

    with pytest.raises(QueueFull):
        run_for(request, offload(step))

    assert (held[0] // MIB, has_gone.is_set(), BUDGET.bytes) == (8, False, 0)


@pytest.mark.parametrize(
    ("written", "free", "limit"),
    [
        ({}, None, 1024),
        ({}, 320, 160),
        ({}, -5, 16),
        ({"maxQueueMiB": 4096}, 320, 4096),
    ],
)
def test_the_default_follows_what_the_models_leave(written, free, limit):
    LIMITS.follow(Limits.parse(written))
    LIMITS.share_memory(free and free * MIB)

    assert BUDGET.limit == limit * MIB
