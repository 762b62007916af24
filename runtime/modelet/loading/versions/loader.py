"""Loads one model's versions from their folders, and remembers which failed."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from modelet.errors import AccessDenied, ModelLoadFailed, StartupError, StoreUnreachable
from modelet.loading.sources import ModelSource
from modelet.serving.version import ModelVersion
from modelet.storage.files import ModelFiles

Load = Callable[[ModelSource, int, ModelFiles], ModelVersion]


@dataclass(frozen=True)
class Retries:
    """For a version that failed and has not changed since, in case the cause was passing."""

    count: int = 5
    interval_seconds: float = 60


@dataclass(frozen=True)
class Loaded:
    model: ModelVersion
    files: Hashable
    tries: int = field(compare=False)


@dataclass(frozen=True)
class Failure:
    kind: type[StartupError]
    """Not the exception, whose traceback would hold on to the half-loaded model."""
    message: str
    source: ModelSource
    files: Hashable
    at: float
    tries: int


class VersionLoader:
    def __init__(self, load: Load, retries: Retries, check_cancelled: Callable[[], None]) -> None:
        """`check_cancelled` raises once the server is stopping."""
        self._check_cancelled = check_cancelled
        self.failures: dict[int, Failure] = {}
        self._load = load
        self._retries = retries

    def should_skip(self, source: ModelSource, version: int) -> bool:
        """Whether it failed, and neither its files nor the time give cause to try again."""
        failure = self.failures.get(version)
        if not failure or not failure.source.loads_like(source):
            return False
        if failure.files != source.store.fingerprint(version):
            return False
        waited = time.monotonic() - failure.at >= self._retries.interval_seconds
        # A store's outage says nothing about the version, however long it lasts.
        is_outage = issubclass(failure.kind, AccessDenied | StoreUnreachable)
        return not (waited and (is_outage or failure.tries <= self._retries.count))

    def attempt(
        self, source: ModelSource, version: int, *, old: Loaded | None, polled: bool
    ) -> Loaded | None:
        """None if it fails. `old` is kept if the files were only touched."""
        files, last = source.store.fingerprint(version), self.failures.get(version)
        tries = last.tries + 1 if last and last.files == files else 1
        if polled:
            source.store.wait_until_stable(version)
        try:
            opened = source.store.open(version, source.spec, self._check_cancelled)
            same = old and old.model.files.digest == opened.digest
            model = old.model if old and same else self._load(source, version, opened)
            if source.store.fingerprint(version) != files:
                if not same:
                    model.close()
                raise ModelLoadFailed(
                    "Its files changed while it loaded. Copy a version under a name that is not "
                    "a number, and then rename it."
                )
        except StartupError as error:
            self.note_failure(source, version, error, files, tries)
            return None
        self.failures.pop(version, None)
        return Loaded(model, files, tries)

    def note_failure(
        self, source: ModelSource, version: int, error: StartupError, files: Hashable, tries: int
    ) -> None:
        now = time.monotonic()
        self.failures[version] = Failure(type(error), str(error), source, files, now, tries)
