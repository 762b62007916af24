"""Writes the members of archives into one folder, and nowhere else.

No symbolic link ever reaches the disk, so no member can be written through one. Each becomes hard
links at the end, once it is known to stay inside.
"""

import os
import posixpath
import re
import shutil
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from lzma import LZMAError
from pathlib import Path
from typing import IO

from modelet.errors import FetchFailed, listed, quoted
from modelet.limits import LIMITS
from modelet.paths import leaves_folder
from modelet.storage.layout import refuse_escapes
from modelet.storage.remote import CHUNK_BYTES

_LONGEST_LINK = 4096
_LONGEST_HEADER = 2**24
_HEADER_TYPES = (b"x", b"X", b"g", b"L", b"K")  # PAX's and GNU's, for long names and attributes.
# A frame, or one that is to be skipped.
_ZSTD_START = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    LZMAError,
    EOFError,
    UnicodeDecodeError,
    NotImplementedError,
)


class Tree:
    """A folder that is being filled. A later member replaces an earlier one of the same name."""

    def __init__(self, root: Path, uri: str) -> None:
        self.root = root
        self._uri = uri
        self._links: dict[Path, Path] = {}
        self._bytes = self._entries = 0

    def place(self, name: str) -> Path:
        """Makes way for a file of this name."""
        path = self._path(name)
        if path == self.root:
            raise FetchFailed(f"{self._uri} has a file or link in place of its folder. Repack it.")
        self.add_folder(posixpath.dirname(posixpath.normpath(name)))
        self.remove(name)
        self._count_entry()
        return path

    def add_file(self, name: str, content: IO[bytes]) -> None:
        with self.place(name).open("xb") as file:
            while chunk := content.read(CHUNK_BYTES):
                self._count_bytes(len(chunk))
                file.write(chunk)

    def add_folder(self, name: str) -> None:
        path = self.root
        for part in self._path(name).relative_to(self.root).parts:
            path /= part
            if not path.is_dir():
                self._links.pop(path, None)
                path.unlink(missing_ok=True)
                self._count_entry()
                path.mkdir()

    def add_link(self, name: str, target: str) -> None:
        """`target` is relative to the root."""
        target = posixpath.normpath(target)
        if leaves_folder(target):
            raise FetchFailed(
                f"In {self._uri}, {quoted(name)} is a link that leaves the model's folder. Pack "
                "the file itself, as `tar --dereference` does."
            )
        path, existing = self.place(name), self.root / target
        self._links[path] = existing

    def add_member(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        name = member.name
        if member.isdir():
            if self._path(name).is_dir():
                self._count_entry()  # tarfile keeps each member that it has read.
            self.add_folder(name)
        elif member.issym():
            self.add_link(name, posixpath.join(posixpath.dirname(name), member.linkname))
        elif member.islnk():
            self.add_link(name, member.linkname)
            self._make_link(self._path(name))  # Now, as its twin may yet be replaced.
        elif member.isfile() and (content := archive.extractfile(member)):
            self.add_file(name, content)
        else:
            raise FetchFailed(f"In {self._uri}, {quoted(name)} is a device or a pipe. Remove it.")

    def add_archive(self, archive: Path, *, is_zip: bool) -> None:
        if is_zip:
            self._add_zip(archive)
            return
        with open_tar(archive, self._uri) as tar:
            for member in tar:
                self.add_member(tar, member)
            self._check_end(tar)

    def remove(self, name: str) -> None:
        path = self._path(name)
        self._links.pop(path, None)
        if path.is_dir():
            self._links = {k: v for k, v in self._links.items() if path not in k.parents}
            shutil.rmtree(path)
        elif path.exists():
            path.unlink()

    def names(self) -> list[str]:
        paths = (*self.root.rglob("*"), *self._links)
        return [path.relative_to(self.root).as_posix() for path in paths]

    def finish(self) -> None:
        while self._links:
            if not [link for link in list(self._links) if self._make_link(link)]:
                names = (link.relative_to(self.root).as_posix() for link in self._links)
                raise FetchFailed(
                    f"In {self._uri}, the link {listed(names)} leads nowhere, or in a circle. Pack "
                    "the file itself, as `tar --dereference` does."
                )

    def _make_link(self, link: Path) -> bool:
        target = self._links[link]
        if target.is_file():
            link.hardlink_to(target)
        elif target.is_dir() and not any(target in other.parents for other in self._links):
            shutil.copytree(target, link, ignore=self._count_copies, copy_function=os.link)
        else:
            return False
        del self._links[link]
        return True

    def _add_zip(self, archive: Path) -> None:
        with _intact(self._uri), zipfile.ZipFile(archive) as zipped:
            for member in zipped.infolist():
                name = member.filename.replace("\\", "/")  # As Windows PowerShell writes them.
                if name.endswith("/"):
                    self.add_folder(name)
                    continue
                with _open_member(zipped, member, self._uri) as content:
                    if stat.S_ISLNK(member.external_attr >> 16):
                        target = content.read(_LONGEST_LINK).decode(errors="replace")
                        self.add_link(name, posixpath.join(posixpath.dirname(name), target))
                    else:
                        self.add_file(name, content)

    def _check_end(self, tar: tarfile.TarFile) -> None:
        """tarfile takes a header that is cut off or damaged for the end."""
        stream = tar.fileobj
        is_closed = stream.tell() == tar.offset + tarfile.BLOCKSIZE
        # Only zeros may follow the last member. Reading them also checks gzip's own checksum.
        while rest := stream.read(CHUNK_BYTES):
            is_closed = is_closed and not rest.strip(b"\0")
            if len(rest) == CHUNK_BYTES:  # Less is ordinary padding.
                self._count_bytes(len(rest))
        if not is_closed:
            raise tarfile.ReadError("it ends too early")

    def _count_bytes(self, count: int) -> None:
        self._bytes += count
        if self._bytes > LIMITS.archive_bytes:
            raise self._over(f"{LIMITS.archive_bytes // 2**20} MiB", "maxArchiveMiB")

    def _count_entry(self, count: int = 1) -> None:
        self._entries += count
        if self._entries > LIMITS.archive_entries:
            raise self._over(f"{LIMITS.archive_entries} entries", "maxArchiveEntries")

    def _count_copies(self, _: str, names: list[str]) -> list[str]:
        """Links to folders of links can double the entries at each step."""
        self._count_entry(len(names))
        return []

    def _over(self, amount: str, field: str) -> FetchFailed:
        return FetchFailed(
            f"{self._uri} unpacks to over {amount}. Leave out what the model does not need, or "
            f"raise spec.limits.{field}."
        )

    def _path(self, name: str) -> Path:
        refuse_escapes([name], self._uri)
        return self.root / name


class _Member(tarfile.TarInfo):
    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses. It reads a header into memory, whatever its size."""
        if self.type in _HEADER_TYPES and self.size > _LONGEST_HEADER:
            raise tarfile.TarError("a header is too long")
        member: tarfile.TarInfo = super()._proc_member(tar)  # type: ignore[misc]
        return member


def _open_member(zipped: zipfile.ZipFile, member: zipfile.ZipInfo, uri: str) -> IO[bytes]:
    try:
        return zipped.open(member)
    except RuntimeError:
        raise FetchFailed(
            f"{uri} is encrypted, or compressed in a way that Python cannot read. Pack it again "
            "as a plain zip or a .tar.gz."
        ) from None


@contextmanager
def open_tar(archive: Path, uri: str) -> Iterator[tarfile.TarFile]:
    """Plain or compressed, whatever its name or media type says."""
    with archive.open("rb") as file:
        is_zstd = _ZSTD_START.match(file.read(4))
    if not is_zstd:
        with _intact(uri), tarfile.open(archive, tarinfo=_Member) as tar:
            yield tar
        return
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    with (
        _intact(uri, zstd.ZstdError),
        zstd.ZstdFile(archive) as stream,
        tarfile.open(fileobj=stream, mode="r:", tarinfo=_Member) as tar,
    ):
        yield tar


@contextmanager
def _intact(uri: str, *damage: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (*_DAMAGE, *damage, OSError)
    try:
        yield
    except failures as error:
        # gzip and bz2 report damage as an OSError with no number.
        if isinstance(error, OSError) and error.errno:
            raise
        raise FetchFailed(
            f"{uri} is not a tar or zip archive, or is damaged or cut short "
            f"({str(error).partition(':')[0]}). Pack or upload it again."
        ) from error
