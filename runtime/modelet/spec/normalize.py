"""What the API server does to a document, so that a file means the same off the cluster."""

from decimal import Decimal
from typing import Any

_INT64 = range(-(2**63), 2**63)


def as_stored(value: Any) -> Any:
    """Without null fields, and with each whole number an integer."""
    match value:
        case dict():
            return {key: as_stored(entry) for key, entry in value.items() if entry is not None}
        case list():
            return [as_stored(entry) for entry in value]
        case float() if value.is_integer():
            return _whole(Decimal(repr(value)))
        case int() if value not in _INT64:
            return _whole(Decimal(value))
        case _:
            return value


def _whole(number: Decimal) -> int | float:
    """Go prints a float's shortest digits, and reads them back as an integer if they fit."""
    return int(number) if int(number) in _INT64 else float(number)
