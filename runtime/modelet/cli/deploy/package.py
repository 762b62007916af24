"""The files of a local model that must reach the cluster."""

import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from modelet.errors import ModelNotFound
from modelet.formats import (
    DEFAULT,
    fallbacks,
    format_of,
    format_of_name,
    is_fallback,
    is_model,
    markers,
    model_suffix,
    side_files,
    table_models,
    translated_files,
)
from modelet.formats.listing import visible_files
from modelet.spec.formats import Format
from modelet.spec.model import Model
from modelet.spec.uri import archive_stem
from modelet.storage.adapter_files import adapter_files_in
from modelet.storage.digest import digest_of
from modelet.storage.files import is_archive


@dataclass(frozen=True)
class Package:
    root: Path
    """A file or a folder."""
    file: str | None
    """What `spec.model.file` must be for it."""

    @property
    def name(self) -> str:
        """Of its copy. It does not follow the file's own, which the digest does not cover."""
        if self.root.is_dir():
            return "model"
        stem = archive_stem(self.root.name)
        if stem is not None:
            return f"model{self.root.name.removeprefix(stem)}"
        if (found := format_of(self.root)).is_translated_file:
            suffix = self.root.suffix.lower()
            return f"model{suffix if suffix in found.suffixes else found.suffixes[0]}"
        return f"model{model_suffix(self.root.name) or DEFAULT.suffixes[0]}"

    @cached_property
    def members(self) -> dict[str, Path]:
        """By their paths in the folder. A lone file has the name of its copy."""
        if not self.root.is_dir():
            return {self.name: self.root}
        files = sorted(visible_files(self.root))
        return {file.relative_to(self.root).as_posix(): file for file in files}

    @cached_property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.members.values())

    @cached_property
    def digest(self) -> str:
        return digest_of(self.root)

    @property
    def likely_formats(self) -> list[Format]:
        """By its files' names and first bytes alone."""
        if not self.root.is_dir():
            return [format_of(self.root).name]
        named = self.root / (self.file or "")
        if self.file and (
            model_suffix(self.file) or is_fallback(self.file) or translated_files([named])
        ):
            return [format_of(named).name]
        others = [format_of_name(name).name for name in self.members if is_model(name)]
        folders = dict.fromkeys(file.parent for file in self.members.values())
        return (
            others
            or [format_of(each).name for at in folders for each in table_models(at)]
            or [format_of_name(each).name for each in fallbacks(self.members)]
            or [format_of(each).name for each in translated_files(self.members.values())]
        )

    def write_tar(self, stream: IO[bytes], advance: Callable[[int], None] = lambda _: None) -> None:
        """With no time or owner, so that the same files make the same bytes."""
        folder = f"{self.name}/" if self.root.is_dir() else ""
        with tarfile.open(fileobj=stream, mode="w|", bufsize=2**16) as archive:
            for name, file in self.members.items():
                entry = tarfile.TarInfo(folder + name)
                entry.size = file.stat().st_size
                with file.open("rb") as content:
                    archive.addfile(entry, _Counted(content, advance))


@dataclass(frozen=True)
class _Counted:
    stream: IO[bytes]
    advance: Callable[[int], None]

    def read(self, size: int = -1, /) -> bytes:
        chunk = self.stream.read(size)
        self.advance(len(chunk))
        return chunk


def whole_folder(model: Model) -> Path | None:
    """The folder that a local model takes along with all that is in it, if it does."""
    path = Path(model.uri)
    if path.is_dir():
        return path
    # An adapter's code may read any file beside the model.
    has_code = model.adapter and model.adapter.runs_python and not is_archive(path)
    return path.parent if has_code or path.name in markers() else None


def gather(model: Model, scratch: Path) -> Package:
    """A model's file takes along only what it needs of its folder, by links in `scratch`."""
    path = Path(model.uri)
    if not path.exists():
        raise ModelNotFound(f"{path} does not exist. Check the model's path.")
    if path.is_dir() or is_archive(path):
        return Package(path, model.file)
    folder = path.parent
    if whole_folder(model):
        is_implied = path.name in markers() and not is_fallback(path.name)
        return Package(folder, None if is_implied else path.name)

    names = {*side_files(path, uri=path.name), *model.named_files}
    if model.adapter:
        names.update(adapter_files_in(folder))
    companions = [name for name in names if (folder / name).is_file()]
    if not companions:
        return Package(path, None)
    for name in set(map(Path, [path.name, *companions])):
        link = scratch / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to((folder / name).absolute())
    return Package(scratch, path.name)
