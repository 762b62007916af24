"""A bucket's URI names the object of exactly that key, or else everything under `key/`."""

import json
import posixpath
from pathlib import Path

from modelet.errors import FetchFailed, ModelNotFound, StoreUnreachable, listed
from modelet.formats import (
    DEFAULT,
    describe_absence,
    fallbacks,
    is_model,
    markers,
    may_be_table_model,
    may_be_translated_file,
)
from modelet.spec.model import Model
from modelet.spec.uri import BucketUri
from modelet.storage.cache import Cache, link_into
from modelet.storage.remote import Changed, Locator, RemoteFile
from modelet.storage.stores.buckets.bucket import Bucket, Listing, Object
from modelet.storage.stores.buckets.clients import host_of
from modelet.storage.stores.buckets.versions import LISTING_NOTE, unwanted_versions
from modelet.storage.stores.single_file import fetch_file

# A folder with no model in it is fetched only to say what it holds instead, so only a small one.
_WORTH_A_LOOK_BYTES = 32 * 2**20


def fetch(source: BucketUri, spec: Model, cache: Cache, locator: Locator | None) -> Path:
    """With no `locator`, the objects' versions are not asked for."""
    bucket, key = Bucket(source, as_of=locator), source.path.strip("/")
    used: set[Object] = set()
    root = _fetch(source, bucket, key, spec, cache, used)
    if locator == {} and not spec.polls_bucket:
        locator |= bucket.locate(used)
    return root


def _fetch(
    source: BucketUri, bucket: Bucket, key: str, spec: Model, cache: Cache, used: set[Object]
) -> Path:
    folder, name = posixpath.split(key)
    if name in markers():
        return _fetch_folder(bucket, folder, bucket.list(folder), spec, cache, used)

    def look_up(other: str) -> RemoteFile:
        found = bucket.head(posixpath.normpath(posixpath.join(folder, other)))
        used.add(found)
        return bucket.file(found)

    exact = refusal = None
    if key and not source.path.endswith("/"):
        try:
            exact = look_up(name)
        except ModelNotFound:
            pass
        except StoreUnreachable:
            raise
        except FetchFailed as error:
            # A policy may allow `key/*` alone. And unlike this answer, a listing's names its cause.
            refusal = error
    # Where folders are real, as in Azure Data Lake, each passes for an empty object.
    if exact and exact.size:
        return fetch_file(name, exact, look_up, spec, cache)
    used.clear()
    if listing := bucket.list(key):
        return _fetch_folder(bucket, key, listing, spec, cache, used)
    raise refusal or ModelNotFound(
        f"{source} {'is empty' if exact else 'does not exist'} in {host_of(source)}, as a file "
        "and as a folder. Check the URI, or upload the model there."
    )


def _fetch_folder(
    bucket: Bucket, key: str, listing: Listing, spec: Model, cache: Cache, used: set[Object]
) -> Path:
    uri = bucket.uri(key)
    _refuse_folder_without_model(uri, listing, spec)
    skipped = unwanted_versions(listing, spec)

    def needed(objects: Listing) -> Listing:
        prefixes = tuple(f"{folder}/" for folder in skipped)
        return {name: each for name, each in objects.items() if not name.startswith(prefixes)}

    wanted = needed(listing)
    if not skipped:  # Those may yet be needed, in place of a version that does not load.
        used.update(wanted.values())
    files = cache.files({name: bucket.file(each) for name, each in wanted.items()}, uri=uri)

    def fill(folder: Path) -> None:
        if needed(bucket.list(key)) != wanted:  # Or an old graph might get new weights.
            raise Changed(uri)
        link_into(folder, files)
        for version in skipped:
            (folder / version).mkdir(parents=True)
        folder.with_name(LISTING_NOTE).write_text(json.dumps({"folder": key, "objects": listing}))

    return cache.folder([key, listing, {name: path.name for name, path in files.items()}], fill)


def _refuse_folder_without_model(uri: str, listing: Listing, spec: Model) -> None:
    size = sum(each.size for each in listing.values())
    has_model = spec.file or any(
        is_model(name) or "config.pbtxt" in name or may_be_table_model(name) for name in listing
    )
    may_be_built = fallbacks(listing) or any(map(may_be_translated_file, listing))
    if not (has_model or may_be_built or spec.entrypoint) and size > _WORTH_A_LOOK_BYTES:
        raise ModelNotFound(
            f"{uri} holds {describe_absence()}. Its files are: {listed(sorted(listing))}. "
            f"Point the URI at an archive among them, or export the model to {DEFAULT.name} and "
            "upload that. Name a model's .json, .txt or .bin file in spec.model.file."
        )
