"""Shows how far a transfer is: a bar on a terminal, and lines in the log elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

logger = logging.getLogger(__name__)

_LOG_SECONDS = 10

Advance = Callable[[int], None]


def progress(title: str, total: int | None) -> AbstractContextManager[Advance]:
    """Gives a function that counts bytes, which any thread may call."""
    return (_bar if sys.stderr.isatty() else _lines)(title, total)


@contextmanager
def _bar(title: str, total: int | None) -> Iterator[Advance]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as shown:
        task = shown.add_task(title, total=total)
        yield lambda count: shown.advance(task, count)


@contextmanager
def _lines(title: str, total: int | None) -> Iterator[Advance]:
    lock = threading.Lock()
    began = logged = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, logged
        with lock:
            done += count
            if time.monotonic() - logged >= _LOG_SECONDS:
                logged = time.monotonic()
                logger.info("%s: %s%s.", title, _size(done), f" of {_size(total)}" if total else "")

    logger.info("%s%s.", title, f" ({_size(total)})" if total else "")
    yield advance
    logger.info("%s: done, %s in %.1f s.", title, _size(done), time.monotonic() - began)


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)
