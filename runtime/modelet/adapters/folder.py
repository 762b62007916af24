"""The files that come with a model: its configuration, tokenizer and labels."""

import json
from pathlib import Path
from typing import Any

from modelet.errors import InvalidSignature
from modelet.storage import ModelFiles
from modelet.storage.adapter_files import UNDIGESTED_FOLDER, adapter_files_in, is_adapter_file
from modelet.storage.text_files import read_text, split_labels


class ModelFolder:
    def __init__(self, files: ModelFiles) -> None:
        self.path = files.folder
        self._is_named_by_file = not files.root.is_dir()
        beside = files.model.parent if files.model.is_file() else files.model
        self.places = list(dict.fromkeys(filter(None, (files.folder, beside, files.base))))
        """The top of its folder, beside the model's file, and what its versions share."""
        self._own_places = [beside, *self.places]
        if files.is_from_hub:
            self._own_places += [place / UNDIGESTED_FOLDER for place in self._own_places]
        self._settings: dict[str, dict[str, Any]] = {}

    def adapter_files(self) -> list[str]:
        return sorted({name for place in self._own_places for name in adapter_files_in(place)})

    def find(self, name: str) -> Path | None:
        """A model in a subfolder has its own configuration. Names in a spec start at the top."""
        places = self._own_places if is_adapter_file(name) else self.places
        return next((place / name for place in places if (place / name).is_file()), None)

    def text(self, name: str) -> str:
        file = self.find(name)
        if file is None:
            remedy = (
                "Point the URI at the folder that has both" if self._is_named_by_file else "Add it"
            )
            raise InvalidSignature(f"there is no file {name!r} in the model's folder. {remedy}.")
        return read_text(file, name)

    def document(self, name: str) -> Any:
        try:
            return json.loads(self.text(name))
        except ValueError as error:
            raise InvalidSignature(f"{name!r} is not valid JSON: {error}.") from error

    def settings(self, name: str) -> dict[str, Any]:
        """A JSON object, which is empty if there is no such file. Callers share it, unchanged."""
        if name not in self._settings:
            document = self.document(name) if self.find(name) else {}
            if not isinstance(document, dict):
                raise InvalidSignature(f"{name!r} must hold a JSON object.")
            self._settings[name] = document
        return self._settings[name]

    def labels(self, name: str) -> tuple[str, ...]:
        return split_labels(self.text(name), name)
