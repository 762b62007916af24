"""Reads captured requests from a folder, a claim or a bucket, newest first.

A day is listed, and a file is read, only once the reader has come that far.
"""

import heapq
import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from modelet.errors import FetchFailed, ModelNotFound, RecordsUnreadable, listed
from modelet.protocols.captures import BadCapture, CapturedRequest, newest_in, read_file
from modelet.spec.capture import destination_of
from modelet.spec.pod_api import mount_point
from modelet.spec.replay import MAX_REQUESTS
from modelet.spec.uri import BucketUri, ClaimUri
from modelet.storage.remote import Changed, retrying

_DAY = re.compile(r"date=\d{4}-\d\d-\d\d")
_SUFFIX = ".jsonl.gz"
_NEVER = datetime.max.replace(tzinfo=UTC)
# What is held to put the records of several pods in order. Past it, they come a little out of it.
_HELD_BYTES = 64 * 2**20
_RECORD_BYTES = 1024
# The gate looks no further back, so a model that is seldom called cannot hold up a rollout.
_SEARCHED_RECORDS, _SEARCHED_BYTES = 2 * MAX_REQUESTS, 512 * 2**20
_SEARCHED_FOLDERS = 20


class _File(NamedTuple):
    newest: datetime
    name: str
    open: Callable[[], IO[bytes]]


def newest_first(uri: str, *, since: datetime | None = None) -> Iterator[CapturedRequest]:
    """`uri` may also be one day's folder, or one file. Raises RecordsUnreadable."""
    held: list[tuple[float, int, CapturedRequest]] = []
    held_bytes, order = 0, itertools.count(0, -1)

    def pop() -> CapturedRequest:
        nonlocal held_bytes
        held_bytes -= _size(held[0][2])
        return heapq.heappop(held)[2]

    with _unreadable(uri):
        for file in _files(uri):
            if since and file.newest < since:
                break
            while held and held[0][2].timestamp >= file.newest:
                yield pop()
            # Old files are deleted all the time.
            with suppress(FileNotFoundError, Changed), file.open() as stream:
                for record in read_file(stream, file.name):
                    if not since or record.timestamp >= since:
                        heapq.heappush(held, (-record.timestamp.timestamp(), next(order), record))
                        held_bytes += _size(record)
                    while held_bytes > _HELD_BYTES:
                        yield pop()
        while held:
            yield pop()


def newest_of(
    uri: str, names: Collection[str], count: int, *, beside: Collection[str] = ()
) -> Iterator[CapturedRequest]:
    """For the gate: up to `count` for each of these models. The service also has those `beside`.

    Records that are all of other models must not pass for none yet.
    """
    found: Counter[str] = Counter()
    recorded: set[str] = set()
    for record in answered_by_stable(uri):
        recorded.add(record.model)
        if record.model in names and found[record.model] < count:
            found[record.model] += 1
            yield record
        if found.total() == count * len(names):
            return
    if recorded and recorded.isdisjoint([*names, *beside]):
        raise RecordsUnreadable(
            f"The recorded requests in {uri} are all to {listed(sorted(recorded))}, but this "
            f"service has {listed(sorted({*names, *beside}))}. Set spec.model.name to the recorded "
            "name, or correct replay.uri."
        )


def answered_by_stable(uri: str) -> Iterator[CapturedRequest]:
    """Those that succeeded, and not in a canary, as far back as the gate looks."""
    searched_bytes = 0
    for record in itertools.islice(newest_first(uri), _SEARCHED_RECORDS):
        if record.ok and not record.canary:
            yield record
        if (searched_bytes := searched_bytes + _size(record)) > _SEARCHED_BYTES:
            return


def _size(record: CapturedRequest) -> int:
    return _RECORD_BYTES + len(record.request) + len(record.response)


@contextmanager
def _unreadable(uri: str) -> Iterator[None]:
    try:
        yield
    except RecordsUnreadable:
        raise
    except (BadCapture, FetchFailed, ModelNotFound) as error:
        raise RecordsUnreadable(f"Cannot read the recorded requests. {error}") from error
    except OSError as error:
        raise RecordsUnreadable(
            f"Cannot read the recorded requests in {error.filename or uri}: {error.strerror}."
        ) from error


def _files(uri: str) -> Iterator[_File]:
    match source := destination_of(uri):
        case BucketUri():
            return _in_bucket(source)
        case ClaimUri():
            if not (mount := Path(mount_point(source))).is_dir():
                raise RecordsUnreadable(
                    f"The recorded requests are in the volume {source.name!r}, which only a pod "
                    "can mount. Copy them to this machine, and name the copy. `modelet check` "
                    "takes it as --replay-uri."
                )
            return _in_folder(mount / source.path)
        case _:
            return _in_folder(Path(source.path))


def _days(
    root: str, folders: Callable[[str], Iterable[str]], *, shown: Callable[[str], str]
) -> list[str]:
    """Newest first. A capture one folder further down must not pass for no records yet."""

    def is_day(folder: str) -> bool:
        return bool(_DAY.fullmatch(PurePosixPath(folder).name))

    def has_days(folder: str) -> bool:
        with suppress(OSError, FetchFailed):  # Such as a claim's lost+found.
            return any(map(is_day, folders(folder)))
        return False

    found = [root] if is_day(root) else sorted(folders(root), reverse=True)
    days = list(filter(is_day, found))
    if not days and (below := next(filter(has_days, found[:_SEARCHED_FOLDERS]), None)):
        raise RecordsUnreadable(
            f"There are no recorded requests right in {shown(root)}, but there are in "
            f"{shown(below)}. Name the capture's own folder."
        )
    return days


def _in_folder(root: Path) -> Iterator[_File]:
    if root.is_file():
        yield _File(_NEVER, str(root), partial(_open, root))
        return
    for day in _days(str(root), _folders, shown=str):
        for file in sorted(_children(Path(day)), reverse=True):
            if newest := newest_in(file.as_posix()):
                yield _File(newest, str(file), partial(_open, file))


def _folders(folder: str) -> list[str]:
    return [str(each) for each in _children(Path(folder)) if each.is_dir()]


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _children(folder: Path) -> list[Path]:
    """Capture makes a folder with its first record."""
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []


def _in_bucket(source: BucketUri) -> Iterator[_File]:
    from modelet.storage.stores.buckets.bucket import Bucket, Object

    bucket, root = Bucket(source), source.path.strip("/")

    def download(found: Object) -> IO[bytes]:
        stream = SpooledTemporaryFile(_HELD_BYTES)  # noqa: SIM115
        stream.writelines(bucket.file(found).read(0, found.size))
        stream.seek(0)
        return stream

    def file(newest: datetime, found: Object) -> _File:
        return _File(newest, bucket.uri(found.key), lambda: retrying(partial(download, found)))

    if root.endswith(_SUFFIX):
        yield file(_NEVER, bucket.head(root))
        return
    for day in _days(root, bucket.folders, shown=bucket.uri):
        for found in sorted(bucket.list(day).values(), reverse=True):
            if newest := newest_in(found.key):
                yield file(newest, found)
