"""Puts a local model into a bucket."""

import posixpath
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from threading import Event

from modelet.errors import ModelNotFound
from modelet.formats import is_model, markers, may_be_table_model, may_be_translated_file
from modelet.formats.listing import visible_files
from modelet.spec.uri import BucketUri, parse_uri
from modelet.storage.files import reading
from modelet.storage.progress import progress
from modelet.storage.stores.buckets.clients import connect
from modelet.storage.stores.buckets.failures import explained

_PART_BYTES = 8 * 2**20
_FILES_AT_ONCE = 4
_PARTS_AT_ONCE = 4


def upload(local: Path, uri: str) -> None:
    """A file becomes the object `uri`, or goes into it if that ends in a slash. A folder's files
    go under `uri/`, where other objects are left as they are."""
    target = parse_uri(uri)
    assert isinstance(target, BucketUri), uri  # `modelet deploy` has refused any other.
    with reading(str(local)):
        files = _keys(local, target)
        total = sum(file.stat().st_size for file in files)
    if not files:
        raise ModelNotFound(f"{local} holds no file to upload.")
    store, stop = connect(target, uploading=True), Event()

    with progress(f"Uploading to {target}", total) as advance:

        def parts(file: Path) -> Iterator[bytes]:
            with reading(str(file)), file.open("rb") as stream:
                while part := stream.read(_PART_BYTES):
                    if stop.is_set():
                        raise CancelledError
                    yield part
                    advance(len(part))

        def put(file: Path) -> None:
            is_large = file.stat().st_size > _PART_BYTES
            content = parts(file) if is_large else b"".join(parts(file))
            with explained(target, str(target)):
                store.put(
                    files[file],
                    content,
                    use_multipart=is_large,
                    chunk_size=_PART_BYTES,
                    max_concurrency=_PARTS_AT_ONCE,
                )

        with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
            try:
                # Models go last, so that whoever sees one also finds its weights and labels.
                for rank in sorted(set(map(_rank, files))):
                    list(pool.map(put, [file for file in files if _rank(file) == rank]))
            finally:
                stop.set()


def _rank(file: Path) -> tuple[bool, ...]:
    name = file.name
    return is_model(name), name in markers(), may_be_table_model(name), may_be_translated_file(name)


def _keys(local: Path, target: BucketUri) -> dict[Path, str]:
    key = target.path.strip("/")
    if local.is_dir():
        return {
            file: posixpath.join(key, file.relative_to(local).as_posix())
            for file in visible_files(local)
        }
    is_folder = not key or target.path.endswith("/")
    return {local: posixpath.join(key, local.name) if is_folder else key}
