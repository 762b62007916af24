"""Numbered versions in a bucket, each of which is downloaded only once it is wanted."""

import json
import logging
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from pathlib import Path
from typing import Self

from modelet.errors import FetchFailed, ModelNotFound, StartupError
from modelet.formats import is_fallback, is_model, may_be_table_model, may_be_translated_file
from modelet.formats.listing import visible_files
from modelet.spec.model import Model
from modelet.spec.uri import BucketUri
from modelet.spec.versions import Versions
from modelet.storage.cache import Cache
from modelet.storage.files import ModelFiles, open_version
from modelet.storage.layout import numbered, version_number
from modelet.storage.remote import Changed
from modelet.storage.stores.buckets.bucket import Bucket, Listing, Object
from modelet.storage.transfer import download

logger = logging.getLogger(__name__)

# Beside a folder from a bucket: all that was listed, whether it was downloaded or not.
LISTING_NOTE = "listing.json"


def unwanted_versions(names: Collection[str], spec: Model) -> list[str]:
    """The numbered folders that the policy passes over, as VERSION or as MODEL/VERSION."""
    on_top = {name for name in names if "/" not in name}
    has_file = spec.file and any(f"{name}/".startswith(f"{spec.file}/") for name in names)
    has_others = any(is_model(name) or name.endswith("config.pbtxt") for name in names)
    lesser = (each for each in (may_be_table_model, is_fallback) if any(map(each, names)))
    counts: Callable[[str], bool] = is_model if has_others else next(lesser, may_be_translated_file)
    is_flat = any(map(counts, on_top))
    if spec.entrypoint:
        is_flat = any(each in names for each in spec.module_files)
    if spec.digest or has_file or is_flat:
        return []
    paths = [name.split("/") for name in names]
    is_one_model = "config.pbtxt" in on_top or any(
        len(path) == 2 and version_number(path[0]) is not None and counts(path[1]) for path in paths
    )
    is_one_model = is_one_model or bool(spec.entrypoint)
    models: dict[str, dict[str, int]] = defaultdict(dict)
    for path in paths:
        depth = 0 if is_one_model or version_number(path[0]) is not None else 1
        if path[depth + 1 :] and (version := version_number(path[depth])) is not None:
            models["/".join(path[:depth])]["/".join(path[: depth + 1])] = version
    policy = spec.versions or Versions()
    unwanted = []
    for versions in models.values():
        chosen = policy.choose(set(versions.values()))
        unwanted += [folder for folder, version in versions.items() if version not in chosen]
    return unwanted


