"""A foreign document whose fields are ticked off, so that none can be dropped without a word."""

import re
from collections.abc import Iterator
from typing import Any

_UNKNOWN = "Modelet has no such setting."


class Field:
    """One place in the document, which is false if nothing is there."""

    def __init__(self, value: Any, path: str = "") -> None:
        self.value = value
        self.path = path
        self._children: dict[Any, Field] = {}
        self._omission: str | None = _UNKNOWN
        self._decided = False

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Field":
        value = self.value.get(key) if isinstance(self.value, dict) else None
        step = f"[{key}]" if "." in str(key) else f".{key}"
        return self._child(key, value, step)

    def entries(self) -> dict[str, "Field"]:
        """Those of a mapping."""
        if self.value == {}:
            self.accept()
        return {str(key): self[key] for key in self.value} if isinstance(self.value, dict) else {}

    def elements(self) -> list["Field"]:
        """Those of a list."""
        if self.value == []:
            self.accept()
        values = self.value if isinstance(self.value, list) else []
        return [self._child(index, value, f"[{index}]") for index, value in enumerate(values)]

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    def take_number(self, least: float, most: float, *, whole: bool = True) -> float | None:
        """Accepts it if it is one in that range, or text for one, as an annotation is."""
        if not re.fullmatch(r"\d+" if whole else r"\d*\.?\d+", str(self.value), re.ASCII) or not (
            least <= (number := float(self.value)) <= most
        ):
            self.omit(f"It is not a {'whole ' * whole}number from {least} to {most}.")
            return None
        self.accept()
        return number

    def take_count(self, least: int, most: int, *, default: int) -> int:
        number = self.take_number(least, most)
        return default if number is None else int(number)

    def accept(self) -> None:
        """It is honoured, with all that it holds."""
        self._omission, self._decided = None, True

    def omit(self, reason: str) -> None:
        """The first decision stands, so a general reason may follow a particular one."""
        if not self._decided:
            self._omission, self._decided = reason, True

    def omit_rest(self, reason: str) -> None:
        """Like `omit`, but what was said of its parts stands."""
        for part in self._open_parts():
            part.omit_rest(reason)
        if not self._open_parts():
            self.omit(reason)

    def omissions(self) -> Iterator[tuple[str, str]]:
        """The path of each field that was not accepted, and why. Never its value."""
        if parts := self._open_parts():
            for part in parts:
                yield from part.omissions()
        elif self and self._omission:
            yield self.path, self._omission

    def _open_parts(self) -> list["Field"]:
        """Its parts, if it was looked into and has no decision as a whole."""
        parts = self.elements() or list(self.entries().values()) if self._children else []
        return [] if self._decided else parts

    def _child(self, key: Any, value: Any, step: str) -> "Field":
        return self._children.setdefault(key, Field(value, (self.path + step).lstrip(".")))


def foremost(*fields: Field) -> Field:
    """The first that is there. It overrules the others, which are listed if they differ."""
    winner, *others = [each for each in fields if each] or [Field(None)]
    for other in others:
        if str(other.value) == str(winner.value):
            other.accept()
        other.omit(f"{winner.path} overrules it.")
    return winner
