"""Where the versions of one model come from."""

import os
import time
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Protocol

from modelet.errors import ModelNotFound
from modelet.spec.model import Model
from modelet.storage.files import ModelFiles, open_version, reading, verify
from modelet.storage.layout import Fingerprint, fingerprint, last_change, version_folders

# How long a folder must have been left alone to count as copied.
_QUIET_SECONDS = 1.0


class VersionStore(Protocol):
    """The other methods take a version that `list_versions` last gave."""

    def list_versions(self, *, polling: bool) -> set[int]:
        """The versions that are there."""

    def fingerprint(self, version: int) -> Hashable:
        """Changes whenever one of its files does."""

    def wait_until_stable(self, version: int) -> None:
        """Wait a little if it may still be on its way."""

    def open(self, version: int, spec: Model, check_cancelled: Callable[[], None]) -> ModelFiles:
        """Its files, on this machine. `check_cancelled` may raise, to call a download off."""


class OnlyVersion:
    """A model with no numbered folders, which is version 1 and is never looked at again."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def list_versions(self, *, polling: bool) -> set[int]:
        return {1}

    def fingerprint(self, version: int) -> Hashable:
        return None

    def wait_until_stable(self, version: int) -> None:
        pass

    def open(self, version: int, spec: Model, check_cancelled: Callable[[], None]) -> ModelFiles:
        return verify(self._root, spec)


class FolderVersions:
    def __init__(self, root: Path, name: str) -> None:
        self._root = root
        self._name = name
        self._folders: dict[int, Path] = {}

    def list_versions(self, *, polling: bool) -> set[int]:
        if not self._root.is_dir():
            raise ModelNotFound(
                f"The folder of model {self._name!r}, {self._root}, does not exist."
            )
        with reading(str(self._root)):
            self._folders = version_folders(self._root)
        return set(self._folders)

    def fingerprint(self, version: int) -> Fingerprint:
        return fingerprint(self._folders[version])

    def wait_until_stable(self, version: int) -> None:
        quiet_at = last_change(self.fingerprint(version)) + _QUIET_SECONDS
        time.sleep(min(_QUIET_SECONDS, max(0, quiet_at - time.time())))

    def open(self, version: int, spec: Model, check_cancelled: Callable[[], None]) -> ModelFiles:
        folder = self._folders[version]
        rest = (each for each in self._folders.values() if each != folder)
        others = (name for each in rest for *_, names in os.walk(each) for name in names)
        return open_version(folder, spec, f"{self._root.name}/{folder.name}", others=others)
