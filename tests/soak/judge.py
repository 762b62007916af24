"""Whether an answer is right, and from a version that may give it."""

import threading

import numpy as np

from tests.soak import model


class Fault(Exception):
    """The server did something that it promises not to."""


def require(holds, message):
    if not holds:
        raise Fault(message)


class Judge:
    """Shared by all callers."""

    def __init__(self):
        self.good_versions = set()
        self.newest = 0
        """The highest version that has answered. A request that is sent now may get no older."""
        self._lock = threading.Lock()

    def version(self, named, *, at_least):
        """`named` is the reply's modelet-model-version."""
        require(named is not None, "The reply names no version.")
        version = int(named)
        require(version in self.good_versions, f"Version {version} answered, and is no good one.")
        require(version >= at_least, f"Version {version} answered after {at_least} had.")
        with self._lock:
            self.newest = max(self.newest, version)
        return version

    def answer(self, x, y, named, *, at_least):
        version = self.version(named, at_least=at_least)
        y, expected = np.asarray(y), model.answer(x, version)
        require(y.shape == expected.shape, f"Got the shape {y.shape} for {expected.shape}.")
        wrong = np.flatnonzero((y != expected).any(axis=1))
        if wrong.size:
            row = wrong[0]
            raise Fault(
                f"{wrong.size} of {len(x)} rows are wrong for version {version}. "
                f"Row {row} is {y[row].tolist()}, and should be {expected[row].tolist()}."
            )
