"""Where downloads are kept. This is a stored format: a change to it needs a new `_FORMAT`.

    v1/files/KEY            one remote file, named after its identity
    v1/models/KEY/model/    a model's folder, or one of packages, named after what it was made of
    v1/models/KEY/NOTE      what else is known about it
    v1/builds/              what `builds.py` keeps
    v1/work/                workspaces

An entry gets its name by a rename once it is whole, and never changes afterwards. So processes
need no locks to share a cache, and a model that has changed in its store is simply another entry.
"""

import fcntl
import hashlib
import json
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from modelet.errors import FetchFailed
from modelet.storage.digest import digest_of
from modelet.storage.remote import RemoteFile
from modelet.storage.transfer import download

_FORMAT = "v1"
_VARIABLE = "MODELET_CACHE_DIR"


class Cache:
    def __init__(self, folder: Path) -> None:
        self._root = folder.absolute() / _FORMAT

    @classmethod
    def of_user(cls) -> Self:
        home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        return cls(Path(os.environ.get(_VARIABLE) or f"{home}/modelet").expanduser())

    @classmethod
    def holding(cls, model: Path) -> Self:
        """The cache that `folder` gave this path from."""
        return cls(model.parents[3])

    @contextmanager
    def writing(self, uri: str) -> Iterator[None]:
        """Explains a disk that is full or read-only."""
        try:
            yield
        except OSError as error:
            raise FetchFailed(
                f"Cannot store {uri} in {self._root.parent}: {error.strerror or error}. It needs a "
                f"writable folder with room for the model; off the cluster, {_VARIABLE} picks it."
            ) from error

    def workspace(self) -> "Workspace":
        # Private, as a model may have needed a login.
        self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        return Workspace(self._root / "work")

    def files(self, wanted: Mapping[str, RemoteFile], *, uri: str) -> dict[str, Path]:
        """Where each is, once those that were missing have been downloaded."""
        kept = {
            name: self.entry("files", file.identity)
            for name, file in wanted.items()
            if file.identity
        }
        missing = [name for name in wanted if name not in kept or not kept[name].exists()]
        if not missing:
            return kept
        with self.workspace() as work:
            fresh = {name: work.path / str(index) for index, name in enumerate(missing)}
            download({path: wanted[name] for name, path in fresh.items()}, uri=uri)
            for name, path in fresh.items():
                kept[name] = self.entry("files", wanted[name].identity or digest_of(path))
                _seal(path)
                _publish(path, kept[name])
        return kept

    def folder(self, key: object, fill: Callable[[Path], None]) -> Path:
        """The model's folder for `key`, which `fill` makes if it is not there.

        `fill` gets an empty folder. Files that it leaves beside that are kept as notes.
        """
        entry = self.entry("models", key)
        if not entry.exists():
            with self.workspace() as work:
                draft = work.path / "entry"
                (draft / "model").mkdir(parents=True)
                fill(draft / "model")
                seal(draft)
                _publish(draft, entry)
        return entry / "model"

    def linked(self, files: Mapping[str, Path]) -> Path:
        """A model's folder of what `files` gave. It takes no more room."""
        key = sorted((name, path.name) for name, path in files.items())
        return self.folder(key, lambda folder: link_into(folder, files))

    def entry(self, kind: str, key: object) -> Path:
        return self._root / kind / name_of(key)


def name_of(key: object) -> str:
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]


def link_into(folder: Path, files: Mapping[str, Path]) -> None:
    for name, path in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).hardlink_to(path)


def seal(folder: Path) -> None:
    for path in folder.rglob("*"):
        if path.is_file():
            _seal(path)


def _seal(file: Path) -> None:
    """On the disk before it has its name, so that not even a power cut leaves half of it."""
    with file.open("rb") as stream:
        os.fsync(stream.fileno())
    file.chmod(0o444 | file.stat().st_mode & 0o111)  # A package may have programs.


def _publish(draft: Path, entry: Path) -> None:
    entry.parent.mkdir(exist_ok=True)
    try:
        draft.rename(entry)
    except OSError:
        if not entry.exists():  # Or else another process was quicker.
            raise


class Workspace:
    """A folder for work in progress, removed when it is closed or collected.

    A lock tells other processes that it is in use, so they can remove one that a killed one left.
    """

    def __init__(self, parent: Path) -> None:
        parent.mkdir(exist_ok=True)
        # Held so that nobody takes a folder that is not locked yet for an abandoned one.
        guard = lock(parent, fcntl.LOCK_EX)
        try:
            _sweep(parent)
            self.path = Path(tempfile.mkdtemp(dir=parent))
            self._remove = weakref.finalize(
                self, _remove, self.path, lock(self.path, fcntl.LOCK_EX)
            )
        finally:
            os.close(guard)

    def close(self) -> None:
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _sweep(parent: Path) -> None:
    for folder in parent.iterdir():
        try:
            _remove(folder, lock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except (BlockingIOError, FileNotFoundError):
            continue


def lock(folder: Path, how: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _remove(folder: Path, descriptor: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    os.close(descriptor)
