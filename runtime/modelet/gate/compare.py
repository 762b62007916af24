"""Whether two answers agree: for checks, for replay, and for a canary's shadow traffic."""

import json
import math
from collections.abc import Iterator
from contextvars import Context
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from modelet.gate.answers import Describe, Top, read_answer
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.spec.checks import Tolerance
from modelet.values import NON_FINITE_WORDS

_SHOWN = 120
# A list of more floats than this is compared as an array.
_SHORT_LIST = 16


@dataclass(frozen=True)
class Comparison:
    difference: str | None = None
    """The first one that counts, as the end of a sentence. It quotes the answers."""
    changed_labels: tuple[tuple[str, str], ...] = ()
    """The old and the new label of each row whose top label changed."""
    largest: float = 0
    """Between two numbers at the same place, even where it does not count."""
    is_comparable: bool = True

    @property
    def agrees(self) -> bool:
        return self.difference is None


class _Difference(NamedTuple):
    path: str
    expected: Any
    actual: Any
    counts: bool = True
    size: float = 0

    def __str__(self) -> str:
        if isinstance(self.expected, dict) and isinstance(self.actual, dict):
            absent = next(key for key in self.expected if key not in self.actual)
            has = _shown(list(self.actual))
            return f"expected {self.path}.{absent}, but the answer has only {has}."
        return f"expected {_shown(self.expected)} at {self.path}, but got {_shown(self.actual)}."


def compare(
    match: Match, call: Call, old: bytes, new: bytes, describe: Describe, tolerance: Tolerance
) -> Comparison:
    """The bodies of two replies to `call`, both of which succeeded. It blocks, and never raises.

    `call` must still have its body.
    """
    try:
        # In a context of its own, so that no request's memory account is charged.
        expected, actual = (
            Context().run(read_answer, match, call, e, describe) for e in (old, new)
        )
        return _summary(_differences(expected, actual, tolerance, "answer"))
    except Exception as error:  # A reply may hold anything, and each parser fails in its own ways.
        cause = f"{type(error).__name__}: {str(error)[:_SHOWN]}"
        return Comparison(f"a reply cannot be read ({cause}).", is_comparable=False)


def first_difference(expected: Any, actual: Any, tolerance: Tolerance, path: str) -> str | None:
    """As the end of a sentence. An object may have more keys than are expected."""
    counted = (each for each in _differences(expected, actual, tolerance, path) if each.counts)
    return next(map(str, counted), None)


def _summary(differences: Iterator[_Difference]) -> Comparison:
    first, largest = None, 0.0
    changed: dict[object, tuple[str, str]] = {}
    for each in differences:
        largest = max(largest, each.size)
        if each.counts:
            first = first or str(each)
        if isinstance(each.expected, Top) and isinstance(each.actual, Top):
            row = each.path if each.expected.row is None else each.expected.row
            changed.setdefault(row, (each.expected.label, each.actual.label))
    return Comparison(first, tuple(changed.values()), largest)


def _differences(
    expected: Any, actual: Any, tolerance: Tolerance, path: str
) -> Iterator[_Difference]:
    if isinstance(expected, Top) and isinstance(actual, Top):
        if expected.label != actual.label:
            yield _Difference(path, expected, actual)
        shared = expected.scores.keys() & actual.scores.keys()
        size = max((abs(expected.scores[e] - actual.scores[e]) for e in shared), default=0)
        yield _Difference(path, None, None, counts=False, size=size)
    elif isinstance(expected, dict) and isinstance(actual, dict):
        if not expected.keys() <= actual.keys():
            yield _Difference(path, expected, actual)
        for key in (key for key in expected if key in actual):
            yield from _differences(expected[key], actual[key], tolerance, f"{path}.{key}")
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        for at in _worth_a_look(expected, actual, tolerance):
            yield from _differences(expected[at], actual[at], tolerance, f"{path}[{at}]")
    elif type(expected) is not type(actual) or expected != actual:
        ours, theirs = _as_number(expected), _as_number(actual)
        if type(ours) not in (int, float) or type(theirs) not in (int, float):
            yield _Difference(path, expected, actual)
        elif ours != theirs and not (math.isnan(ours) and math.isnan(theirs)):
            size = abs(ours - theirs)
            # An index or a count is right or it is wrong.
            is_near = type(theirs) is float and size <= _margin(ours, tolerance) < math.inf
            yield _Difference(path, expected, actual, not is_near, size if size >= 0 else math.inf)


def _worth_a_look(expected: list[Any], actual: list[Any], tolerance: Tolerance) -> Any:
    """Of many finite floats, the first that is too far off and the one that is furthest."""
    if len(expected) > _SHORT_LIST and {*map(type, expected), *map(type, actual)} == {float}:
        ours = np.array(expected)
        with np.errstate(all="ignore"):
            sizes = np.abs(ours - np.array(actual))
        if np.isfinite(sizes).all():
            return sorted({int((sizes > _margin(ours, tolerance)).argmax()), int(sizes.argmax())})
    return range(len(expected))


def _margin(expected: Any, tolerance: Tolerance) -> Any:
    return tolerance.absolute + tolerance.relative * abs(expected)


def _as_number(value: Any) -> Any:
    return NON_FINITE_WORDS.get(value, value) if type(value) is str else value


def _shown(value: Any) -> str:
    if type(value) is bytes:
        return f"{len(value)} bytes"
    text = json.dumps(value, ensure_ascii=False, default=lambda top: top.label)
    if len(text) <= _SHOWN:
        return text
    return f"{text[:_SHOWN]}..." + (f" ({len(value)} entries)" if type(value) is list else "")
