"""All the models of a server. Loading blocks, so none of this runs on the event loop."""

import ctypes
import gc
import logging
import platform
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from modelet.errors import InvalidSpec, listed
from modelet.serving.catalog import Catalog, Entry, VersionStatus
from modelet.serving.cpus import usable_cpus
from modelet.serving.loading import Share, load_version
from modelet.serving.model import ServedModel
from modelet.serving.sources import ModelSource
from modelet.serving.versions.tracker import Retries, Tracker
from modelet.spec.handoff import GpuSettings
from modelet.storage import ModelFiles

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_COLLECT_SECONDS = 2

Preparation = Callable[[ServedModel], None]


@dataclass
class _Chore:
    action: Callable[[], None]
    every: float
    done_at: float = field(default_factory=time.monotonic)

    def run_if_due(self) -> None:
        if time.monotonic() - self.done_at >= self.every:
            self.done_at = time.monotonic()
            self.action()


class ModelManager:
    def __init__(
        self, *, gpu: GpuSettings | None, retries: Retries | None = None, threads: int | None = None
    ) -> None:
        """`threads` is for each model. By default the models share out the CPU quota."""
        self.catalog = Catalog()
        self.preparations: list[Preparation] = []
        """Each runs on a loaded version before it takes requests, and may raise a StartupError."""
        self._gpu = gpu
        self._retries = retries or Retries()
        self._threads = threads
        self._share = Share(1, gpu)
        self._chores: list[_Chore] = []
        self._collected_at = 0.0
        self._trackers: dict[str, Tracker] = {}
        self._polled_at: dict[str, float] = {}
        self._lock = threading.Lock()

    def apply(self, sources: Sequence[ModelSource]) -> None:
        """Serve these models and no others.

        Raises a StartupError at the first that cannot serve. That one is left as it was, and no
        model is taken away.
        """
        counts = Counter(source.name for source in sources)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise InvalidSpec(f"There are two models named {listed(repeated)}. Rename one.")
        with self._lock:
            # Each model has threads of its own, and all may be busy at once.
            fair = max(1, usable_cpus() // max(1, len(sources)))
            self._share = Share(self._threads or fair, self._gpu)
            for source in sources:
                if source.name not in self._trackers:
                    self._trackers[source.name] = Tracker(
                        source, load=self._load, publish=self._publish, retries=self._retries
                    )
                self._trackers[source.name].adopt(source)
                self._polled_at[source.name] = time.monotonic()
            for name in self._polled_at.keys() - counts.keys():
                self._trackers[name].stop()
                del self._polled_at[name]

    def poll(self) -> None:
        """Refresh the models that are due, and give back the memory of unloaded versions."""
        with self._lock:
            for name, polled_at in self._polled_at.items():
                tracker = self._trackers[name]
                interval = tracker.source.policy.poll_seconds
                if interval and time.monotonic() - polled_at >= interval:
                    tracker.refresh()
                    self._polled_at[name] = time.monotonic()
            retiring = [each for each in self._trackers.values() if each.is_retiring]
            # A collection stops every thread, and a long request may hold its version for many.
            if retiring and time.monotonic() - self._collected_at >= _COLLECT_SECONDS:
                gc.collect()
                _trim_heap()
                self._collected_at = time.monotonic()
                for tracker in retiring:
                    tracker.reap()

    def repeat(self, action: Callable[[], None], *, every: float) -> None:
        """Call `action` on the polling thread, with this many seconds in between."""
        self._chores.append(_Chore(action, every))

    @contextmanager
    def polling(self) -> Iterator[None]:
        stop = threading.Event()

        def follow() -> None:
            while not stop.wait(_TICK_SECONDS):
                try:
                    for chore in self._chores:
                        chore.run_if_due()
                    self.poll()
                except Exception:
                    logger.exception("Looking for new versions failed")

        thread = threading.Thread(target=follow, name="versions")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            for model in self.catalog.versions():
                model.close()
            thread.join()

    def _load(self, source: ModelSource, version: int, files: ModelFiles) -> ServedModel:
        model = load_version(source, version, files, self._share)
        for prepare in self.preparations:
            prepare(model)
        return model

    def _publish(self, entry: Entry) -> None:
        before = self.catalog.entries.get(entry.name, Entry(entry.name))
        self.catalog.entries = {**self.catalog.entries, entry.name: entry}
        for status in entry.statuses:
            if status not in before.statuses:
                _log_change(entry, status)


def _log_change(entry: Entry, status: VersionStatus) -> None:
    title = f"{entry.name!r} version {status.version}"
    if status.state == "AVAILABLE":
        model = entry.loaded[status.version]
        hardware = model.hardware
        logger.info(
            "Loaded %s (%s) on %s; workers: %d, threads each: %d.",
            *(title, model.files.digest, hardware.device),
            *(hardware.workers, hardware.threads_per_worker),
        )
        for name, signature in model.signatures.items():
            if reason := signature.batcher.why_not_merged:
                logger.info(
                    "Requests to signature %r are not merged. %s.", name, reason.rstrip(".")
                )
        for failed in entry.statuses:
            if failed.reason and failed.version > status.version and len(entry.loaded) == 1:
                logger.warning("It stands in for version %d: %s", failed.version, failed.message)
    elif status.state == "END" and not status.reason:
        logger.info("Unloaded %s.", title)
    elif status.reason and entry.loaded:
        logger.warning("Cannot load %s, so the others go on serving: %s", title, status.message)


def _trim_heap() -> None:
    """glibc keeps freed memory for the process unless it is asked to give it back."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
