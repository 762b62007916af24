"""What passes between layers: a tensor, of which some sizes are known, or a table of them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Open(NamedTuple):
    """The size of an input's axis, until a layer shows what it must be."""

    input: int
    axis: int


Size = int | Open | None
Sizes = tuple[Size, ...]


class Origin(NamedTuple):
    """The values are those of some columns of an input, plus `shift`."""

    input: int
    shift: float = 0
    start: int = 0
    stop: int | None = None
    has_columns: bool = True  # Whether the second axis is still the input's.


@dataclass(frozen=True)
class Value:
    name: str
    sizes: Sizes  # Of all axes but the first, which always holds the rows.
    inputs: frozenset[int]  # Those that it depends on.
    fold: int = 1  # How many entries of the first axis make a row.
    origin: Origin | None = None
    # The layers that have written over it in BigDL's memory, and how many had when it was made.
    writers: list[str] = field(default_factory=list)
    age: int = 0
    is_strided: bool = False  # In BigDL's memory.

    @property
    def rank(self) -> int:
        return len(self.sizes) + 1

    def __str__(self) -> str:
        sizes = (str(size) if isinstance(size, int) else "?" for size in self.sizes)
        return f"[{', '.join(['rows' if self.fold == 1 else f'{self.fold} x rows', *sizes])}]"


Activity = Value | list["Activity"]


def leaves(activity: Activity) -> Iterator[Value]:
    pending = [activity]
    while pending:
        if isinstance(each := pending.pop(), Value):
            yield each
        else:
            pending += reversed(each)


class Misfit(Exception):
    """A layer cannot take what it is given. Inputs with other numbers of axes might do."""

    def __init__(self, given: Activity, why: str) -> None:
        super().__init__(why)
        self.inputs = {number for value in leaves(given) for number in value.inputs}
        self.given = str(given) if isinstance(given, Value) else f"{len(given)} tensors"


class Learned(Exception):
    """A layer has shown what an open size is. `unfolded` is the shape that it gives that axis."""

    def __init__(self, which: Open, size: int, unfolded: Sizes = ()) -> None:
        self.which, self.size, self.unfolded = which, size, unfolded
