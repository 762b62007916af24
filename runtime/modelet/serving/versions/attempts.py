"""Loads one model's versions from their folders, and remembers which failed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from modelet.errors import ModelLoadFailed, StartupError
from modelet.serving.model import ServedModel
from modelet.serving.sources import ModelSource
from modelet.storage.files import ModelFiles, open_version, verify
from modelet.storage.layout import Fingerprint, fingerprint, last_change

# How long a folder must have been left alone to count as copied.
_QUIET_SECONDS = 1.0

Load = Callable[[ModelSource, int, ModelFiles], ServedModel]


@dataclass(frozen=True)
class Retries:
    """For a version that failed and has not changed since, in case the cause was passing."""

    count: int = 5
    interval_seconds: float = 60


@dataclass(frozen=True)
class Loaded:
    model: ServedModel
    files: Fingerprint


@dataclass(frozen=True)
class Failure:
    kind: type[StartupError]
    """Not the exception, whose traceback would hold on to the half-loaded model."""
    message: str
    source: ModelSource
    files: Fingerprint
    at: float
    tries: int


class Attempts:
    def __init__(self, load: Load, retries: Retries) -> None:
        self.failures: dict[int, Failure] = {}
        self._load = load
        self._retries = retries

    def is_hopeless(self, source: ModelSource, version: int, folder: Path) -> bool:
        """Whether it failed, and neither its files nor the time give cause to try again."""
        failure = self.failures.get(version)
        if not failure or not failure.source.loads_like(source):
            return False
        if failure.files != _fingerprint(source, folder):
            return False
        waited = time.monotonic() - failure.at >= self._retries.interval_seconds
        return not (waited and failure.tries <= self._retries.count)

    def is_current(self, loaded: Loaded, folder: Path) -> bool:
        return loaded.files == _fingerprint(loaded.model.source, folder)

    def attempt(
        self, source: ModelSource, version: int, folder: Path, *, old: Loaded | None, polled: bool
    ) -> Loaded | None:
        """None if it fails. `old` is kept if the files were only touched."""
        files = _fingerprint(source, folder)
        if polled:
            time.sleep(
                min(_QUIET_SECONDS, max(0, last_change(files) + _QUIET_SECONDS - time.time()))
            )
        try:
            opened = (open_version if source.versioned else verify)(folder, source.spec)
            same = old and old.model.files.digest == opened.digest
            model = old.model if old and same else self._load(source, version, opened)
            if _fingerprint(source, folder) != files:
                raise ModelLoadFailed(
                    "Its files changed while it loaded. Copy a version under a name that is not "
                    "a number, and then rename it."
                )
        except StartupError as error:
            last = self.failures.get(version)
            tries = last.tries + 1 if last and last.files == files else 1
            now = time.monotonic()
            self.failures[version] = Failure(type(error), str(error), source, files, now, tries)
            return None
        self.failures.pop(version, None)
        return Loaded(model, files)


def _fingerprint(source: ModelSource, folder: Path) -> Fingerprint:
    return fingerprint(folder) if source.versioned else frozenset()
