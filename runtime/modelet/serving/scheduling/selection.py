"""Which of the waiting requests run next."""

from collections.abc import Iterable

from modelet.errors import QueueFull
from modelet.serving.crashes import OFFENDERS
from modelet.serving.scheduling.jobs import Job


def next_for(worker: int, waiting: Iterable[Job], *, in_time_since: float) -> Job | None:
    """The oldest request that still has time to finish, or else the one that has the most."""
    newest = None
    for job in waiting:
        if job.worker in (None, worker):
            if job.queued_at >= in_time_since:
                return job
            newest = job
    return newest


def fill_batch(first: Job, waiting: Iterable[Job], most_rows: float) -> list[Job]:
    jobs, key, since, room = [first], first.key, first.queued_at, most_rows - first.rows
    for job in waiting:
        if room <= 0:
            break
        fits = job.key == key and job.rows <= room and job.queued_at >= since
        if fits and job is not first and not job.losses:
            jobs.append(job)
            room -= job.rows
    return jobs


def not_held_back(waiting: Iterable[Job]) -> tuple[list[Job], float]:
    """A caller that keeps crashing the worker goes last, and only once its wait is over.

    With the seconds until the next such wait ends, or 0 if none matters.
    """
    callers = {job: job.request.caller() for job in waiting}
    for caller in set(callers.values()):
        OFFENDERS.note_request(caller)
    if others := [job for job, caller in callers.items() if not OFFENDERS.must_share(caller)]:
        return others, 0
    waits = {job: OFFENDERS.seconds_to_wait(caller) for job, caller in callers.items()}
    soonest = min(filter(None, waits.values()), default=0)
    return [job for job, seconds in waits.items() if not seconds], soonest


def require_share(caller: str, *, is_half_full: bool) -> None:
    OFFENDERS.note_request(caller)
    if is_half_full and OFFENDERS.must_share(caller):
        raise QueueFull(
            "Requests from this address keep crashing the model, so the rest of the queue is "
            "for other callers. Try again in a minute."
        )
