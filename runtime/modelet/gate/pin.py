"""Holds all of a revision's pods to the bytes that its first one got."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from modelet.adapters.folder import ModelFolder
from modelet.errors import ModelNotFound, PinLost
from modelet.formats import side_files
from modelet.loading.sources import ModelSource
from modelet.packages import Packages
from modelet.serving.triton.config import CONFIG_FILE
from modelet.spec.pod_api import Pin
from modelet.storage.adapter_files import UNDIGESTED_FOLDER, is_digested
from modelet.storage.digest import digest_of
from modelet.storage.files import ModelFiles, reading, shown_uri

if TYPE_CHECKING:
    from modelet.serving.catalog import Catalog


def apply_pin(pin: Pin | None, sources: Sequence[ModelSource]) -> list[ModelSource]:
    newest = pin.newest if pin else {}
    return [replace(each, newest=newest.get(each.name)) for each in sources]


def pin_of(
    sources: Sequence[ModelSource],
    locators: list[dict[str, str]],
    loaded: "Catalog | None" = None,
    *,
    packages: Packages | None = None,
) -> Pin:
    """A model that is polled is meant to change, so it is left out.

    Of a version that is `loaded`, the bytes that it was loaded from count.
    """
    digests, of_adapters, newest = [], [], {}
    for source in sources:
        if source.is_ensemble:
            with reading(shown_uri(source.spec)):
                files_of_ensemble = {name: source.root / name for name in _config_files(source)}
                digests += [source.name, *_listing(files_of_ensemble)]
            continue
        if source.policy.poll_seconds:
            continue
        present = source.list_versions()
        if source.versioned and present:
            newest[source.name] = max(present)
        for version in sorted(source.policy.choose(present)):
            files = (loaded and _loaded_from(loaded, source, version)) or _open(source, version)
            digests.append(f"{source.name} {version} {files.digest if files else 'no model'}")
            with reading(shown_uri(source.spec)):
                beside = _beside(source, files) if files else {}
                digests += _listing(beside)
                if files and source.spec.adapter:
                    of_adapters += [f"{source.name} {version}", *_listing(_undigested(files))]
    return Pin(
        digest=_sha256(digests),
        locators=locators if any(locators) else [],
        newest=newest,
        adapter_digest=_sha256(of_adapters) if of_adapters else None,
        packages_digest=packages.digest if packages else None,
        packages=packages.pack() if packages else None,
    )


def require_pinned(pin: Pin, found: Pin, sources: Sequence[ModelSource]) -> None:
    if pin.packages_digest not in (None, found.packages_digest):
        raise PinLost(
            "The index no longer gives the versions of spec.runtime.packages that this revision's "
            "first pod got, so the present ones are tried as a new revision."
        )
    if not pin.admits(found):
        uris = ", ".join(dict.fromkeys(shown_uri(each.spec) for each in sources))
        raise PinLost(
            f"{uris} no longer holds the bytes that this revision's first pod got, so they are "
            "tried as a new revision. Give each model a URI of its own, or set spec.model.digest."
        )


def _loaded_from(catalog: "Catalog", source: ModelSource, version: int) -> ModelFiles | None:
    from modelet.serving.version import ModelVersion  # Which the init container does without.

    model = catalog.entry(source.name).loaded.get(version)
    return model.files if isinstance(model, ModelVersion) else None


def _open(source: ModelSource, version: int) -> ModelFiles | None:
    try:
        return source.store.open(version, source.spec, lambda: None)
    except ModelNotFound:
        if not source.versioned:
            raise
        return None  # The server passes over such a version, and says so in status.


def _beside(source: ModelSource, files: ModelFiles) -> dict[str, Path]:
    """What shapes its answers and is outside its digest: by a lone file, or shared by versions."""
    spec, folder = source.spec, ModelFolder(files)
    names = spec.named_files
    if files.root.is_file():
        names += side_files(files.root, uri=shown_uri(spec))
    names += _config_files(source)
    if spec.adapter:
        names += filter(is_digested, folder.adapter_files())
    if spec.adapter and spec.adapter.runs_python:
        names += [file.name for place in folder.places for file in place.glob("*.py")]
    found = {name: file for name in names if (file := folder.find(name))}
    return {name: file for name, file in found.items() if not file.is_relative_to(files.root)}


def _config_files(source: ModelSource) -> list[str]:
    if not source.triton:
        return []
    labels = (each.label_filename for each in source.triton.outputs.values())
    return [CONFIG_FILE, *filter(None, labels)]


def _undigested(files: ModelFiles) -> dict[str, Path]:
    folder = ModelFolder(files)
    found = {name: file for name in folder.adapter_files() if (file := folder.find(name))}
    return {
        name: file
        for name, file in found.items()
        if not is_digested(name) or UNDIGESTED_FOLDER in file.parts
    }


def _listing(files: dict[str, Path]) -> list[str]:
    return [f"{name} {digest_of(files[name])}" for name in sorted(files)]


def _sha256(lines: list[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
