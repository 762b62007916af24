"""Downloads files in parallel, a large one in parts, straight to disk."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from modelet.errors import FetchFailed
from modelet.storage.digest import digest_of
from modelet.storage.progress import Advance, progress
from modelet.storage.remote import Changed, RemoteFile, Transient, retrying

STREAMS = 8
_PART_BYTES = 32 * 2**20
_CHECK_SECONDS = 0.2


@dataclass
class _Part:
    file: RemoteFile
    target: Path
    position: int
    end: int | None


def download(
    files: Mapping[Path, RemoteFile],
    *,
    uri: str,
    check_cancelled: Callable[[], None] = lambda: None,
) -> None:
    """A failure leaves parts of files, so give it a workspace. `check_cancelled` may raise."""
    for target in files:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.touch()
    parts = [part for target, file in files.items() for part in _split(file, target)]
    sizes = [file.size for file in files.values()]
    total = None if None in sizes else sum(filter(None, sizes))
    stop = threading.Event()
    with progress(f"Downloading {uri}", total) as advance, ThreadPoolExecutor(STREAMS) as pool:
        try:
            pending = {pool.submit(_copy, part, advance, stop) for part in parts}
            while pending:
                check_cancelled()
                done, pending = wait(pending, _CHECK_SECONDS, FIRST_EXCEPTION)
                for each in done:
                    each.result()
        finally:
            stop.set()
    for target, file in files.items():
        if file.digest and (digest := digest_of(target)) != file.digest:
            raise FetchFailed(
                f"{file.uri} arrived with the digest {digest}, but its store lists {file.digest}. "
                "It is damaged there or on the way: upload it again, or check the proxy."
            )


def _split(file: RemoteFile, target: Path) -> Iterator[_Part]:
    size = file.size
    if size and size > _PART_BYTES and file.identity and file.has_ranges():
        for start in range(0, size, _PART_BYTES):
            yield _Part(file, target, start, min(size, start + _PART_BYTES))
    elif size != 0:
        yield _Part(file, target, 0, size)


def _copy(part: _Part, advance: Advance, stop: threading.Event) -> None:
    file = part.file

    def attempt() -> None:
        if stop.is_set():
            raise CancelledError
        if not file.identity:  # Nothing says that the rest would fit what we have.
            advance(-part.position)
            part.position = 0
            os.truncate(part.target, 0)
        _stream(part, advance, stop)

    retrying(attempt, position=lambda: part.position if file.identity else 0, pause=stop.wait)


def _stream(part: _Part, advance: Advance, stop: threading.Event) -> None:
    if part.position == part.end:
        return
    with part.target.open("r+b") as out, closing(part.file.read(part.position, part.end)) as chunks:
        out.seek(part.position)
        for chunk in chunks:
            if stop.is_set():
                raise CancelledError
            if part.end is not None and part.position + len(chunk) > part.end:
                raise Changed(part.file.uri)
            out.write(chunk)
            part.position += len(chunk)
            advance(len(chunk))
    if part.end is not None and part.position < part.end:
        raise Transient(f"The download of {part.file.uri} was cut short. Check the network.")
