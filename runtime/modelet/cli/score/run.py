"""Streams a file through a service, with a few batches under way, and keeps their order."""

import asyncio
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, closing
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from modelet.cli.score.files import FileFormat, format_of
from modelet.cli.score.files.base import Batch, Columns, Reader, Wanted
from modelet.cli.score.output import whole_file
from modelet.cli.score.scorer import RESULT, Scorer
from modelet.cli.score.service import Service
from modelet.errors import InvalidRequest, ModeletError, listed, prefixed
from modelet.storage.progress import progress


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    signature: str
    keep: list[str]
    has_header: bool | None
    concurrency: int


def run(job: Job, open_service: Callable[[], Service]) -> None:
    """The files are checked first, as a model may take long to load."""
    formats = format_of(job.source), format_of(job.output)
    with _open(job.source) as source, whole_file(job.output, source=job.source) as output:
        service = open_service()
        rows = asyncio.run(_run(job, formats, source, output, service))
    if len(service.answered_by) > 1:
        print(
            f"The answers came from {' and '.join(sorted(service.answered_by))}, as the service "
            "has a canary or changed meanwhile.",
            file=sys.stderr,
        )
    print(f"Scored {rows:,} row{'s' * (rows != 1)} into {job.output}.", file=sys.stderr)


def _open(path: Path) -> BufferedReader:
    try:
        if path.exists() and not path.is_file():
            raise ModeletError(f"{path} is no regular file. Score one file at a time.")
        return path.open("rb")
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: Path, error: OSError) -> ModeletError:
    return ModeletError(f"Cannot read {path}: {error.strerror or error}.")


async def _run(
    job: Job,
    formats: tuple[FileFormat, FileFormat],
    source: BufferedReader,
    output: BinaryIO,
    service: Service,
) -> int:
    try:
        await (scorer := Scorer(service, job.signature)).start()
        layout, rows, done = scorer.layout, 0, 0
        if taken := set(job.keep).intersection(layout.output_types or [RESULT]):
            raise ModeletError(f"--keep {listed(taken)} is also an output. Rename that column.")
        with prefixed(f"{job.source}: ", InvalidRequest):
            reader = formats[0].reader(
                source, Wanted(layout, job.keep, job.has_header, formats[1].holds)
            )
            size = job.source.stat().st_size
            with (
                closing(formats[1].writer(output, layout)) as writer,
                progress(f"Scoring {job.source.name}", size) as advance,
            ):
                async with aclosing(_scored(job, reader, scorer)) as scored:
                    async for batch, answers in scored:
                        writer.write({**batch.kept, **answers})
                        advance(batch.position - done)
                        rows, done = rows + len(batch.rows), batch.position
                if not rows:
                    raise InvalidRequest("It has no rows to score.")
                writer.finish()
        return rows
    finally:
        await service.close()


async def _scored(
    job: Job, reader: Reader, scorer: Scorer
) -> AsyncGenerator[tuple[Batch, Columns]]:
    under_way: deque[tuple[Batch, asyncio.Task[Columns]]] = deque()
    try:
        for batch in _batches(job, reader, scorer):
            task = asyncio.create_task(scorer.score(reader, batch.rows, batch.lines))
            under_way.append((batch, task))
            await asyncio.sleep(0)  # So that it is sent while the next is read.
            if len(under_way) == job.concurrency:
                yield under_way[0][0], await under_way[0][1]
                under_way.popleft()
        while under_way:
            yield under_way[0][0], await under_way[0][1]
            under_way.popleft()
    finally:
        for _, task in under_way:
            task.cancel()
        await asyncio.gather(*(task for _, task in under_way), return_exceptions=True)


def _batches(job: Job, reader: Reader, scorer: Scorer) -> Iterator[Batch]:
    try:
        for batch in reader.batches():
            start = 0
            while start < len(batch.rows):
                part = slice(start, start := start + scorer.most_rows)
                kept = {name: values[part] for name, values in batch.kept.items()}
                yield Batch(batch.rows[part], batch.lines[part], kept, batch.position)
    except OSError as error:
        raise _unreadable(job.source, error) from error
