"""A file in a store, and the two ways in which reading one is tried again."""

import logging
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import TypeVar

from modelet.errors import FetchFailed, StoreUnreachable

logger = logging.getLogger(__name__)

T = TypeVar("T")
Chunks = Generator[bytes, None, None]
# How a store gives the same bytes again. A fetch follows one that is filled in, and fills in one
# that is empty, if it can. A revision's pin keeps it, so its keys are a stored format.
Locator = dict[str, str]

CHUNK_BYTES = 2**17
CONNECT_SECONDS = 10
STALL_SECONDS = 30

_RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0)
_FRESH_STARTS = 3


@dataclass(frozen=True)
class RemoteFile:
    """Two are equal if the store held the same bytes both times."""

    uri: str
    """Safe to show."""
    identity: str | None
    """Names these very bytes among all stores. None if the store cannot tell when they change."""
    size: int | None
    read: Callable[[int, int | None], Chunks] = field(compare=False)
    """From one offset up to another, or to the end. Raises Changed rather than give other bytes."""
    has_ranges: Callable[[], bool] = field(default=lambda: True, compare=False)
    """Whether `read` can start in the middle without passing over all that comes before."""
    digest: str | None = None


class Transient(StoreUnreachable):
    """Another try may work."""

    wait: float = 0
    """The seconds that the store asked us to wait."""


class Changed(FetchFailed):
    """What was read so far belongs to bytes that have been replaced."""

    def __init__(self, uri: str) -> None:
        super().__init__(
            f"{uri} changed while it was downloaded. Let the upload end first, or give each model "
            "a URI of its own."
        )


def retrying(
    attempt: Callable[[], T],
    *,
    position: Callable[[], int] = lambda: 0,
    pause: Callable[[float], object] = time.sleep,
) -> T:
    """Rides out passing faults. A try that moves `position` on is not counted."""
    delays = iter(_RETRY_DELAYS)
    while True:
        before = position()
        try:
            return attempt()
        except Transient as error:
            if position() > before:
                delays = iter(_RETRY_DELAYS)
            delay = next(delays, None)
            if delay is None:
                raise
            if error.wait > delay:
                logger.warning("%s Trying again in %.0f s.", error, error.wait)
            elif delay == _RETRY_DELAYS[0]:
                logger.warning("%s Trying again.", error)
            pause(max(delay, error.wait))


def starting_over(fetch: Callable[[], T]) -> T:
    """Fetches anew if the model is replaced meanwhile."""
    for _ in range(_FRESH_STARTS - 1):
        try:
            return fetch()
        except Changed:
            logger.warning("The model changed while it was downloaded. Starting over.")
    return fetch()
