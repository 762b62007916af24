"""Folders of numbered versions, and folders of such models: MODELS/NAME/VERSION/FILES."""

import os
from collections.abc import Hashable
from pathlib import Path

from modelet.errors import ModelNotFound
from modelet.storage.digest import visible_files

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


def holds_a_model(folder: Path) -> bool:
    return any(
        entry.name in SAVED_MODEL_FILES
        or (entry.name.lower().endswith(".onnx") and entry.is_file())
        for entry in folder.iterdir()
    )


def version_folders(folder: Path) -> dict[int, Path]:
    """`00000123` is version 123. Other entries are passed over."""
    versions: dict[int, Path] = {}
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name
            if name.isascii() and name.isdigit() and int(name) < 2**63 and entry.is_dir():
                if twin := versions.get(int(name)):
                    raise ModelNotFound(
                        f"{folder} holds version {int(name)} twice, as {twin.name!r} and {name!r}. "
                        "Remove one."
                    )
                versions[int(name)] = folder / name
    return versions


def model_folders(folder: Path) -> list[Path]:
    """The subfolders that hold numbered versions or a Triton configuration, by name.

    There are none if the folder is itself a model's, whatever else lies beside its versions.
    """
    if (folder / "config.pbtxt").is_file() or any(
        map(holds_a_model, version_folders(folder).values())
    ):
        return []
    return sorted(
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".")
        and entry.name != "lost+found"
        and entry.is_dir()
        and (version_folders(entry) or (entry / "config.pbtxt").is_file())
    )


def fingerprint(folder: Path) -> Hashable:
    """Changes while files are still being copied into the folder."""
    try:
        stats = ((file, file.stat()) for file in visible_files(folder))
        return frozenset((file, stat.st_size, stat.st_mtime_ns) for file, stat in stats)
    except OSError as error:
        return str(error)
