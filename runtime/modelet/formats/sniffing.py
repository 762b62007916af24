"""Looks into a file just far enough to tell its format."""

import zipfile
from pathlib import Path

ZIP_START = b"PK\x03\x04"
_WINDOW = 2**20


def head(file: Path, size: int = 4096) -> bytes:
    with file.open("rb") as stream:
        return stream.read(size)


def mentions(file: Path, text: bytes, *, within: int = 2**63) -> bool:
    with file.open("rb") as stream:
        tail = b""
        while stream.tell() < within and (window := stream.read(_WINDOW)):
            if text in tail + window:
                return True
            tail = window[-len(text) :]
    return False


def zip_entries(file: Path) -> list[zipfile.ZipInfo]:
    """None of a file that is no zip, or a damaged one."""
    if head(file, len(ZIP_START)) != ZIP_START:
        return []
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        return []


def zip_names(file: Path) -> set[str]:
    return {entry.filename for entry in zip_entries(file)}
