"""What a server has loaded, as requests look it up.

Requests read this on the event loop while the manager changes it from its own thread. So entries
never change: the manager replaces them whole.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal
from weakref import WeakKeyDictionary

from modelet.errors import InvalidRequest, NotFound, listed, quoted
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import ServedPipeline
from modelet.serving.version import ModelVersion
from modelet.spec.replay import Verdict
from modelet.workers.pool import WORKERS

State = Literal["LOADING", "AVAILABLE", "UNLOADING", "END"]

_FATAL_OUTAGE_SECONDS = 30


@dataclass(frozen=True)
class VersionStatus:
    version: int
    state: State
    reason: str | None = None
    """For a version that failed to load, the reason of its `StartupError`."""
    message: str = ""


@dataclass(frozen=True)
class Entry:
    """One model's versions, or a pipeline."""

    name: str
    loaded: Mapping[int, ServedModel] = field(default_factory=dict)
    default: int | None = None
    """The loaded version that answers callers who name none."""
    labels: Mapping[str, int] = field(default_factory=dict)
    statuses: tuple[VersionStatus, ...] = ()
    """Highest first, of each version that was ever picked."""


class Catalog:
    def __init__(self, *entries: Entry) -> None:
        self.entries: Mapping[str, Entry] = {each.name: each for each in entries}
        self.verdicts = WeakKeyDictionary[ServedModel, Verdict]()
        """Of the versions that have passed replay."""
        self.contract: str | None = None
        """In a pod: what the default versions offered as it started, packed."""
        self.draining = False
        """Set once the server is stopping. It still answers, but is no longer ready."""

    @property
    def is_ready(self) -> bool:
        return not self.draining and not WORKERS.outage()

    @property
    def is_alive(self) -> bool:
        """False once only a new container is likely to help."""
        outage = WORKERS.outage()
        return not outage or monotonic() - outage.since < _FATAL_OUTAGE_SECONDS

    @property
    def first(self) -> ServedModel:
        """The model that answers routes that name none."""
        for entry in self.entries.values():
            if entry.default is not None:
                return entry.loaded[entry.default]
        raise NotFound("No model is loaded.")

    @property
    def first_version(self) -> ModelVersion:
        """`first`, where that is a model. In a server it is, as pipelines come last."""
        first = self.first
        assert isinstance(first, ModelVersion)
        return first

    def defaults(self) -> list[ServedModel]:
        """The default version of each model that has one."""
        return list(filter(None, map(self.get, self.entries)))

    def versions(self) -> Iterator[ModelVersion]:
        """Of the models, and so no pipelines."""
        for entry in self.entries.values():
            yield from (each for each in entry.loaded.values() if isinstance(each, ModelVersion))

    def pipelines(self) -> list[ServedPipeline]:
        return [each for each in self.defaults() if isinstance(each, ServedPipeline)]

    def entry(self, name: str) -> Entry:
        entries = self.entries
        if name not in entries:
            raise NotFound(f"There is no model {quoted(name)}. Served here: {listed(entries)}.")
        return entries[name]

    def get(self, name: str) -> ServedModel | None:
        """The default version."""
        entry = self.entries.get(name)
        return entry.loaded[entry.default] if entry and entry.default is not None else None

    def find(self, name: str, version: int | None = None, label: str | None = None) -> ServedModel:
        entry = self.entry(name)
        if label is not None:
            if label not in entry.labels:
                raise InvalidRequest(
                    f"Model {name!r} has no label {quoted(label)}. "
                    f"Its labels are: {listed(entry.labels)}."
                )
            version = entry.labels[label]
        if entry.default is None:
            raise NotFound(f"Model {name!r} has no version loaded. Its status says why.")
        model = entry.loaded.get(entry.default if version is None else version)
        if model is None:
            loaded = ", ".join(map(str, sorted(entry.loaded)[-20:]))
            raise NotFound(f"Model {name!r} has not loaded version {version}, but: {loaded}.")
        return model

    def find_or_first(self, name: str | None) -> ServedModel:
        return self.find(name) if name else self.first

    def statuses(self, name: str, version: int | None = None) -> list[VersionStatus]:
        statuses = [each for each in self.entry(name).statuses if version in (None, each.version)]
        if not statuses:
            which = "any version" if version is None else f"version {version}"
            raise NotFound(f"Model {name!r} has not tried to load {which}.")
        return statuses
