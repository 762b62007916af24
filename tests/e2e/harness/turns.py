"""Keeps a test that must be alone apart from the rest, across pytest's processes."""

import fcntl
from contextlib import contextmanager
from pathlib import Path

from tests.support.waiting import eventually


class Turns:
    """One process's hold on the cluster.

    A turn lasts until the process asks for another kind, or ends. If it were given up after each
    test, one that uninstalls could slip in between two others, and cost a whole install.
    """

    def __init__(self, folder: Path):
        self._folder = folder
        self._cluster = (folder / "cluster.lock").open("w")

    def open(self):
        """The first install has ended, well or badly."""
        (self._folder / "open").touch()

    def wait_until_open(self):
        eventually((self._folder / "open").exists, timeout=1800)

    def take(self, *, alone: bool):
        # flock lets go of the old lock before it waits, so two processes cannot block each other.
        fcntl.flock(self._cluster, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)

    @contextmanager
    def one_at_a_time(self):
        with (self._folder / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def is_first_to(self, step: str) -> bool:
        """True once in a run. Ask within `one_at_a_time`."""
        is_first = not (self._folder / step).exists()
        (self._folder / step).touch()
        return is_first

    def close(self):
        self._cluster.close()
