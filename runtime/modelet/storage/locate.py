"""Where each kind of URI leaves its files on this machine.

Each store is imported only when a model needs it, as a local file must not wait for them.
"""

import logging
import os
from pathlib import Path

from modelet.errors import FetchFailed, ModelNotFound, StoreUnreachable
from modelet.spec.model import Model
from modelet.spec.pod_api import mount_point
from modelet.spec.uri import (
    BucketUri,
    ClaimUri,
    ConfigMapUri,
    FileUri,
    HttpUri,
    HubUri,
    LocalPath,
    OciUri,
)
from modelet.storage.files import is_archive, reading, shown_uri

logger = logging.getLogger(__name__)


def fetch(model: Model) -> Path:
    """Off the cluster: the model's file or folder, which for a remote one is in the user's cache.

    Of a bucket's numbered versions, it has the files of those that the policy picks.
    """
    source = model.source
    if isinstance(source, ClaimUri | ConfigMapUri):
        raise ModelNotFound(
            f"The model is in the volume {source.name!r}, which only a pod can mount. "
            "Pass --model-uri with the path of a local copy."
        )
    return _fetch(model, Path(source.path) if isinstance(source, LocalPath | FileUri) else None)


def fetch_into(model: Model, staging: Path, locator: dict[str, str] | None = None) -> Path:
    """In a pod's init container: like `fetch`, with all that is fetched kept in `staging`.

    The `locator` is followed while the store still honours it, and then says what was fetched.
    """
    staging.mkdir(exist_ok=True)
    local: Path | None = None
    match source := model.source:
        case ConfigMapUri():
            local = _copy_keys(Path(mount_point(source)), staging / "keys") / source.path
        case ClaimUri():
            local = Path(mount_point(source), source.path)
        case LocalPath() | FileUri():
            local = Path(source.path)
    try:
        root = _fetch(model, local, staging, locator)
    except (ModelNotFound, FetchFailed) as error:
        if not locator or isinstance(error, StoreUnreachable):
            raise
        # Reading an old version may take a right that reading the present one does not.
        logger.warning("Taking the present model, as the pinned one cannot be had. %s", error)
        locator.clear()
        root = _fetch(model, local, staging, locator)
    (staging / "root").write_bytes(bytes(root))
    return root


def fetched_root(staging: Path) -> Path:
    """In a pod's serving container: what `fetch_into` gave, however often it restarts."""
    return Path(os.fsdecode((staging / "root").read_bytes()))


def _fetch(
    model: Model,
    local: Path | None,
    staging: Path | None = None,
    locator: dict[str, str] | None = None,
) -> Path:
    with reading(shown_uri(model)):
        if local and not is_archive(local):
            return local

    from modelet.storage.cache import Cache
    from modelet.storage.remote import starting_over

    cache = Cache(staging) if staging else Cache.of_user()

    def attempt() -> Path:
        found = dict(locator or {})  # A try that starts over must leave nothing behind.
        root = from_store(found)
        if locator is not None:
            locator.update(found)
        return root

    def from_store(found: dict[str, str]) -> Path:
        match source := model.source:
            case HttpUri():
                from modelet.storage.stores import http

                return http.fetch(source, model, cache)
            case HubUri():
                from modelet.storage.stores.hub import download as hub

                return hub.fetch(source, model, cache, found)
            case BucketUri():
                from modelet.storage.stores.buckets import download as buckets

                return buckets.fetch(source, model, cache, None if locator is None else found)
            case OciUri():
                from modelet.storage.stores.oci import download as oci

                return oci.fetch(source, model, cache, found)
        from modelet.storage.archives import unpack_local

        assert local
        return unpack_local(local, model, cache)

    with cache.writing(shown_uri(model)):
        return starting_over(attempt)


def _copy_keys(config_map: Path, copy: Path) -> Path:
    """The kubelet rewrites a mounted ConfigMap in place, but a pod must keep its model."""
    copy.mkdir(exist_ok=True)
    for key in config_map.iterdir():
        if key.is_file():
            (copy / key.name).write_bytes(key.read_bytes())
    return copy