class BucketVersions:
    """One model's. It is used by one thread at a time."""

    def __init__(
        self,
        source: BucketUri,
        cache: Cache,
        *,
        root: Path | None = None,
        fetched: Listing | None = None,
    ) -> None:
        """`root` has the files of some versions, as they were in the listing `fetched`."""
        self._bucket = Bucket(source, patient=False)
        self._folder = source.path.strip("/")
        self._cache = cache
        self._root = root
        self._fetched = _by_version(fetched or {}, str(source))
        self._versions: dict[int, tuple[str, Listing]] = {}
        self._shared = self._fetched_shared = _shared(fetched or {})
        self.is_out_of_reach = False
        """Set where there are no credentials, so that only what `root` has can be opened."""

    @classmethod
    def of_fetched(cls, source: BucketUri, fetched: Path, root: Path) -> Self | None:
        """`fetched` is what the URI gave, and `root` that or one model's folder in it.

        None for an archive, which had all its versions in it.
        """
        if not fetched.with_name(LISTING_NOTE).exists():
            return None
        note = json.loads(fetched.with_name(LISTING_NOTE).read_bytes())
        member = "" if root == fetched else f"{root.name}/"
        listing = {
            name.removeprefix(member): Object(*each)
            for name, each in note["objects"].items()
            if name.startswith(member)
        }
        source = replace(source, path=posixpath.join(note["folder"], member))
        return cls(source, Cache.holding(fetched), root=root, fetched=listing)

    def list_versions(self, *, polling: bool) -> set[int]:
        """Without polling, a container that restarts finds the versions that its pod began with."""
        if self.is_out_of_reach or (self._fetched and not polling):
            self._versions, self._shared = self._fetched, self._fetched_shared
            return set(self._versions)
        try:
            self._versions, self._shared = self._list()
        except StartupError as error:
            if self._versions or not self._fetched:
                raise
            logger.warning("Starting with the versions that were fetched before. %s", error)
            self._versions = self._fetched
        return set(self._versions)

    def fingerprint(self, version: int) -> Hashable:
        return frozenset(self._versions[version][1].values())

    def wait_until_stable(self, version: int) -> None:
        """Nothing to wait for: objects appear whole, and `open` checks that none came meanwhile."""

    def open(self, version: int, spec: Model, check_cancelled: Callable[[], None]) -> ModelFiles:
        name, objects = self._versions[version]
        uri = self._uri(name)
        is_unchanged = self._fetched.get(version) == (name, objects)
        base = self._root if self._shared == self._fetched_shared else None
        rest = (listing for each, (_, listing) in self._versions.items() if each != version)
        others = (path for listing in rest for path in listing)
        if base and is_unchanged and any(visible_files(base / name)):
            return open_version(base / name, spec, uri, others=others)
        if self.is_out_of_reach:
            raise FetchFailed(
                f"{uri} was not fetched when the pod started, and the server has no credentials. "
                "Remove the broken versions above it, and refresh the service."
            )
        # Or a new graph would get old labels.
        shared = self._shared if self._root and not base else {}
        with self._cache.writing(uri):
            work = self._cache.workspace()
            try:
                self._download(version, shared, work.path, check_cancelled)
                # The workspace goes when the version does, so following a bucket fills no disk.
                opened = open_version(work.path / name, spec, uri, others=others)
                return replace(opened, base=base or work.path, workspace=work)
            except BaseException:
                work.close()
                raise

    def stage(self, version: int) -> None:
        """Add its files to `root`. Only for a pod's own cache, as a shared one never changes."""
        assert self._root
        name, _ = self._versions[version]
        if any(visible_files(self._root / name)):
            return
        with self._cache.writing(self._uri(name)), self._cache.workspace() as work:
            self._download(version, {}, work.path, lambda: None)
            (work.path / name).rename(self._root / name)

    def _download(
        self, version: int, shared: Listing, folder: Path, check_cancelled: Callable[[], None]
    ) -> None:
        name, objects = self._versions[version]
        wanted = {f"{name}/{path}": each for path, each in objects.items()} | shared
        files = {folder / path: self._bucket.file(each) for path, each in wanted.items()}
        download(files, uri=self._uri(name), check_cancelled=check_cancelled)
        if self._bucket.list(posixpath.join(self._folder, name)) != objects:
            raise Changed(self._uri(name))

    def _uri(self, name: str) -> str:
        return self._bucket.uri(posixpath.join(self._folder, name))

    def _list(self) -> tuple[dict[int, tuple[str, Listing]], Listing]:
        uri, listing = self._bucket.uri(self._folder), self._bucket.list(self._folder)
        if versions := _by_version(listing, uri):
            return versions, _shared(listing)
        raise ModelNotFound(f"{uri} holds no numbered version. Upload one under {uri}/1/.")


def _shared(listing: Listing) -> Listing:
    """What lies beside the versions, such as labels."""
    return {
        name: each
        for name, each in listing.items()
        if version_number(name.partition("/")[0]) is None
    }


def _by_version(listing: Listing, uri: str) -> dict[int, tuple[str, Listing]]:
    """Each version's folder name, and its objects."""
    folders: dict[str, Listing] = defaultdict(dict)
    for name, each in listing.items():
        folder, _, inside = name.partition("/")
        if inside:
            folders[folder][inside] = each
    return {version: (name, folders[name]) for version, name in numbered(folders, uri).items()}
