"""Folders and buckets that whole files are written to. A reader never sees a part of one."""

import errno
import os
import posixpath
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from modelet.errors import AccessDenied, StoreUnreachable
from modelet.spec.uri import BucketUri

Put = Callable[[str, bytes], None]
"""Writes a file at a path below the destination. It blocks, and raises a StartupError."""

_PASSING_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE)


def open_destination(place: Path | BucketUri) -> Put:
    """Raises a StartupError for a wrong setting, but not for a store that is down or full."""
    if isinstance(place, BucketUri):
        return _open_bucket(place)
    try:
        place.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=place).close()
    except OSError as error:
        if error.errno not in _PASSING_FAULTS:
            raise AccessDenied(
                f"Cannot write to {place}: {error.strerror}. Name a folder that this user may "
                "write to. For a claim, set spec.pod.securityContext.fsGroup to its group."
            ) from error
    return partial(_put_in_folder, place)


def _open_bucket(bucket: BucketUri) -> Put:
    from modelet.storage.stores.buckets.clients import connect
    from modelet.storage.stores.buckets.failures import explained

    store = connect(bucket, uploading=True)

    def put(name: str, content: bytes) -> None:
        with explained(bucket, str(bucket)):
            # In one request, as a killed process would leave the parts of several to be paid for.
            store.put(posixpath.join(bucket.path.strip("/"), name), content, use_multipart=False)

    return put


def _put_in_folder(folder: Path, name: str, content: bytes) -> None:
    file = folder / name
    unfinished = file.with_name(f".{file.name}.part")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())  # Or a node's crash could leave it empty under its name.
        unfinished.replace(file)
    except OSError as error:
        with suppress(OSError):
            unfinished.unlink()
        raise StoreUnreachable(f"Cannot write to {folder}: {error.strerror}.") from error
