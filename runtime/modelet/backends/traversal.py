"""Walks a graph of any format against its edges."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

_Tensor = TypeVar("_Tensor", bound=Hashable)


def upstream(
    starts: Iterable[_Tensor], sources: Callable[[_Tensor], Iterable[_Tensor]]
) -> Iterator[_Tensor]:
    """Each once, `starts` included."""
    pending, seen = list(starts), set()
    while pending:
        if (tensor := pending.pop()) not in seen:
            seen.add(tensor)
            yield tensor
            pending += sources(tensor)
