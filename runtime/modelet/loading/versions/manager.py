"""All the models of a server. Loading blocks, so none of this runs on the event loop."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import combinations_with_replacement, islice

from modelet.adapters.python import without_caller
from modelet.cgroups import usable_cpus
from modelet.errors import (
    InferenceFailed,
    InvalidSpec,
    ModelLoadFailed,
    StartupError,
    listed,
    repeated,
)
from modelet.heap import trim_heap
from modelet.loading.pipelines.binding import bind_pipeline
from modelet.loading.pipelines.sources import PipelineSource, pipeline_sources
from modelet.loading.placement import Allocation
from modelet.loading.sources import ModelSource
from modelet.loading.stages import load_version
from modelet.loading.versions.loader import Retries, VersionLoader
from modelet.loading.versions.tracker import Tracker
from modelet.serving.catalog import Catalog, Entry, VersionStatus
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import ServedPipeline
from modelet.serving.version import ModelVersion
from modelet.spec.pipeline import Pipeline
from modelet.spec.pod_api import GpuSettings
from modelet.storage import ModelFiles
from modelet.workers.pool import WORKERS

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
# Each loads a model or more, and a mistake in a pipeline is only told after all of them.
_MAX_FALLBACKS = 9

BeforeServing = Callable[[ServedModel], None]


class _Stopping(Exception):
    """The server is about to exit, so no further version is worth loading."""


@dataclass
class _PeriodicTask:
    action: Callable[[], None]
    every: float
    done_at: float = field(default_factory=time.monotonic)

    def run_if_due(self) -> None:
        if time.monotonic() - self.done_at >= self.every:
            self.done_at = time.monotonic()
            self.action()


class ModelManager:
    def __init__(
        self,
        *,
        gpu: GpuSettings | None,
        retries: Retries | None = None,
        threads: int | None = None,
        warm_up: bool = True,
        before_serving: Iterable[BeforeServing] = (),
        pipelines: Sequence[Pipeline] = (),
    ) -> None:
        """`threads` is for each model. By default the models share out the CPU quota."""
        self.catalog = Catalog()
        self.before_serving = list(before_serving)
        """Each runs on a version or a pipeline before it serves, and may raise a StartupError."""
        self._declared_pipelines = pipelines
        self._pipelines: list[PipelineSource] = []
        self._retries = retries or Retries()
        self._threads = threads
        self._warm_up = warm_up
        self._allocation = Allocation(1, gpu)
        self._periodic_tasks: list[_PeriodicTask] = []
        self._trackers: dict[str, Tracker] = {}
        self._unadopted: dict[str, ModelSource] = {}
        self._polled_at: dict[str, float] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    @property
    def names(self) -> list[str]:
        """Of its models and pipelines, even while they load."""
        return [*self._trackers, *self._unadopted, *(each.name for each in self._pipelines)]

    def apply(self, sources: Sequence[ModelSource]) -> None:
        """Serve these models and no others.

        If any cannot serve, the first one's StartupError is raised once all have been tried. Those
        are left as they were, and no model is taken away.
        """
        declared = [each.name for each in self._declared_pipelines]
        if twice := repeated([*(each.name for each in sources), *declared]):
            raise InvalidSpec(f"There are two models named {listed(twice)}. Rename one.")
        pipelines = pipeline_sources(self._declared_pipelines, sources)
        sources = [source for source in sources if not source.is_ensemble]
        names = [source.name for source in sources]
        with self._lock:
            # A pipeline must not outlast the versions that it is bound to.
            entries = self.catalog.entries
            self.catalog.entries = {n: e for n, e in entries.items() if n in self._trackers}
            self._pipelines = pipelines
            # Each model has threads of its own, and all may be busy at once.
            fair = max(1, usable_cpus() // max(1, len(sources)))
            self._allocation = Allocation(
                self._threads or fair, self._allocation.gpu, is_shared=len(sources) > 1
            )
            self._unadopted = {source.name: source for source in sources}
            errors = [error for source in sources if (error := self._adopt(source))]
            if errors:
                raise _first_of(errors)
            for name in self._polled_at.keys() - set(names):
                self._trackers[name].stop()
                del self._polled_at[name]
            entries = self.catalog.entries
            self.catalog.entries = {name: entries[name] for name in names} | dict(entries)
            self._start_pipelines()
            self._close_retired()

    def _start_pipelines(self) -> None:
        """Running servers may have refused a polled version, so a new one does without it too."""
        try:
            return self._publish(self._bind_pipelines())
        except StartupError as error:
            cause = error.with_traceback(None)
        used = {step.model for each in self._pipelines for step in each.steps}
        polled = {
            tracker: tracker.default_and_older()
            for name, tracker in self._trackers.items()
            if name in used and tracker.source.policy.poll_seconds
        }
        before = Counter[Tracker]()
        for skipped in islice(_ways_back(polled), _MAX_FALLBACKS):
            try:
                for tracker, versions in polled.items():
                    if skipped[tracker] != before[tracker]:
                        before[tracker] = skipped[tracker]
                        tracker.restart_without(versions[: skipped[tracker]], cause)
                return self._publish(self._bind_pipelines())
            except StartupError:
                continue
        raise cause

    def _bind_pipelines(self, candidate: Entry | None = None) -> list[Entry]:
        """Those whose steps have changed, or would with `candidate`. Raises a StartupError."""
        entries, changed = dict(self.catalog.entries), []
        if candidate:
            entries[candidate.name] = candidate
        for source in self._pipelines:
            steps, old = source.find_steps(entries), self.catalog.get(source.name)
            if isinstance(old, ServedPipeline) and steps == [each.model for each in old.steps]:
                continue
            pipeline, version = bind_pipeline(source, steps), source.version
            self._prepare(pipeline)
            statuses = (VersionStatus(version, "AVAILABLE"),)
            entries[source.name] = Entry(source.name, {version: pipeline}, version, {}, statuses)
            changed.append(entries[source.name])
        return changed

    def _load_called(self, name: str) -> ServedModel:
        """For a self-test that calls it, while the thread that has the lock waits."""
        try:
            entry = self._called_entry(name)
        except StartupError as error:
            raise InferenceFailed(f"It cannot be loaded. {error}") from None
        assert entry.default is not None
        return entry.loaded[entry.default]

    def _called_entry(self, name: str) -> Entry:
        """Loads it out of turn, so that the order of the models does not matter."""
        if name in self._unadopted and (error := self._adopt(self._unadopted[name])):
            raise error
        for source in self._pipelines:
            if source.name == name and name not in self.catalog.entries:
                entries = {step.model: self._called_entry(step.model) for step in source.steps}
                pipeline = bind_pipeline(source, source.find_steps(entries))
                return Entry(name, {source.version: pipeline}, source.version)
        if name in self._trackers and not self.catalog.get(name):
            raise ModelLoadFailed("It has failed, or its own checks are waiting for this model.")
        return self.catalog.entry(name)

    def _adopt(self, source: ModelSource) -> StartupError | None:
        self._unadopted.pop(source.name, None)
        if source.name not in self._trackers:
            loader = VersionLoader(self._load, self._retries, self._check_cancelled)
            self._trackers[source.name] = Tracker(
                source, loader, self._publish, self._bind_pipelines
            )
        try:
            self._trackers[source.name].adopt(source)
        except StartupError as error:
            return error.with_traceback(None)  # Whose frames hold what was loaded aside.
        self._polled_at[source.name] = time.monotonic()
        return None

    def poll(self) -> None:
        """Refresh the models that are due, and give back the memory of unloaded versions."""
        with self._lock:
            for name, polled_at in self._polled_at.items():
                tracker = self._trackers[name]
                interval = tracker.source.policy.poll_seconds
                if interval and time.monotonic() - polled_at >= interval:
                    tracker.refresh()
                    self._polled_at[name] = time.monotonic()
            self._close_retired()

    def _close_retired(self) -> None:
        if sum(tracker.close_retired() for tracker in self._trackers.values()):
            trim_heap()

    def repeat(self, action: Callable[[], None], *, every: float) -> None:
        """Call `action` on the polling thread, with this many seconds in between."""
        self._periodic_tasks.append(_PeriodicTask(action, every))

    @contextmanager
    def polling(self) -> Iterator[None]:
        stop = self._stopping

        def follow() -> None:
            while not stop.wait(_TICK_SECONDS):
                try:
                    for task in self._periodic_tasks:
                        task.run_if_due()
                    self.poll()
                except _Stopping:
                    return
                except Exception:
                    logger.exception("Looking for new versions failed")

        thread = threading.Thread(target=follow, name="versions")
        try:
            with WORKERS.serving():  # Whose end also ends any load.
                thread.start()
                try:
                    yield
                finally:
                    stop.set()
                    for model in self.catalog.versions():
                        model.close()
        finally:
            thread.join()

    def _load(self, source: ModelSource, version: int, files: ModelFiles) -> ModelVersion:
        self._check_cancelled()
        model = load_version(source, version, files, self._allocation, warm_up=self._warm_up)
        model.peers.find, model.peers.load = self.catalog.find, self._load_called
        try:
            self._prepare(model)
        except BaseException:
            model.close()
            raise
        for remote in model.remotes:
            remote.is_serving = True
        return model

    def _prepare(self, model: ServedModel) -> None:
        for step in self.before_serving:
            self._check_cancelled()
            with without_caller():
                step(model)

    def _check_cancelled(self) -> None:
        if self._stopping.is_set():
            raise _Stopping

    def _publish(self, changed: Sequence[Entry]) -> None:
        before = self.catalog.entries
        self.catalog.entries = {**before, **{entry.name: entry for entry in changed}}
        for entry in changed:
            _log_changes(before.get(entry.name, Entry(entry.name)), entry)


def _ways_back(versions: Mapping[Tracker, Sequence[int]]) -> Iterator[Counter[Tracker]]:
    """How many of its newest versions each model may do without, the fewest first."""
    with_older = [tracker for tracker, own in versions.items() if len(own) > 1]
    for total in range(1, _MAX_FALLBACKS + 1):
        for skipped in map(Counter, combinations_with_replacement(with_older, total)):
            if all(count < len(versions[tracker]) for tracker, count in skipped.items()):
                yield skipped


def _first_of(errors: Sequence[StartupError]) -> StartupError:
    first, *others = errors
    if not others:
        return first
    shown = "\n".join(map(str, errors[:5]))
    return type(first)(f"{len(errors)} models cannot serve.\n{shown}")


def _log_changes(before: Entry, after: Entry) -> None:
    for version, model in after.loaded.items():
        if before.loaded.get(version) is model:
            continue
        if isinstance(model, ServedPipeline):
            steps = ", ".join(f"{e.model.name!r} version {e.model.version}" for e in model.steps)
            logger.info("Pipeline %r (%s) runs %s.", model.name, model.digest, steps)
        elif isinstance(model, ModelVersion):
            _log_loaded(model)
    for status in after.statuses:
        title = f"{after.name!r} version {status.version}"
        # A failure with nothing loaded may yet end the start, with a message of its own.
        if status.reason and after.loaded and not (before.loaded and status in before.statuses):
            logger.warning("Cannot load %s, so another serves: %s", title, status.message)
        elif status.state == "END" and not status.reason and status not in before.statuses:
            logger.info("Unloaded %s.", title)


def _log_loaded(model: ModelVersion) -> None:
    hardware = model.hardware
    logger.info(
        "Loaded %r version %d (%s) on %s; workers: %d, threads each: %d.",
        *(model.name, model.version, model.files.digest, hardware.device),
        *(hardware.workers, hardware.threads_per_worker),
    )
    for name, signature in model.signatures.items():
        if reason := model.why_not_merged(signature):
            logger.info("Requests to signature %r are not merged. %s.", name, reason.rstrip("."))
        if warning := signature.batcher.overruled:
            logger.warning(
                "Requests to signature %r are merged or split only because "
                "spec.model.inference.merging is Always. %s.",
                *(name, warning.rstrip(".")),
            )
