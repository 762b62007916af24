"""What counts as a failure of either model in a canary's trial, and the counts of them."""

import re
from collections import Counter
from collections.abc import Callable
from enum import Enum, auto

from modelet.errors import QueueFull, QueueTimeout, RunTimeout, Unauthenticated, WorkerUnavailable
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.spec.pod_api import Tally, Trial
from modelet.transport.grpc.call import GrpcCall, StatusCode

NO_REPLY = "a pod was lost with the request"
ABANDONED = "the caller stopped waiting"

FollowUp = Callable[[bytes | None], None]
"""Is given the stable model's reply, uncompressed, or None if the caller left. It never blocks."""

_REVISION = re.compile(rb"^modelet-revision: (.*)\r$", re.MULTILINE)


class Outcome(Enum):
    ANSWERED = auto()
    REFUSED = auto()
    """The model blames the request."""
    FAILED = auto()
    LATE = auto()
    NOT_RUN = auto()
    """A full queue says nothing of a model, nor does a token that has yet to reach one pod."""


def outcome_of(match: Match, call: Call, body: bytes | None) -> Outcome:
    """Of a call that has ended. Without a `body`, its caller left."""
    status, codes = call.reply_status, match.status_codes
    if body is None:
        return Outcome.LATE
    if status in (200, StatusCode.OK):
        return Outcome.ANSWERED
    if status in (codes[QueueFull], codes[Unauthenticated]):
        return Outcome.NOT_RUN
    if status in (codes[QueueTimeout], codes[RunTimeout]):
        return Outcome.LATE
    is_refusal = status in codes.values() and status != codes[WorkerUnavailable]
    return Outcome.REFUSED if is_refusal else Outcome.FAILED


def failure_in(call: Call) -> str:
    """Only the code, as an error's message may quote the request."""
    return f"status {call.reply_status}"


class Scores:
    """Of one trial."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self._counts: Counter[str] = Counter()
        self._last_failure: str | None = None

    def is_on_trial(self, answered: Call) -> bool:
        """While one canary replaces another, the pods of both answer."""
        if isinstance(answered, GrpcCall):
            revision = dict(answered.reply_trailers).get(b"modelet-revision")
        else:
            found = _REVISION.search(answered.reply_headers)
            revision = found[1] if found else None
        return revision in (None, self.trial.revision.encode())

    def count_canary(self, failure: str | None) -> None:
        self._counts["requests"] += 1
        if failure:
            self._counts["failures"] += 1
            self._counts["lost"] += failure == NO_REPLY
            self._last_failure = failure

    def count_stable(self, outcome: Outcome) -> None:
        if outcome not in (Outcome.REFUSED, Outcome.NOT_RUN):
            self._counts["stable_requests"] += 1
            self._counts["stable_failures"] += outcome is not Outcome.ANSWERED

    def count_comparison(self, *, agrees: bool) -> None:
        self._counts["compared"] += 1
        self._counts["agreed"] += agrees

    def tally(self) -> Tally:
        return Tally(trial=self.trial, last_failure=self._last_failure, **self._counts)
