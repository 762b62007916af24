"""What a Python model is written against."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any


class Model(ABC):
    """The class that `spec.model.entrypoint` names. Its constructor loads what it needs.

    An instance gets one call at a time. Raise `InvalidRequest` to refuse a request: its caller gets
    the text. The text of any other exception goes only to the log.
    """

    folder: Path
    """The model's. It is set before the constructor runs, so that need not take it."""
    example_request: Any = None
    """A request that works, as JSON values. The pages offer it to whoever tries the model."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is not None:
            self.folder = folder

    @abstractmethod
    def predict(self, items: list[Any]) -> Sequence[Any]:
        """A result for each item, in order: bytes, or what JSON can hold, arrays included."""
