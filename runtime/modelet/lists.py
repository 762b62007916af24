"""The lists of a large request, which are never held as Python objects all at once."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from modelet.budget import take
from modelet.errors import TooLarge
from modelet.offload import PIECE_VALUES, leave_loop
from modelet.tensors import Tensor

# Python frees a request's objects in one go, and more would hold up the event loop.
MAX_OBJECTS = 2**21

# A caller's JSON may be 512 levels deep. Reading it, or pickling it, takes two frames for each.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 2000))


@dataclass(slots=True, eq=False)
class Packed:
    """Rectangular nested lists of numbers, which a parser has read all at once."""

    numbers: Tensor
    """Integers if all are written as whole numbers within int64 and none is `-0`, else float64."""
    unpack: Callable[[], list[Any]]

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unpack())


class LongList:
    """A list that is made a piece at a time, whenever it is read."""

    def __init__(self, length: int, parts: Callable[[], Iterable[list[Any] | Packed]]) -> None:
        self._length = length
        self.parts = parts

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        for _, piece in pieces(self):
            yield from piece


AnyList = list[Any] | Packed | LongList
LISTS = (list, Packed, LongList)


def pieces(items: AnyList) -> Iterable[tuple[int, list[Any]]]:
    """Each with the index of its first item."""
    return ((0, items),) if type(items) is list else _pieces(items)


def _pieces(items: AnyList) -> Iterator[tuple[int, list[Any]]]:
    start = 0
    for part in items.parts() if isinstance(items, LongList) else [items]:
        if start > PIECE_VALUES:
            leave_loop()
        yield start, list(part)
        start += len(part)


def mapped(convert: Callable[[int, Any], object], items: AnyList) -> list[Any] | LongList:
    """`convert` takes an index and its item. For a long list, it is called when that is read."""
    if type(items) is list:
        return [convert(*each) for each in enumerate(items)]
    return LongList(
        len(items),
        lambda: ([convert(*each) for each in enumerate(part, at)] for at, part in pieces(items)),
    )


def as_list(items: AnyList, most_objects: float = MAX_OBJECTS) -> list[Any]:
    """All of its pieces at once."""
    if type(items) is list:
        return items
    whole: list[Any] = []
    objects = 0
    for _, piece in pieces(items):
        if (objects := objects + charge_objects(piece)) > most_objects:
            raise TooLarge(f"A list that is no tensor has over {most_objects} values. Send fewer.")
        whole += piece
    return whole


def unpacked(value: Any) -> Any:
    """With nothing but Python's own types in it. That changes `value`, and not what it says."""
    pending: list[Any] = [outer := [value]]
    while pending:
        holder = pending.pop()
        for key, each in holder.items() if type(holder) is dict else enumerate(holder):
            if type(each) in (dict, *LISTS):
                holder[key] = each if type(each) is dict else as_list(each, math.inf)
                pending.append(holder[key])
    return outer[0]


def charge_objects(piece: object, copies: int = 1) -> int:
    """For parsed JSON, or the like, that is kept. Gives the number of its objects."""
    found: list[Any] = [piece]
    size = 0
    for each in found:
        size += sys.getsizeof(each) + 24  # With its place in a list, and what is lost to rounding.
        if type(each) in (list, tuple):
            found += each
        elif type(each) is dict:
            found += chain(each, each.values())
        elif type(each) is Packed:
            size += 2 * each.numbers.nbytes  # It keeps its text too.
    take(copies * size)
    return len(found)
