"""Folders of numbered versions, and folders of such models: MODELS/NAME/VERSION/FILES."""

import os
from pathlib import Path

from modelet.errors import ModelNotFound, listed
from modelet.storage.digest import visible_files

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")

Fingerprint = frozenset[tuple[Path, int, int, float]]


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


def fingerprint(folder: Path) -> Fingerprint:
    """Changes whenever a file in the folder does. Empty if it cannot be read."""
    try:
        stats = ((file, file.stat()) for file in visible_files(folder))
        return frozenset((file, s.st_size, s.st_mtime_ns, s.st_ctime) for file, s in stats)
    except OSError:
        return frozenset()


def last_change(files: Fingerprint) -> float:
    return max((changed for *_, changed in files), default=0)


def refuse_mixed_layouts(folder: Path, *, has_members: bool) -> None:
    """Where a model would otherwise be passed over without a word."""
    if has_members:
        entries = (each for each in folder.glob("[!.]*/") if each.name != "lost+found")
        strays = sorted(each.name for each in entries if each.is_dir() and holds_a_model(each))
        if strays:
            raise ModelNotFound(
                f"In the folder of models {folder}, {listed(strays)} has no numbered version. "
                "Move its files into a folder named 1."
            )
    elif holds_a_model(folder) and any(map(holds_a_model, version_folders(folder).values())):
        raise ModelNotFound(
            f"{folder} holds both a model and numbered versions. Move the model into a numbered "
            "folder, or point the URI at its file."
        )
