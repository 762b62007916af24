"""Reads a model's JSON settings, and refuses by name those that are not implemented."""

import json
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from modelet.advice import OTHER_ARCHITECTURES
from modelet.errors import ModelLoadFailed

_LONGEST_VALUE = 120
_LARGEST = 1e38  # Of float32.


class Config:
    """Each default is the library's, which leaves out of the file what has that value."""

    def __init__(self, values: dict[str, Any], file: str) -> None:
        self.values = values
        self.file = file

    def size(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or not least <= value < 2**31:
            raise self.invalid(key, f"a whole number from {least}")
        return value

    def sizes(self, key: str, default: Sequence[int]) -> list[int]:
        values = self.values.get(key, [*default])
        is_list = isinstance(values, list) and values
        if not is_list or not all(type(each) is int and 0 < each < 2**31 for each in values):
            raise self.invalid(key, "a list of whole numbers from 1")
        return [*values]

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if (
            isinstance(value, bool)
            or not isinstance(value, int | float)
            or not 0 <= value < _LARGEST
        ):
            raise self.invalid(key, "a number that is not negative")
        return float(value)

    def flag(self, key: str, default: bool) -> bool:
        value = self.values.get(key, default)
        if not isinstance(value, bool):
            raise self.invalid(key, "true or false")
        return value

    def choice(self, key: str, implemented: Collection[str], default: str | None = None) -> str:
        value = self.values.get(key, default)
        if value is None:
            raise self.invalid(key, f"one of {', '.join(implemented)}")
        if not isinstance(value, str) or value not in implemented:
            raise self.refusal(key, implemented)
        return value

    def section(self, key: str) -> "Config":
        """An object within it, which is empty if it is absent or null."""
        value = self.values.get(key) or {}
        if not isinstance(value, dict):
            raise self.invalid(key, "a JSON object")
        return Config(value, f"{key} in {self.file}")

    def refuse_if_set(self, *keys: str) -> None:
        """For features that are off where their key is absent, null, false or empty."""
        for key in keys:
            if self.values.get(key):
                raise self.refusal(key)

    def refuse_others(self, *known: str) -> None:
        for key in self.values:
            if key not in known:
                raise self.refusal(key)

    def label_count(self) -> int:
        return len(self.section("id2label").values) or self.size("num_labels", 2)

    def refusal(self, key: str, implemented: Collection[str] = ()) -> ModelLoadFailed:
        others = f" It implements {', '.join(implemented)}." if implemented else ""
        return ModelLoadFailed(
            f"{self._stated(key)}, which Modelet does not implement.{others} {OTHER_ARCHITECTURES}"
        )

    def invalid(self, key: str, wanted: str) -> ModelLoadFailed:
        return ModelLoadFailed(f"{self._stated(key)}, but it must be {wanted}. Correct the file.")

    def _stated(self, key: str) -> str:
        value = json.dumps(self.values[key]) if key in self.values else "not set"
        shown = value if len(value) <= _LONGEST_VALUE else f"{value[:_LONGEST_VALUE]}..."
        return f"{key} in {self.file} is {shown}"


def read_json(folder: Path, name: str) -> Any:
    try:
        return json.loads((folder / name).read_bytes())
    except OSError as error:
        raise ModelLoadFailed(
            f"Cannot read {name} in the model's folder: {error.strerror}. Copy the model again."
        ) from error
    except (ValueError, RecursionError) as error:
        raise ModelLoadFailed(f"{name} is not valid JSON: {error}. Correct the file.") from error


def read_config(folder: Path, name: str) -> Config:
    values = read_json(folder, name)
    if not isinstance(values, dict):
        raise ModelLoadFailed(f"{name} must hold a JSON object. Correct the file.")
    return Config(values, name)
