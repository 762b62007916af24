"""Remembers what was worked out for one request, for the next that is like it."""

from collections.abc import Hashable
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_MAX_ENTRIES = 256


class BoundedCache(dict[Key, Value]):
    """Callers choose the keys, so it starts afresh when it is full."""

    def keep(self, key: Key, value: Value) -> Value:
        if len(self) >= _MAX_ENTRIES and key not in self:
            self.clear()
        self[key] = value
        return value
