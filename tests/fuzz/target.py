"""What the fuzzer needs to know about a parser."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """An input is one byte that picks a route, and then a body."""

    seeds: Sequence[tuple[object, bytes]]
    """Each is a route, in whatever form `check` takes it, and a body that is fit for it."""
    check: Callable
    """Of the `Served`, a route and a body. It raises on a fault, and gives whether the body was
    accepted."""
    reshape: Callable | None = None
    """Of a `Random`, a route and a body: another body, changed in a way that keeps it parsing.
    None leaves this one to libFuzzer."""
    words: Sequence[bytes] = ()

    @property
    def routes(self):
        return list(dict.fromkeys(route for route, _ in self.seeds))
