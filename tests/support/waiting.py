"""Waiting for a condition, so that no test sleeps for a guessed time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def eventually(check: Callable[[], T], timeout: float = 30, interval: float = 0.1) -> T:
    """Call `check` until it returns something truthy, and return that.

    An exception counts as "not yet". At the deadline the last outcome is in the failure.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        error = None
        try:
            if value := check():
                return value
            outcome = f"returned {value!r}"
        except Exception as raised:
            error, outcome = raised, f"raised {type(raised).__name__}: {raised}"
        if time.monotonic() >= deadline:
            raise AssertionError(f"Still not true after {timeout} s; last {outcome}") from error
        time.sleep(interval)
