"""A folder of installed packages, and what a revision's pin keeps of it."""

import base64
import hashlib
import zlib
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Self

from modelet.spec.packages import name_in


@dataclass(frozen=True)
class Packages:
    folder: Path
    versions: tuple[str, ...]
    """NAME==VERSION, sorted, of those that the image lacks or has in another version."""

    @classmethod
    def in_folder(cls, folder: Path) -> Self:
        found = distributions(path=[str(folder)])
        return cls(folder, tuple(sorted(f"{name_in(e.name)}=={e.version}" for e in found)))

    @property
    def digest(self) -> str:
        """A stored format. Not of the files, which differ between nodes' architectures."""
        return hashlib.sha256(self._listing).hexdigest()[:32]

    def pack(self) -> str:
        """A stored format. PyTorch alone brings dozens, and a pod's report is short."""
        return base64.b85encode(zlib.compress(self._listing, 9)).decode()

    @property
    def _listing(self) -> bytes:
        return " ".join(self.versions).encode()


def unpack_versions(packed: str) -> list[str]:
    return zlib.decompress(base64.b85decode(packed)).decode().split()
