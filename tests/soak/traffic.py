"""The mix of requests, and its pace."""

import random
import threading
import time
from functools import partial

from tests.soak import abandoned, echo, inference, lookups, malformed, oversized
from tests.soak.model import unique_rows

CALLERS = 8
# These are apart from the others, who would all be waiting whenever the adapter hangs.
ADAPTER_CALLERS = 2
_ADAPTER_PAUSE = 0.1

# Without it no answer could have held a neighbour's rows.
_MERGED = "scrape showing merges"

_SMALL = range(1, 9)
# From 128 KiB, where the server reads a body in another way. These are split into batches too.
_LARGE = range(2048, 4096)


class Traffic:
    """Deals from a shuffled deck, so that a short run too has every kind of request."""

    def __init__(self, judge, tally):
        self._judge = judge
        self._tally = tally
        self._cards = list(self._deck())
        self._left = []
        self._lock = threading.Lock()
        tally.expect(*(name for name, _ in self._cards), _MERGED)
        tally.expect(*(f"adapter: {way.__name__}" for way in echo.EVERY_WAY))

    def call(self, caller, stop, *, rate):
        """One caller's part of `rate`, until `stop`.

        All callers send on the same beat, so their requests meet in the queue even at a low rate.
        A beat that is missed is not made up for.
        """
        beat = CALLERS / rate
        while not stop.wait(beat - time.monotonic() % beat):
            name, send = self._draw()
            with self._tally.trying(name):
                send(caller)

    def call_adapter(self, caller, stop):
        while not stop.wait(_ADAPTER_PAUSE * random.uniform(0, 2)):
            way = random.choice(echo.EVERY_WAY)
            with self._tally.trying(f"adapter: {way.__name__}"):
                echo.ask(caller, way)

    def _draw(self):
        with self._lock:
            self._left = self._left or random.sample(self._cards, len(self._cards))
            return self._left.pop()

    def _deck(self):
        for way in inference.EVERY_WAY:
            for size, rows, plain, compressed in (
                ("small", _SMALL, 60, 6),
                ("large", _LARGE, 1, 1),
            ):
                name = f"{way.__name__}: {size}"
                yield from [(name, partial(self._infer, way, rows, False))] * plain
                yield from [(f"{name}, gzip", partial(self._infer, way, rows, True))] * compressed
        for group, ways, small in (
            ("malformed", malformed.EVERY_WAY, 5),
            ("abandoned", abandoned.EVERY_WAY, 10),
        ):
            for way in ways:
                name = f"{group}: {way.__name__}"
                yield from [(name, partial(_with_rows, way, _SMALL))] * small
                yield f"{name}, large", partial(_with_rows, way, _LARGE)
        for way in oversized.EVERY_WAY:
            yield f"oversized: {way.__name__}", way
        for way in lookups.METADATA:
            yield from [(f"metadata: {way.__name__}", partial(self._describe, way))] * 10
        yield from [("scrape", self._scrape)] * 3

    def _infer(self, way, rows, compress, caller):
        x, newest = unique_rows(random.choice(rows)), self._judge.newest
        self._judge.answer(x, *way(caller, x, compress), at_least=newest)

    def _describe(self, way, caller):
        newest = self._judge.newest
        self._judge.version(way(caller), at_least=newest)

    def _scrape(self, caller):
        if lookups.scrape(caller):
            self._tally.count(_MERGED)


def _with_rows(way, rows, caller):
    way(caller, unique_rows(random.choice(rows)))
