"""Picks the records, has them answered, and prints what came of it."""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from modelet.cli.replay import report
from modelet.cli.replay.targets import Answerer
from modelet.errors import ModeletError, quoted
from modelet.gate.replay.records import newest_first
from modelet.gate.replay.run import Tally, is_inference
from modelet.protocols.captures import CapturedRequest

# So many of the newest records show which models the capture is of.
_FIRST_LOOK = 1000

Open = Callable[[Collection[str]], Answerer]
"""Takes the names of the models that were recorded."""


@dataclass(frozen=True)
class Job:
    capture: str
    request_id: str | None
    since: datetime | None
    requests: int | None
    min_agreement: float
    model: str | None
    as_json: bool

    def records(self) -> Iterator[CapturedRequest]:
        every = newest_first(self.capture, since=self.since)
        return (each for each in every if self.model in (None, each.model))

    def lacks(self, what: str) -> ModeletError:
        of_model = f" to model {quoted(self.model)}" if self.model else ""
        flags = " and --since" * bool(self.since)
        return ModeletError(f"{self.capture} has no {what}{of_model}. Check CAPTURE{flags}.")


def run(job: Job, open_target: Open) -> bool:
    """Whether enough agree. The records are looked at first, as a model may take long to load."""
    if job.request_id is not None:
        record = next((each for each in job.records() if each.request_id == job.request_id), None)
        if not record:
            raise job.lacks(f"request with the id {quoted(job.request_id)}")
        return asyncio.run(_show_one(job, record, open_target([record.model])))
    usable = (each.model for each in job.records() if each.ok and not each.canary)
    if not (recorded := sorted(set(islice(usable, min(job.requests or _FIRST_LOOK, _FIRST_LOOK))))):
        raise job.lacks("recorded request that succeeded")
    tally, left_out = asyncio.run(_run_all(job, open_target(recorded)))
    if not tally.requests:
        raise ModeletError(f"No request could be replayed. {report.left_out_in_words(left_out)}")
    report.print_summary(tally, left_out, job.min_agreement, as_json=job.as_json)
    return tally.reaches(job.min_agreement)


async def _show_one(job: Job, record: CapturedRequest, target: Answerer) -> bool:
    try:
        can_be_sent = target.has(record.model) and is_inference(record, target.table)
        outcome = await target.replay(record) if can_be_sent else None
    finally:
        await target.close()
    report.print_one(record, outcome, as_json=job.as_json)
    return bool(outcome and outcome.agrees)


async def _run_all(job: Job, target: Answerer) -> tuple[Tally, Counter[report.Reason]]:
    tally, left_out = Tally(), Counter[report.Reason]()

    def wanted() -> Iterator[CapturedRequest]:
        for record in job.records():
            if not (record.ok and is_inference(record, target.table)):
                left_out["failed"] += 1
            elif record.canary:
                left_out["canary"] += 1
            elif not target.has(record.model):
                left_out["otherModel"] += 1
            else:
                yield record

    async def work(records: Iterator[CapturedRequest]) -> None:
        for record in records:
            if outcome := await target.replay(record):
                tally.add(outcome)
            else:
                left_out["otherVersion"] += 1
            if shows_progress and not tally.requests % 100:
                print(f"\r{tally.requests} requests", end="", file=sys.stderr, flush=True)

    shared, shows_progress = islice(wanted(), job.requests), sys.stderr.isatty()
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(target.concurrency):
                group.create_task(work(shared))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    finally:
        if shows_progress:
            print("\r\033[K", end="", file=sys.stderr, flush=True)
        await target.close()
    return tally, left_out
