"""The graphs that were built from models of other formats. They are part of the cache's format.

    v1/builds/KEY/model/    a graph and its weights, named after their source and their builder
    v1/builds/KEY/digest    of that folder, so that a damaged one is built again
    v1/builds/KEY/origin    whose it is

A build is as large as its model, and a model that is polled has ever new ones. So a process holds a
shared lock on each that it uses, and a new one removes those of its origin that nobody holds.
"""

import fcntl
import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from modelet.storage.cache import Cache, lock, name_of, seal
from modelet.storage.digest import digest_of

logger = logging.getLogger(__name__)

Fill = Callable[[Path], None]


class Build:
    """Its folder stays until it is closed or collected."""

    def __init__(self, folder: Path, held: ExitStack) -> None:
        self.folder = folder
        self.close = weakref.finalize(self, held.close)


def open_build(cache: Cache, key: object, origin: object, fill: Fill) -> Build:
    """`fill` gets an empty folder, unless the cache has what it made for `key`. Raises OSError."""
    entry = cache.entry("builds", key)
    if found := _if_whole(entry):
        return found
    with ExitStack() as stack:
        try:
            draft = stack.enter_context(cache.workspace()).path / "entry"
            entry.parent.mkdir(exist_ok=True)
            # One build at a time, so that processes which start together build a model once.
            stack.callback(os.close, lock(entry.parent, fcntl.LOCK_EX))
            if found := _if_whole(entry):
                return found
            if entry.exists():
                logger.warning("The build in %s is damaged, so it is made again.", entry)
                entry.rename(draft.with_name("damaged"))
        except OSError as error:
            logger.warning(
                "Cannot keep a build in %s: %s. It is made again at each start, unless "
                "MODELET_CACHE_DIR names a writable folder.",
                *(entry.parent, error.strerror),
            )
            return _temporary(fill)
        _remove_unused(entry.parent, name_of(origin))
        (draft / "model").mkdir(parents=True)
        fill(draft / "model")
        (draft / "digest").write_text(digest_of(draft / "model"))
        (draft / "origin").write_text(name_of(origin))
        seal(draft)
        draft.rename(entry)
        held = ExitStack()
        held.callback(os.close, lock(entry, fcntl.LOCK_SH))
        return Build(entry / "model", held)


def _if_whole(entry: Path) -> Build | None:
    with suppress(OSError), ExitStack() as held:
        held.callback(os.close, lock(entry, fcntl.LOCK_SH))
        if (entry / "digest").read_bytes() == digest_of(entry / "model").encode():
            return Build(entry / "model", held.pop_all())
    return None


def _remove_unused(builds: Path, origin: str) -> None:
    for entry in builds.iterdir():
        with suppress(OSError), ExitStack() as held:
            if (entry / "origin").read_bytes() == origin.encode():
                held.callback(os.close, lock(entry, fcntl.LOCK_EX | fcntl.LOCK_NB))
                shutil.rmtree(entry)


def _temporary(fill: Fill) -> Build:
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="modelet-build-")))
        fill(folder)
        return Build(folder, held.pop_all())
