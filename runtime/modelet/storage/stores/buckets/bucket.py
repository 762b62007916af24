"""Lists and reads the objects of one bucket."""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from modelet.errors import ModelNotFound
from modelet.formats.listing import is_visible
from modelet.spec.uri import BucketUri
from modelet.storage.layout import refuse_escapes
from modelet.storage.remote import CHUNK_BYTES, Changed, Chunks, Locator, RemoteFile, retrying
from modelet.storage.stores.buckets.clients import Store, connect, host_of
from modelet.storage.stores.buckets.failures import explained

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

T = TypeVar("T")
# The versions of more would not fit in a pod's report.
_MAX_LOCATED = 24


class Object(NamedTuple):
    key: str
    size: int
    tag: str | None
    """Its ETag, which changes whenever its bytes do."""


Listing = dict[str, Object]
"""By their paths below a folder."""


class Bucket:
    def __init__(
        self, source: BucketUri, *, patient: bool = True, as_of: Locator | None = None
    ) -> None:
        """Unless it is `patient`, a failed listing is not tried again: the next poll will.

        With `as_of`, the bucket seems to hold just those keys, in those versions.
        """
        self._as_of = as_of or {}
        self._source = source
        self._patient = patient
        self._is_marker: dict[Object, bool] = {}

    @cached_property
    def _store(self) -> Store:
        return connect(self._source)

    def uri(self, key: str) -> str:
        return f"{self._source.scheme}://{self._source.bucket}/{key}"

    def head(self, key: str) -> Object:
        return _object(self._head(key))

    def locate(self, objects: Collection[Object]) -> Locator:
        """Their versions, by key. Empty unless the bucket keeps one of each."""
        locator = {}
        for each in objects if len(objects) <= _MAX_LOCATED else ():
            meta = self._head(each.key)
            if _object(meta) != each:
                raise Changed(self.uri(each.key))
            if meta["version"] in (None, "", "null"):
                return {}
            locator[each.key] = str(meta["version"])
        return locator

    def _head(self, key: str) -> "ObjectMeta":
        if not self._as_of:
            return self._ask(key, lambda: self._store.head(key))
        if key not in self._as_of:
            raise ModelNotFound(f"{self.uri(key)} was not there when the revision began.")
        options: GetOptions = {"head": True, "version": self._as_of[key]}
        return self._ask(key, lambda: self._store.get(key, options=options).meta)

    def list(self, folder: str) -> Listing:
        """Everything under `folder/`, and so never what is under `folder-old/`."""
        prefix = f"{folder}/" if folder else ""
        if self._as_of:
            keys = [key for key in self._as_of if key.startswith(prefix)]
            return {key.removeprefix(prefix): self.head(key) for key in keys}
        found = self._ask(folder, lambda: self._store.list(folder or None).collect())
        objects = {each["path"].removeprefix(prefix): _object(each) for each in found}
        refuse_escapes(objects, self.uri(folder))
        return {
            name: each
            for name, each in objects.items()
            if each.key != folder and is_visible(name) and not self._marks_a_folder(each, objects)
        }

    def folders(self, folder: str) -> Collection[str]:
        """The keys of those right under `folder/`, with nothing in them listed."""
        listing = self._ask(folder, lambda: self._store.list_with_delimiter(folder or None))
        return listing["common_prefixes"]

    def file(self, found: Object) -> RemoteFile:
        uri = self.uri(found.key)
        identity = found.tag and f"{host_of(self._source)} {uri} {found.tag} {found.size}"
        return RemoteFile(
            uri, identity, found.size, lambda start, end: self._read(found, start, end)
        )

    def _marks_a_folder(self, found: Object, listing: Listing) -> bool:
        """Many tools make an empty object `folder/`, which obstore lists without its slash."""
        if found.size:
            return False
        if found not in self._is_marker:
            inside = (each.key.startswith(f"{found.key}/") for each in listing.values())
            self._is_marker[found] = any(inside) or not self._exists(found.key)
        return self._is_marker[found]

    def _exists(self, key: str) -> bool:
        try:
            self.head(key)
        except ModelNotFound:
            return False
        return True

    def _read(self, found: Object, start: int, end: int | None) -> Chunks:
        uri = self.uri(found.key)
        options: GetOptions = {"if_match": found.tag and f'"{found.tag}"'}
        if self._as_of:  # Some stores would hold If-Match against the newest version.
            options = {"version": self._as_of[found.key]}
        if (start, end) != (0, found.size):
            options["range"] = (start, end or found.size)
        try:
            with explained(self._source, uri):
                result = self._store.get(found.key, options=options)
                if _object(result.meta).tag != found.tag:  # Not every store heeds If-Match.
                    raise Changed(uri)
                yield from result.stream(CHUNK_BYTES)
        except ModelNotFound:
            raise Changed(uri) from None

    def _ask(self, key: str, request: Callable[[], T]) -> T:
        def attempt() -> T:
            with explained(self._source, self.uri(key)):
                return request()

        return retrying(attempt) if self._patient else attempt()


def _object(meta: "ObjectMeta") -> Object:
    # Azure quotes an ETag in a header, and not in a listing.
    return Object(meta["path"], meta["size"], (meta["e_tag"] or "").strip('"') or None)
