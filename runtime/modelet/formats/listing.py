"""Which files of a folder count. Digests depend on this, so it never changes."""

from collections.abc import Iterator
from pathlib import Path


def is_visible(path: str) -> bool:
    """Leaves out what volumes and tools add: names that start with a dot, and lost+found."""
    return not any(name.startswith(".") or name == "lost+found" for name in path.split("/"))


def visible_files(folder: Path) -> Iterator[Path]:
    for entry in folder.iterdir():
        if not is_visible(entry.name):
            continue
        if entry.is_dir():
            yield from visible_files(entry)
        elif entry.is_file():
            yield entry
