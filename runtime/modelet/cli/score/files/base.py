"""What the readers and the writers of all formats have in common."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from modelet.cli.score.service import Layout
from modelet.errors import InvalidRequest, listed, quoted, suggestion
from modelet.protocols.csv.fields import Field, find_fields, find_names

logger = logging.getLogger(__name__)

BATCH_BYTES = 2**17

Columns = Mapping[str, Any]
"""Each is a list of values as JSON has them, or for an output that holds "arrow" an Arrow array."""
Holds = Literal["text", "json", "arrow"]


class Wanted(NamedTuple):
    layout: Layout
    keep: Sequence[str]
    has_header: bool | None
    output_holds: Holds


class Batch(NamedTuple):
    rows: list[Any]
    """What the model is sent."""
    lines: Sequence[int]
    kept: Columns
    position: int
    """How many bytes of the file have been read."""


class Reader(Protocol):
    """It raises InvalidRequest for what is wrong with the file."""

    unit: str
    """What `Batch.lines` counts."""

    def batches(self) -> Iterator[Batch]: ...

    def as_csv(self, rows: list[Any]) -> bytes | None:
        """None if the rows have types of their own, and so go as JSON."""


class Writer(Protocol):
    def write(self, columns: Columns) -> None: ...

    def finish(self) -> None:
        """Writes what it has held back."""

    def close(self) -> None:
        """Also after a failure."""


def kept_places(keep: Sequence[str], header: Sequence[str]) -> dict[str, int]:
    places = {}
    for name, place in zip(keep, find_names(keep, header), strict=True):
        if place is None:
            raise InvalidRequest(
                f"There is no column {quoted(name)} to keep, but {listed(header)}."
                + suggestion(name, header)
            )
        places[name] = place
    return places


def sent_places(wanted: Wanted, header: Sequence[str]) -> dict[str, int]:
    """For a file whose values have types: the name under which each column goes to the model."""
    layout = wanted.layout
    if layout.takes == "objects":
        return {name: place for place, name in enumerate(header)}
    fields = layout.fields
    if not fields or (layout.inputs and set(layout.inputs) <= set(header)):
        fields = [Field(name, "tensor", optional=name not in header) for name in layout.inputs]
    pairs = enumerate(zip(fields, find_fields(fields, header, wanted.keep), strict=True))
    return {
        str(at) if field.name is None else field.name: place
        for at, (field, place) in pairs
        if place is not None
    }


def is_by_position(wanted: Wanted, sent: Collection[str]) -> bool:
    fields = wanted.layout.fields
    return bool(fields) and fields[0].name is None and "0" in sent


def mention_positions(names: Sequence[str]) -> None:
    """Only the user can tell whether that is the order in which it was trained."""
    logger.warning(
        "The model knows no names for its columns, so it gets them in this order: %s.",
        listed(names),
    )
