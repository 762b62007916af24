"""How long a worker process may leave a ping unanswered, which means that a call holds the GIL.

That time adds up from one process to the next. So those who wait behind such a call pay it once,
however often the process is replaced before the call is known.
"""

from collections.abc import Sequence

from modelet.workers.admission import Admission, Call

# Less than this may be a busy machine's doing.
_SHORTEST_SECONDS = 1.0
# Shares of a call's time limit: in all, and in any one process.
_WHOLE_SHARE, _LEAST_SHARE = 1 / 3, 1 / 10
# What even a quick load may hold it for, as it may be slower this time.
_LOAD_SECONDS = 5


class Stalls:
    def __init__(self) -> None:
        self.carried = 0.0
        """How long the processes before this one stalled, for a call that is not known yet."""
        self._longest_ended = 0.0

    def note_answer(self, seconds: float, running: Sequence[Call]) -> None:
        if not any(each.is_load for each in running):
            self._longest_ended = max(self._longest_ended, seconds)

    def note_exit(self, seconds: float, admission: Admission, *, found_call: bool) -> None:
        earlier = self.carried * admission.is_isolating
        self.carried = 0 if found_call else earlier + seconds * (seconds >= _SHORTEST_SECONDS)

    def allowed(self, admission: Admission) -> float:
        running, carried = admission.running, self.carried * admission.is_isolating
        has_requests = not all(each.is_load for each in running)
        seconds = _SHORTEST_SECONDS
        for call in running:
            whole = allowed = call.time_limit * _WHOLE_SHARE
            if not call.is_load:
                # A call that is no slower than earlier ones must not take another's blame.
                least = max(call.time_limit * _LEAST_SHARE, 2 * self._longest_ended)
                allowed = min(whole, max(whole - carried, least))
            elif has_requests:  # A quick load's long limit must not shield one that holds the GIL.
                allowed = min(whole, max(_LOAD_SECONDS, 2 * call.usual_seconds))
            seconds = max(seconds, allowed)
        return seconds
