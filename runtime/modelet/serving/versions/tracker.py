"""One model's versions: loads the wanted ones, and only then lets go of the others."""

import logging
import time
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from modelet.errors import ModelLoadFailed, ModelNotFound, StartupError, VersionNotFound
from modelet.serving.batching import Batcher
from modelet.serving.catalog import Entry, VersionStatus
from modelet.serving.model import ServedModel
from modelet.serving.sources import ModelSource
from modelet.serving.versions import policy
from modelet.storage.files import ModelFiles, open_version, reading, verify
from modelet.storage.layout import fingerprint, version_folders

logger = logging.getLogger(__name__)

Load = Callable[[ModelSource, int, ModelFiles], ServedModel]


@dataclass(frozen=True)
class Retries:
    """For a version that failed and has not changed since, in case the cause was passing."""

    count: int = 5
    interval_seconds: float = 60


@dataclass(frozen=True)
class _Failure:
    kind: type[StartupError]
    """Not the exception, whose traceback would hold on to the half-loaded model."""
    message: str
    files: Hashable
    at: float
    tries: int


class Tracker:
    """Used by one thread at a time. Each change is handed to `publish` as a new `Entry`."""

    def __init__(
        self, source: ModelSource, *, load: Load, publish: Callable[[Entry], None], retries: Retries
    ) -> None:
        self.source = source
        self._load = load
        self._publish = publish
        self._retries = retries
        self._loaded: dict[int, ServedModel] = {}
        self._statuses: dict[int, VersionStatus] = {}
        self._failures: dict[int, _Failure] = {}
        self._retiring: list[tuple[int, list[weakref.ref[Batcher]]]] = []
        self._last_complaint = ""

    @property
    def is_retiring(self) -> bool:
        return bool(self._retiring)

    def adopt(self, source: ModelSource) -> None:
        """Serve by `source` from now on. If that fails, raise, and go on serving as before."""
        present = _present(source)
        self._failures.clear()
        needed = policy.required(source.policy, labels_may_wait=source.labels_may_wait)
        if absent := needed - present.keys():
            raise VersionNotFound(
                f"Model {source.name!r} has no version {_numbers(absent)}, which was asked for by "
                f"number. Its folder holds: {_numbers(present)}."
            )
        before = dict(self._loaded)
        wanted = self._load_wanted(source, present)
        if unmet := (needed - wanted if wanted else needed or self._failures.keys()):
            self._retire_all_but(before)
            failure = self._failures[max(unmet)]
            where = f"Model {source.name!r}, version {max(unmet)}: " if source.versioned else ""
            raise failure.kind(where + failure.message)
        if not wanted:
            raise ModelNotFound(f"Model {source.name!r} has no numbered version in {source.root}.")
        self.source = source
        self._retire_all_but({version: self._loaded[version] for version in wanted})

    def refresh(self) -> None:
        """Follow the folder. Whatever has happened to it, something that served goes on serving."""
        try:
            present = _present(self.source)
        except StartupError as error:
            if str(error) != self._last_complaint:
                logger.warning("Model %r keeps its loaded versions. %s", self.source.name, error)
            self._last_complaint = str(error)
            return
        self._last_complaint = ""
        if wanted := self._load_wanted(self.source, present):
            # Callers name these, so they stay even if their folders have gone.
            wanted |= policy.required(self.source.policy, labels_may_wait=False)
            if not wanted >= self._loaded.keys():
                self._retire_all_but({v: m for v, m in self._loaded.items() if v in wanted})

    def stop(self) -> None:
        self._retire_all_but({})

    def reap(self) -> None:
        """End the versions that no request holds any more."""
        freed = [each for each in self._retiring if not any(ref() for ref in each[1])]
        for each in freed:
            self._retiring.remove(each)
            if self._statuses[each[0]].state == "UNLOADING":
                self._set(VersionStatus(each[0], "END"))

    def _load_wanted(self, source: ModelSource, present: dict[int, Path]) -> set[int]:
        """Newest first, until all that are wanted, given the failures, are loaded."""
        broken = {
            version for version in present if self._is_still_broken(version, present[version])
        }
        while True:
            wanted = policy.wanted(source.policy, present=present, broken=broken)
            missing = [version for version in wanted if not self._has(source, version)]
            if not missing:
                return wanted
            if not self._try(source, max(missing), present[max(missing)]):
                broken.add(max(missing))

    def _has(self, source: ModelSource, version: int) -> bool:
        model = self._loaded.get(version)
        return model is not None and model.source.loads_like(source)

    def _is_still_broken(self, version: int, folder: Path) -> bool:
        failure = self._failures.get(version)
        if failure is None or failure.files != fingerprint(folder):
            return False
        waited = time.monotonic() - failure.at >= self._retries.interval_seconds
        return not (waited and failure.tries <= self._retries.count)

    def _try(self, source: ModelSource, version: int, folder: Path) -> bool:
        files = fingerprint(folder) if source.versioned else None
        replacing = version in self._loaded
        if not replacing:
            self._set(VersionStatus(version, "LOADING"))
        try:
            opener = open_version if source.versioned else verify
            model = self._load(source, version, opener(folder, source.spec))
            if source.versioned and fingerprint(folder) != files:
                raise ModelLoadFailed(
                    "Its files changed while it loaded. Copy a version under a name that is not "
                    "a number, and then rename it."
                )
        except StartupError as error:
            last = self._failures.get(version)
            tries = last.tries + 1 if last and last.files == files else 1
            self._failures[version] = _Failure(
                type(error), str(error), files, time.monotonic(), tries
            )
            if not replacing:
                self._set(VersionStatus(version, "END", error.reason, str(error)))
            return False
        self._failures.pop(version, None)
        if replacing:
            self._watch_for_release(version)
        self._loaded[version] = model
        self._set(VersionStatus(version, "AVAILABLE"))
        return True

    def _retire_all_but(self, kept: dict[int, ServedModel]) -> None:
        for version, model in self._loaded.items():
            if kept.get(version) is not model:
                self._watch_for_release(version)
            if version not in kept:
                self._statuses[version] = VersionStatus(version, "UNLOADING")
        self._loaded = kept
        self._set()

    def _watch_for_release(self, version: int) -> None:
        """A request that holds the model, or a run that holds a batcher, keeps it alive."""
        signatures = self._loaded[version].signatures.values()
        self._retiring.append((version, [weakref.ref(each.batcher) for each in signatures]))

    def _set(self, *changed: VersionStatus) -> None:
        self._statuses.update({status.version: status for status in changed})
        statuses = tuple(
            self._statuses[version] for version in sorted(self._statuses, reverse=True)
        )
        self._publish(
            Entry(self.source.name, dict(self._loaded), self.source.policy.labels, statuses)
        )


def _present(source: ModelSource) -> dict[int, Path]:
    if not source.versioned:
        return {1: source.root}
    if not source.root.is_dir():
        raise ModelNotFound(f"The folder of model {source.name!r}, {source.root}, does not exist.")
    with reading(str(source.root)):
        return version_folders(source.root)


def _numbers(versions: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(versions)[-20:])) or "none"
