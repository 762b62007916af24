"""Runs a translator in a worker process. The server decides where its SavedModel is kept."""

import shutil
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

from modelet.backends.savedmodel import require_tensorflow
from modelet.errors import ModelLoadFailed
from modelet.heap import trim_heap
from modelet.model import TranslationOptions


class Builder:
    def __init__(self, source: Path, translator: str, options: TranslationOptions) -> None:
        """`translator` is MODULE:FUNCTION."""
        require_tensorflow("a Keras file or a frozen graph", "Keras or GraphDef")
        self._source, self._translator, self._options = source, translator, options

    def libraries(self) -> list[str]:
        """The versions of those that write the SavedModel."""
        import tensorflow as tf

        return [tf.__version__, version("keras")]

    def write(self, target: Path) -> None:
        for left in target.parent.iterdir():  # By a process that crashed.
            shutil.rmtree(left)
        try:
            resolve_name(self._translator)(self._source, target, self._options)
        except OSError as error:
            raise ModelLoadFailed(
                f"Cannot write the SavedModel of {self._source.name} to {target.parent}: "
                f"{error.strerror}. It needs room for the weights twice."
            ) from error
        trim_heap()

    def export(self, built: Path, target: Path) -> None:
        """Not with the modes of the cache's files, which are read-only."""
        try:
            shutil.copytree(built, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
        except OSError as error:
            raise ModelLoadFailed(f"Cannot write the SavedModel: {error}.") from error
