"""A version's files as they were when it loaded, for a worker process that must load it again."""

import logging
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, gettempdir
from threading import RLock
from typing import BinaryIO

from modelet.errors import ModelLoadFailed, listed
from modelet.formats.listing import visible_files
from modelet.storage.files import ModelFiles

logger = logging.getLogger(__name__)

_CHUNK = 2**20


class Snapshot:
    """A version serves on if its files are replaced or deleted, and so it must after a crash."""

    def __init__(self, files: ModelFiles) -> None:
        self._files = _moved(files, Path("/"))
        self._stamps: dict[Path, object] = {}
        self._may_change: set[Path] = set()
        self._copy: BinaryIO | None = None
        self._sizes: dict[Path, int] = {}
        self._restored: ModelFiles | None = None
        self._held = ExitStack()
        self._lock = RLock()

    def cover(self, paths: Iterable[Path], *, may_change: bool = False) -> None:
        """Files or folders, before they are read. Those that `may_change` never fail a load."""
        for path in map(Path.absolute, paths):
            for file in visible_files(path) if path.is_dir() else [path]:
                if file not in self._stamps:
                    self._stamps[file] = _stamp(file)
                    if may_change:
                        self._may_change.add(file)

    def on_close(self, release: Callable[[], object]) -> None:
        """For what else a worker process needs in order to load it again."""
        self._held.callback(release)

    def keep_copy(self) -> None:
        """For files that others can change. The copy has no name, so it cannot be left behind."""
        try:
            with ExitStack() as stack:
                copy = stack.enter_context(TemporaryFile())
                for file in self._stamps:
                    with file.open("rb") as original:
                        shutil.copyfileobj(original, copy, _CHUNK)
                        self._sizes[file] = original.tell()
                copy.flush()
                self._require_unchanged()
                self._copy = copy
                self._held.push(stack.pop_all())
        except OSError as error:
            logger.warning(
                "Cannot keep a copy of %s in %s: %s. If its files change and its worker process "
                "then ends, the server must restart. Make room there, or set TMPDIR.",
                *(self._files.model.name, gettempdir(), error.strerror),
            )

    def files(self) -> ModelFiles:
        """The originals while they are unchanged, and the copy from then on."""
        with self._lock:
            if self._restored:
                return self._restored
            if self._copy and self._changed():
                self._restored = self._unpack(self._copy)
                return self._restored
            self._require_unchanged()
            return self._files

    def close(self) -> None:
        with self._lock:
            self._copy = None
            self._held.close()

    def _changed(self) -> list[Path]:
        return [file for file, stamp in self._stamps.items() if _stamp(file) != stamp]

    def _require_unchanged(self) -> None:
        if changed := [each for each in self._changed() if each not in self._may_change]:
            raise ModelLoadFailed(
                f"Its files changed while it loaded: {listed(each.name for each in changed)}. "
                "Copy a version under a name that is not a number, and then rename it."
            )

    def _unpack(self, copy: BinaryIO) -> ModelFiles:
        with ExitStack() as stack:
            top = Path(stack.enter_context(TemporaryDirectory(prefix="modelet-files-")))
            copy.seek(0)
            for file, size in self._sizes.items():
                _under(top, file).parent.mkdir(parents=True, exist_ok=True)
                with _under(top, file).open("wb") as target:
                    for start in range(0, size, _CHUNK):
                        target.write(copy.read(min(_CHUNK, size - start)))
            self._link_neighbours(top)
            self._held.push(stack.pop_all())
        copy.close()
        return _moved(self._files, top)

    def _link_neighbours(self, top: Path) -> None:
        """An adapter may read what lies beside its version, which could be too much to copy."""
        root = self._files.root
        beside_file = root.parent if root in self._sizes else None
        for folder in filter(None, (beside_file, self._files.base)):
            with suppress(OSError):
                for entry in folder.iterdir():
                    with suppress(FileExistsError):
                        _under(top, entry).symlink_to(entry)


def _stamp(file: Path) -> object:
    try:
        stat = file.stat()
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _under(top: Path, path: Path) -> Path:
    path = path.absolute()
    return path if top == Path("/") else top / os.path.normpath(path).lstrip("/")


def _moved(files: ModelFiles, top: Path) -> ModelFiles:
    root, model = _under(top, files.root), _under(top, files.model)
    base = files.base and _under(top, files.base)
    return replace(files, root=root, model=model, base=base, workspace=None)
