"""The digest of a model's file or folder. Users pin it, so its definition never changes."""

import hashlib
import os
from pathlib import Path

from modelet.formats.listing import visible_files

# Beside an unpacked archive: the digest of the archive itself.
ARCHIVE_NOTE = "archive-digest"


def digest_of(path: Path) -> str:
    """For a folder, the hash of what `sha256sum` prints for its files, sorted by path."""
    if not path.is_dir():
        return f"sha256:{_sha256(path)}"
    names = sorted(os.fsencode(file.relative_to(path).as_posix()) for file in visible_files(path))
    listing = hashlib.sha256()
    for name in names:
        listing.update(b"%s  %s\n" % (_sha256(path / os.fsdecode(name)).encode(), name))
    return f"sha256:{listing.hexdigest()}"


def _sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
