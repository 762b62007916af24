"""Lays an image's layers over each other, as far as they touch /models."""

import posixpath
import tarfile
from pathlib import Path

from modelet.storage.archive_tree import Tree, intact
from modelet.storage.layout import refuse_escapes

_FOLDER = "/models"
_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"


def apply_layer(tree: Tree, layer: Path, uri: str) -> None:
    # A whiteout hides only what lower layers hold, wherever it stands in its own.
    lower = set(tree.names())
    with intact(uri), tarfile.open(layer) as tar:
        for member in tar:
            refuse_escapes([member.name.lstrip("/")], uri)
            path = _absolute(member.name)
            folder, name = posixpath.split(path)
            if name.startswith(_WHITEOUT):
                hidden = posixpath.join(folder, "" if name == _OPAQUE else name[len(_WHITEOUT) :])
                for each in sorted(lower):
                    if f"{_FOLDER}/{each}/".startswith(f"{hidden.rstrip('/')}/"):
                        tree.remove(each)
                        lower.remove(each)
            elif f"{path}/".startswith(f"{_FOLDER}/"):
                inside = Path(posixpath.relpath(path, _FOLDER))
                tree.add_member(tar, _moved(member, path))
                lower -= {each.as_posix() for each in (inside, *inside.parents)}


def _absolute(name: str) -> str:
    return posixpath.normpath(f"/{name.lstrip('/')}")


def _moved(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
    """With its name and its link relative to /models, where the tree has its root."""
    member.name = posixpath.relpath(path, _FOLDER)
    if member.islnk():
        member.linkname = posixpath.relpath(_absolute(member.linkname), _FOLDER)
    elif member.issym():
        folder = posixpath.dirname(path)
        member.linkname = posixpath.relpath(posixpath.join(folder, member.linkname), folder)
    return member
