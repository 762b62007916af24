"""Finds a model's columns among a file's."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from modelet.errors import InvalidRequest, listed, quoted, suggestion


@dataclass(frozen=True)
class Field:
    """What a reader must know of a column that a model takes."""

    name: str | None
    """None for all columns of a model that takes them by position."""
    type: str | None = None
    """As `TensorSpec.type_name`. None for a column that the model does not use."""
    optional: bool = False

    @property
    def is_number(self) -> bool:
        return self.type not in (None, "string", "bool")


def folded(name: str) -> str:
    """Without what people change as they type a header. LightGBM stores a space as `_`."""
    return unicodedata.normalize("NFC", name).strip().casefold().replace(" ", "_")


def find_names(names: Sequence[str], header: Sequence[str]) -> list[int | None]:
    """The place of each in `header`. The exact spelling wins over any other."""
    exact: dict[str, list[int]] = defaultdict(list)
    near: dict[str, list[int]] = defaultdict(list)
    known = set(names)
    for place, cell in enumerate(header):
        (exact[cell] if cell in known else near[folded(cell)]).append(place)
    places: list[int | None] = []
    for name in names:
        # Taken away, so that no column stands in for two.
        found = exact.get(name) or near.pop(folded(name), [])
        if len(found) > 1:
            raise InvalidRequest(
                f"The columns {listed(header[place] for place in found)} could each be "
                f"{quoted(name)}. Remove or rename all but one."
            )
        places.append(found[0] if found else None)
    return places


def find_fields(
    fields: Sequence[Field], header: Sequence[str], spare: Collection[str] = ()
) -> list[int | None]:
    """The place of each, or None for one that takes its default.

    A model that goes by position does without the `spare` columns, if there are too many.
    """
    if fields[0].name is None:
        return _by_position(len(fields), header, spare)
    names = [each.name or "" for each in fields]
    places = find_names(names, header)
    absent = [at for at, place in enumerate(places) if place is None]
    used = set(places) | set(find_names(list(spare), header))
    others = [cell for place, cell in enumerate(header) if place not in used and cell.strip()]
    lacking = [names[at] for at in absent if not fields[at].optional]
    # Another column may be a misspelling of one that has a default.
    if not lacking and (others or len(absent) == len(fields)):
        lacking = [names[at] for at in absent if fields[at].type]
    if lacking:
        hint = suggestion(lacking[0], others[:100]).replace("Did you mean", "Is it misspelled as")
        raise InvalidRequest(
            f"The table lacks the column {listed(lacking)}. It has: {listed(header)}.{hint}"
        )
    return places


def _by_position(count: int, header: Sequence[str], spare: Collection[str]) -> list[int | None]:
    places: list[int | None] = [place for place, cell in enumerate(header) if cell.strip()]
    if len(places) > count:
        unused = find_names(list(spare), header)
        places = [place for place in places if place not in unused]
    if len(places) != count:
        raise InvalidRequest(
            f"The model knows no names for its columns, so it takes exactly {count}, by position. "
            f"The table has {len(places)}: {listed(header[at] for at in places if at is not None)}."
        )
    numbered = {header[place]: place for place in places if place is not None}
    if numbered.keys() == set(map(str, range(count))):  # As pandas names them, in any order.
        return [numbered[str(position)] for position in range(count)]
    return places
