"""Compares an answer with what a check expects. Pure."""

import json
import math
from typing import Any

from modelet.spec.checks import Tolerance
from modelet.values import NON_FINITE_WORDS

_SHOWN = 120


def first_difference(expected: Any, actual: Any, tolerance: Tolerance, path: str) -> str | None:
    """As the end of a sentence. An object may have more keys than are expected."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        if absent := [key for key in expected if key not in actual]:
            return f"expected {path}.{absent[0]}, but the answer has only {_shown(list(actual))}."
        parts = [(expected[key], actual[key], f"{path}.{key}") for key in expected]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        parts = [(each, actual[index], f"{path}[{index}]") for index, each in enumerate(expected)]
    elif _matches(expected, actual, tolerance):
        return None
    else:
        return f"expected {_shown(expected)} at {path}, but got {_shown(actual)}."
    differences = (first_difference(ours, theirs, tolerance, at) for ours, theirs, at in parts)
    return next(filter(None, differences), None)


def top_labels(reply: Any) -> list[str] | None:
    """From `:classify` or an adapter. None if it is neither, or has a score that is not finite."""
    try:
        rows = [
            [(each["label"], each["score"]) for each in row["classes"]]
            if isinstance(row, dict)
            else [(label, score) for label, score in row]
            for row in reply.get("results", [reply])
        ]
        if all(math.isfinite(score) for row in rows for _, score in row):
            return [max(row, key=lambda pair: pair[1])[0] for row in rows]
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return None


def _matches(expected: Any, actual: Any, tolerance: Tolerance) -> bool:
    if type(expected) is type(actual) and expected == actual:
        return True
    ours, theirs = _as_number(expected), _as_number(actual)
    if type(ours) not in (int, float) or type(theirs) not in (int, float):
        return False
    if type(theirs) is int or math.isinf(ours):  # An index or a count is right or it is wrong.
        return bool(ours == theirs)
    margin = tolerance.absolute + tolerance.relative * abs(ours)
    return bool(abs(ours - theirs) <= margin) or (math.isnan(ours) and math.isnan(theirs))


def _as_number(value: Any) -> Any:
    return NON_FINITE_WORDS.get(value, value) if type(value) is str else value


def _shown(value: Any) -> str:
    text = f"{len(value)} bytes" if type(value) is bytes else json.dumps(value, ensure_ascii=False)
    if len(text) <= _SHOWN:
        return text
    return f"{text[:_SHOWN]}..." + (f" ({len(value)} entries)" if type(value) is list else "")
