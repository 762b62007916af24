"""What was tried, and what went wrong."""

import threading
import time
from collections import Counter
from contextlib import contextmanager

_FAULTS_KEPT = 10


class Tally:
    """Shared by all threads."""

    def __init__(self):
        self.passed = Counter()
        self.failed = Counter()
        self.faults = []
        """The first few, in words."""
        self._started = time.monotonic()
        self._lock = threading.Lock()

    def expect(self, *names):
        with self._lock:
            self.passed.update(dict.fromkeys(names, 0))

    def count(self, name):
        with self._lock:
            self.passed[name] += 1

    @contextmanager
    def trying(self, name):
        """Any exception is a fault: a good request that fails is as bad as a wrong answer."""
        try:
            yield
        except Exception as error:
            seconds = time.monotonic() - self._started
            with self._lock:
                self.failed[name] += 1
                if len(self.faults) < _FAULTS_KEPT:
                    self.faults.append(f"At {seconds:.1f} s, {name}: {error!r:.1000}")
        else:
            self.count(name)

    def untried(self):
        """A run that never did one of these has shown nothing about it."""
        with self._lock:
            return [name for name, count in self.passed.items() if not count + self.failed[name]]
