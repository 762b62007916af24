"""Sends a shadow canary copies of requests, and compares its answers with the stable model's.

A copy leaves once its caller has been answered, in a task that no caller waits for. Copies have
room of their own, beside the callers' memory budget, and what does not fit is dropped.
"""

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass
from functools import partial

from modelet.budget import BUDGET, REQUEST_BYTES, current_account
from modelet.forwarding import Copies, HungUp, NotAnswered
from modelet.gate.compare import compare
from modelet.protocols.classes import class_outputs
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.server.canary.hop import Hop, seconds_left, twin_of
from modelet.server.canary.pods import CanaryPod
from modelet.server.canary.scores import NO_REPLY, FollowUp, Outcome, Scores, failure_in, outcome_of
from modelet.serving.model import ServedModel
from modelet.spec.checks import Tolerance
from modelet.transport.certificate import Certificate

_OUTCOMES = ("agreed", "disagreed", "failed", "not_compared", "not_delivered", "dropped")
MAX_COPIES = 256
MAX_BYTES = 32 * 2**20


@dataclass(eq=False)
class _Copy:
    match: Match
    call: Call
    seconds: float | None
    """The deadline that the stable model had."""
    scores: Scores
    size: int = 0


class Shadow:
    def __init__(
        self,
        identity: str,
        certificate: Certificate | None,
        next_pod: Callable[[], CanaryPod | None],
        outcomes: Counter[str],
    ) -> None:
        """`identity` is the canary's."""
        self.hop = Hop(identity, certificate, copies=Copies(max_reply_bytes=MAX_BYTES))
        self._next_pod = next_pod
        self._outcomes = outcomes
        outcomes.update(dict.fromkeys(_OUTCOMES, 0))
        self._count = self._bytes = 0
        self._tasks: set[asyncio.Task[str]] = set()
        # It shares the GIL with the event loop, so one is all that callers should compete with.
        self._thread = ThreadPoolExecutor(1, "shadow")

    def copy(self, match: Match, call: Call, scores: Scores) -> FollowUp | None:
        """Before the stable model is given the call. The result must be called."""
        copy = _Copy(match, twin_of(call), seconds_left(call), scores)
        copy.call.headers.pop(b"accept-encoding", None)
        # It is held here, and twice more while gRPC sends it.
        size = REQUEST_BYTES + sum(map(len, call.headers.values())) + 3 * len(call.body)
        if self._count >= MAX_COPIES or not self._take(copy, size):
            self._outcomes["dropped"] += 1
            return None
        self._count += 1
        return partial(self._follow_up, copy, call)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._thread.shutdown(wait=False)
        self.hop.close()

    def _follow_up(self, copy: _Copy, call: Call, body: bytes | None) -> None:
        stable = outcome_of(copy.match, call, body)
        if stable in (Outcome.REFUSED, Outcome.NOT_RUN):
            self._release(copy)
            return
        # Comparing takes many times the memory of what is compared, and holds the GIL in parts.
        size = current_account.get().whole_bytes + len(body or b"")
        expected = body if stable is Outcome.ANSWERED and size <= _room() // 4 else None
        if not self._take(copy, len(expected or b"")):
            self._outcomes["dropped"] += 1
            self._release(copy)
            return
        trying = self._try(copy, stable, expected, call.model)
        task = asyncio.create_task(trying, context=Context())  # With none of the caller's account.
        self._tasks.add(task)
        task.add_done_callback(partial(self._finish, copy))

    async def _try(
        self, copy: _Copy, stable: Outcome, expected: bytes | None, model: ServedModel
    ) -> str:
        """Gives one of _OUTCOMES."""
        match, call, scores = copy.match, copy.call, copy.scores
        if not (pod := self._next_pod()):
            return "not_delivered"
        try:
            body = await self.hop.send(pod, match, call, copy.seconds)
        except HungUp:
            body, failure = b"", NO_REPLY
        except NotAnswered:
            return "not_delivered"
        else:
            outcome = outcome_of(match, call, body)
            if outcome is Outcome.NOT_RUN or not scores.is_on_trial(call):
                return "not_delivered"
            failure = "" if outcome is Outcome.ANSWERED else failure_in(call)
        scores.count_stable(stable)
        scores.count_canary(failure)
        if failure and stable is Outcome.ANSWERED:
            if expected is not None:  # Or large requests would count only when they fail.
                scores.count_comparison(agrees=False)
            return "failed"
        if expected is None or len(body) > _room() // 4 or not self._take(copy, len(body)):
            return "not_compared"
        agrees = body == expected
        if not agrees:
            tolerance = scores.trial.tolerance or Tolerance()
            job = partial(compare, match, call, expected, body, partial(class_outputs, model))
            loop = asyncio.get_running_loop()
            agrees = (await loop.run_in_executor(self._thread, job, tolerance)).agrees
        scores.count_comparison(agrees=agrees)
        return "agreed" if agrees else "disagreed"

    def _take(self, copy: _Copy, size: int) -> bool:
        if fits := self._bytes + size <= _room():
            self._bytes += size
            copy.size += size
        return fits

    def _finish(self, copy: _Copy, task: asyncio.Task[str]) -> None:
        self._tasks.discard(task)
        self._release(copy)
        if not task.cancelled():
            self._outcomes[task.result()] += 1

    def _release(self, copy: _Copy) -> None:
        self._count -= 1
        self._bytes -= copy.size


def _room() -> int:
    return min(MAX_BYTES, BUDGET.limit // 4)
