"""Folders of numbered versions, and folders of such models: MODELS/NAME/VERSION/FILES."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from modelet.errors import FetchFailed, ModelNotFound, listed
from modelet.formats import is_fallback, is_model, markers, table_models, translated_files
from modelet.formats.listing import is_visible, visible_files
from modelet.paths import leaves_folder

Fingerprint = frozenset[tuple[Path, int, int, float]]
# Which other kind of model counts, beside those that always do.
Also = Literal["tables", "fallbacks", "translated"] | None


def version_number(name: str) -> int | None:
    """`00000123` is version 123."""
    return int(name) if name.isascii() and name.isdigit() and int(name) < 2**63 else None


def refuse_escapes(names: Iterable[str], uri: str) -> None:
    """For names that a store or an archive chose."""
    if outside := [name for name in names if leaves_folder(name) or "\0" in name]:
        raise FetchFailed(
            f"{uri} holds {listed(outside)}, which would leave the model's folder. Pack or upload "
            "it again, with no leading '/' and no '..' in any name."
        )


def also_counted(root: Path) -> Also:
    """None where there is another model, as a pickle beside its versions is then only a file."""
    patterns = ("*", "*/*", "*/*/*", "*/*/*/*")  # As deep as MODEL/VERSION/FOLDER/MARKER.
    found = (each for pattern in patterns for each in root.glob(pattern))
    paths = [each for each in found if is_visible(each.relative_to(root).as_posix())]
    if any(is_model(each.name) or each.name == "config.pbtxt" for each in paths):
        return None
    has_fallback = any(is_fallback(each.name) for each in paths)
    has_others = has_fallback or translated_files(paths)
    if not has_others or any(map(table_models, {each.parent for each in paths})):
        return "tables"
    return "fallbacks" if has_fallback else "translated"


def holds_a_model(folder: Path, *, also: Also) -> bool:
    has_other = any(
        is_model(entry.name) and (entry.name in markers() or entry.is_file())
        for entry in folder.iterdir()
    )
    if has_other or not also:
        return has_other
    if also == "tables":
        return bool(table_models(folder))
    if also == "translated":
        return bool(translated_files(folder.iterdir()))
    return any(is_fallback(entry.name) for entry in folder.iterdir())


def _has_versions(folder: Path, *, also: Also) -> bool:
    return any(holds_a_model(each, also=also) for each in version_folders(folder).values())


def version_folders(folder: Path) -> dict[int, Path]:
    """Entries that are not numbered folders are passed over."""
    with os.scandir(folder) as entries:
        names = [e.name for e in entries if version_number(e.name) is not None and e.is_dir()]
    return {version: folder / name for version, name in numbered(names, str(folder)).items()}


def numbered(folders: Iterable[str], where: str) -> dict[int, str]:
    versions: dict[int, str] = {}
    for name in folders:
        if (version := version_number(name)) is None:
            continue
        if twin := versions.get(version):
            raise ModelNotFound(
                f"{where} holds version {version} twice, as {twin!r} and {name!r}. Remove one."
            )
        versions[version] = name
    return versions


def model_folders(folder: Path, *, also: Also) -> list[Path]:
    """The subfolders that hold numbered versions or a Triton configuration, by name.

    There are none if the folder is itself a model's, whatever else lies beside its versions.
    """
    if (folder / "config.pbtxt").is_file() or _has_versions(folder, also=also):
        return []
    return sorted(
        entry
        for entry in folder.iterdir()
        if is_visible(entry.name)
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


def refuse_mixed_layouts(folder: Path, *, has_members: bool, also: Also) -> None:
    """Where a model would otherwise be passed over without a word."""
    if has_members:
        entries = (each for each in folder.glob("[!.]*/") if each.name != "lost+found")
        strays = sorted(
            each.name for each in entries if each.is_dir() and holds_a_model(each, also=also)
        )
        if strays:
            raise ModelNotFound(
                f"In the folder of models {folder}, {listed(strays)} has no numbered version. "
                "Move its files into a folder named 1."
            )
    elif holds_a_model(folder, also=also) and _has_versions(folder, also=also):
        raise ModelNotFound(
            f"{folder} holds both a model and numbered versions. Move the model into a numbered "
            "folder, or point the URI at its file."
        )
