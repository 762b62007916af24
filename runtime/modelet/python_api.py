"""What a Python model is written against."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

this_thread = threading.local()
"""In a worker process, a thread that runs requests has `call`, and the `pid` that may use it."""


def call_model(name: str, items: Iterable[Any]) -> list[Any]:
    if getattr(this_thread, "pid", None) != os.getpid():
        raise RuntimeError("call works only on the thread that Modelet gave the request to.")
    # A DataFrame, like a dict, would give its names and not its rows.
    is_no_list = isinstance(items, str | bytes | Mapping) or hasattr(items, "columns")
    if not isinstance(name, str) or is_no_list:
        raise TypeError("call takes a model's name and a list of items.")
    # An array goes whole, which is far quicker than row by row.
    sent: Any = items if hasattr(items, "__array_interface__") else list(items)
    results: list[Any] = this_thread.call(name, sent) if len(sent) else []
    return results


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

    def call(self, name: str, items: Iterable[Any]) -> list[Any]:
        """The result of another model of the service for each item. Raises CallFailed."""
        return call_model(name, items)
