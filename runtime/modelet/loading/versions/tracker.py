"""One model's versions: loads the wanted ones aside, and then swaps them in at once."""

import logging
from collections.abc import Callable, Iterable, Sequence

from modelet.errors import ModelNotFound, StartupError, VersionNotFound
from modelet.loading.sources import ModelSource
from modelet.loading.versions.loader import Loaded, VersionLoader
from modelet.logs import WarnOnce
from modelet.serving.catalog import Entry, VersionStatus
from modelet.serving.version import ModelVersion

logger = logging.getLogger(__name__)


class Tracker:
    """Used by one thread at a time. Each change is handed to `publish` as new entries."""

    def __init__(
        self,
        source: ModelSource,
        loader: VersionLoader,
        publish: Callable[[Sequence[Entry]], None],
        admit: Callable[[Entry], Sequence[Entry]],
    ) -> None:
        """`admit` gives the entries that must change with a polled one, or refuses it."""
        self.source = source
        self._loader = loader
        self._publish = publish
        self._admit = admit
        self._loaded: dict[int, Loaded] = {}
        self._default: int | None = None
        self._statuses: dict[int, VersionStatus] = {}
        self._retiring: list[ModelVersion] = []
        self._warning, self._refusal = WarnOnce(), WarnOnce()

    def adopt(self, source: ModelSource) -> None:
        """Serve by `source` from now on. If that fails, raise: none of it has taken a request."""
        present = source.list_versions()
        needed = source.policy.required(labels_may_wait=source.labels_may_wait)
        if absent := needed - present:
            raise VersionNotFound(
                f"Model {source.name!r} has no version {_numbers(absent)}, which was asked for by "
                f"number. Its folder holds: {_numbers(present)}."
            )
        if not present:
            raise ModelNotFound(f"Model {source.name!r} has no numbered version in {source.root}.")
        unmet = needed & self._broken(source, present)
        ready = {} if unmet else self._load_wanted(source, present, polled=False)
        unmet = unmet or needed - ready.keys() or (set() if ready else set(present))
        if unmet:
            self._retire(ready, keeping=self._loaded)
            abandoned = ready.keys() - self._loaded.keys()
            self._set(*(VersionStatus(version, "END") for version in abandoned))
            failure = self._loader.failures[max(unmet)]
            where = f"Model {source.name!r}, version {max(unmet)}: " if source.versioned else ""
            raise failure.kind(where + failure.message)
        self.source = source
        self._swap_in(ready, source.policy.default(ready))

    def refresh(self) -> None:
        """Follow the folder. Whatever has happened to it, something that served goes on serving."""
        try:
            present = self.source.list_versions()
        except StartupError as error:
            self._warning.warn(f"Model {self.source.name!r} keeps its loaded versions. {error}")
            return
        self._warning.clear()
        self._forget_failures(self._loader.failures.keys() - present)
        if ready := self._load_wanted(self.source, present, polled=True):
            # Callers name these, so they stay even if their folders have gone.
            named = self.source.policy.required(labels_may_wait=False)
            kept = {v: each for v, each in self._loaded.items() if v in named} | ready
            default = self.source.policy.default(ready)
            if (kept, default) != (self._loaded, self._default):
                self._take_over(kept, default)

    def default_and_older(self) -> list[int]:
        """The versions that may be its default, the newest first."""
        assert self._default is not None
        present = [] if self.source.policy.specific else self.source.list_versions()
        return sorted((each for each in present if each <= self._default), reverse=True)

    def restart_without(self, versions: Iterable[int], cause: StartupError) -> None:
        """Before any request. Loads older versions in place of these, which count as failed."""
        self.stop()
        self.close_retired()
        self._loader.failures.clear()
        for version in versions:
            files = self.source.store.fingerprint(version)
            self._loader.note_failure(self.source, version, cause, files, tries=1)
            self._set(VersionStatus(version, "END", cause.reason, str(cause)))
        self.adopt(self.source)

    def stop(self) -> None:
        self._swap_in({}, None)

    def close_retired(self) -> bool:
        """End the versions that no request uses any more. Gives whether there were any."""
        unused = [model for model in self._retiring if not model.is_in_use]
        for model in unused:
            self._retiring.remove(model)
            model.close()
            if VersionStatus(model.version, "UNLOADING") == self._statuses.get(model.version):
                self._set(VersionStatus(model.version, "END"))
        return bool(unused)

    def _take_over(self, wanted: dict[int, Loaded], default: int) -> None:
        try:
            along = self._admit(self._entry(wanted, default))
        except StartupError as error:
            self._refuse(wanted, default, error)
        else:
            self._refusal.clear()
            self._swap_in(wanted, default, along)

    def _refuse(self, wanted: dict[int, Loaded], default: int, error: StartupError) -> None:
        self._retire(wanted, keeping=self._loaded)
        new = [version for version, each in wanted.items() if each != self._loaded.get(version)]
        blamed = [default] if default in new else new
        for version in blamed:
            refused = wanted[version]
            self._loader.note_failure(self.source, version, error, refused.files, refused.tries)
        for version in wanted.keys() - self._loaded.keys():
            why = (error.reason, str(error)) if version in blamed else ()
            self._set(VersionStatus(version, "END", *why))
        if self._loaded.keys() >= set(blamed):  # No status can say it.
            self._refusal.warn(f"Model {self.source.name!r} serves on as it was. {error}")

    def _forget_failures(self, removed: set[int]) -> None:
        """Deleting a broken version is the remedy, so status must stop showing it."""
        for version in removed:
            del self._loader.failures[version]
            if self._statuses[version].reason:
                del self._statuses[version]
                self._set()

    def _load_wanted(
        self, source: ModelSource, present: set[int], *, polled: bool
    ) -> dict[int, Loaded]:
        """Newest first. A broken version gives its place among the latest to an older one."""
        broken = self._broken(source, present)
        ready: dict[int, Loaded] = {}
        while missing := source.policy.choose(present - broken) - set(ready):
            version = max(missing)
            if loaded := self._load_version(source, version, polled=polled):
                ready[version] = loaded
            else:
                broken.add(version)
        return ready

    def _broken(self, source: ModelSource, present: set[int]) -> set[int]:
        return {
            version
            for version in present & self._loader.failures.keys()
            if not self._usable(source, version) and self._loader.should_skip(source, version)
        }

    def _usable(self, source: ModelSource, version: int) -> Loaded | None:
        loaded = self._loaded.get(version)
        return loaded if loaded and source.loads_like(loaded.model.source) else None

    def _load_version(self, source: ModelSource, version: int, *, polled: bool) -> Loaded | None:
        """A version whose files changed is loaded again, as the last look may have been early."""
        loader, old = self._loader, self._usable(source, version)
        if old and (
            old.files == source.store.fingerprint(version) or loader.should_skip(source, version)
        ):
            return old
        serving = version in self._loaded
        if not serving:
            self._set(VersionStatus(version, "LOADING"))
        if new := loader.attempt(source, version, old=old, polled=polled):
            return new
        failure = loader.failures[version]
        if not serving:
            self._set(VersionStatus(version, "END", failure.kind.reason, failure.message))
        elif old:
            logger.warning(
                "The files of %r version %d changed, but it serves on as it was. %s",
                *(source.name, version, failure.message),
            )
        return old

    def _swap_in(
        self, new: dict[int, Loaded], default: int | None, along: Sequence[Entry] = ()
    ) -> None:
        changed = [VersionStatus(version, "AVAILABLE") for version in new]
        changed += [VersionStatus(version, "UNLOADING") for version in self._loaded.keys() - new]
        old, self._loaded, self._default = self._loaded, new, default
        self._set(*changed, along=along)
        self._retire(old, keeping=new)  # Only now, so that a refused lease finds the successor.

    def _retire(self, versions: dict[int, Loaded], *, keeping: dict[int, Loaded]) -> None:
        kept = {each.model for each in keeping.values()}
        for each in versions.values():
            if each.model not in kept:
                each.model.leases.is_retired = True
                self._retiring.append(each.model)

    def _set(self, *changed: VersionStatus, along: Sequence[Entry] = ()) -> None:
        self._statuses.update({status.version: status for status in changed})
        self._publish([self._entry(self._loaded, self._default), *along])

    def _entry(self, loaded: dict[int, Loaded], default: int | None) -> Entry:
        return Entry(
            self.source.name,
            loaded={version: each.model for version, each in loaded.items()},
            default=default,
            labels=self.source.policy.labels,
            statuses=tuple(self._statuses[v] for v in sorted(self._statuses, reverse=True)),
        )


def _numbers(versions: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(versions)[-20:])) or "none"
