"""What a URI turned out to hold: one model, its numbered versions, or a folder of models."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from modelet.errors import InvalidSpec, ModelNotFound, StartupError, listed
from modelet.formats import FORMATS
from modelet.serving.source import SourceInfo
from modelet.serving.triton.config import CONFIG_FILE, TritonConfig
from modelet.spec.model import Model
from modelet.spec.names import NOT_IN_MODEL_NAME
from modelet.spec.uri import BucketUri
from modelet.storage.files import holds_module, likely_format, reading, shown_uri, verify_digest
from modelet.storage.layout import (
    also_counted,
    holds_a_model,
    model_folders,
    refuse_mixed_layouts,
    version_folders,
)
from modelet.storage.versions import FolderVersions, OnlyVersion, VersionStore

if TYPE_CHECKING:
    from modelet.storage.stores.buckets.versions import BucketVersions

logger = logging.getLogger(__name__)

_FOR_ONE_MODEL = ("name", "orderedInputNodes", "orderedOutputNodes", "signatures", "checks")
_FOR_AN_ENSEMBLE = {"name", "uri", "digest", "checks"}


@dataclass(frozen=True, kw_only=True)
class ModelSource(SourceInfo):
    """Where one model's versions are, and how to serve them."""

    labels_may_wait: bool = False
    """Whether a label may name a version that is not there yet."""
    newest: int | None = None
    """Higher versions are passed over, as the revision's first pod did not have them."""
    bucket: "BucketVersions | None" = field(default=None, compare=False)
    """Where the versions really are, if `root` has only those that were wanted at first."""

    @cached_property
    def store(self) -> VersionStore:
        if not self.versioned:
            return OnlyVersion(self.root)
        return self.bucket or FolderVersions(self.root, self.name)

    def list_versions(self) -> set[int]:
        """The versions that are there to choose from."""
        present = self.store.list_versions(polling=bool(self.policy.poll_seconds))
        return {each for each in present if self.newest is None or each <= self.newest}

    def loads_like(self, other: SourceInfo) -> bool:
        """Whether a version that was loaded from one also serves for the other."""
        if self is other:
            return True
        ours, theirs = (each.spec.model_dump(exclude={"versions"}) for each in (self, other))
        return (self.root, ours, self.triton) == (other.root, theirs, other.triton)


def discover(default_name: str, spec: Model, root: Path) -> list[ModelSource]:
    """`root` is where `fetch` left the files of `spec.uri`."""
    with reading(shown_uri(spec)):
        found = _find(default_name, spec, root)
        sources = [_with_bucket(_configured(each, root), root) for each in found]
    for source in sources:
        if NOT_IN_MODEL_NAME.search(source.name):
            raise InvalidSpec(
                f"The model name {source.name!r} cannot be part of URLs, for which it must be "
                f"UTF-8 with no '/' or ':'. Rename its folder, and any name in its {CONFIG_FILE}."
            )
    if ignored := {key for each in sources if each.triton for key in each.triton.ignored}:
        logger.info(
            "These keys of %s only tune Triton, and are ignored: %s. "
            "spec.model.inference and spec.gpu tune Modelet.",
            *(CONFIG_FILE, ", ".join(sorted(ignored))),
        )
    return sources


def import_backend_ahead(sources: Sequence[ModelSource]) -> None:
    """The first worker process can do that while the server imports the rest of itself."""
    from modelet.workers.forked import FIRST_WORKER

    first = next((each for each in sources if not each.is_ensemble), None)
    if not first or first.packages or first.spec.entrypoint or first.spec.allow_pickle:
        return
    with suppress(StartupError, OSError):  # The load says what is wrong.
        folders = version_folders(first.root) if first.versioned else {}
        root = folders[max(folders)] if folders else first.root
        FIRST_WORKER.import_ahead(FORMATS[likely_format(root, first.spec)].backend)


def _with_bucket(source: ModelSource, root: Path) -> ModelSource:
    """A digest has brought all the versions, and allows no others."""
    uri = source.spec.source
    if not isinstance(uri, BucketUri) or not source.versioned or source.spec.digest:
        return source
    if source.is_ensemble:  # Its versions hold nothing.
        return source
    from modelet.storage.stores.buckets.versions import BucketVersions

    return replace(source, bucket=BucketVersions.of_fetched(uri, root, source.root))


def _configured(source: ModelSource, root: Path) -> ModelSource:
    if source.spec.entrypoint or not (source.root / CONFIG_FILE).is_file():
        return source
    from modelet.loading.triton.config_file import read_config

    config = read_config(source.root)
    if source.root != root and config.name not in ("", source.name):
        raise config.refusal(f"name is {config.name!r}, but it must be that of its folder.")
    if config.pipeline:
        _refuse_model_fields(config, source.spec, is_shared=source.root != root)
        source = replace(source, versioned=True)
    return replace(
        source,
        name=source.spec.name or config.name or source.name,
        spec=config.fill(source.spec, versioned=source.versioned),
        triton=config,
    )


def _refuse_model_fields(config: TritonConfig, spec: Model, *, is_shared: bool) -> None:
    """What is set for a whole folder of models is for those that are no ensembles."""
    fields = ["checksFile"] if is_shared else spec.as_written().keys() - _FOR_AN_ENSEMBLE
    if idle := [each for each in sorted(fields) if each in spec.as_written()]:
        raise config.refusal(f"an ensemble has no model of its own, so remove {listed(idle)}.")


def _find(default_name: str, spec: Model, root: Path) -> list[ModelSource]:
    name, uri = spec.name or default_name, shown_uri(spec)
    members, versioned = _python_layout(root, spec) if spec.entrypoint else _layout(root, spec)
    if spec.digest and (versioned or members):
        verify_digest(root, spec)
    if members:
        if single := [each for each in _FOR_ONE_MODEL if spec.as_written().get(each)]:
            raise InvalidSpec(
                f"{uri} is a folder of models ({listed(each.name for each in members)}), which are "
                f"named after their folders, so {listed(single)} cannot apply. Point the URI at "
                "one model, or list them in spec.models."
            )
        # The format has picked the image, and each image runs ONNX too.
        shared = spec.model_copy(update={"format": None})
        return [ModelSource(each.name, shared, each, versioned=True) for each in members]
    if not versioned and spec.versions and root.exists():
        raise InvalidSpec(
            f"{uri} holds no numbered folders, so versions has no effect. Put the model in "
            "a folder such as 1/, or remove versions."
        )
    return [ModelSource(name, spec, root, versioned)]


def _layout(root: Path, spec: Model) -> tuple[list[Path], bool]:
    """The folders of its models if it holds several, and whether it holds numbered versions."""
    also = also_counted(root) if root.is_dir() and not spec.file else None
    flat = (
        not root.is_dir()
        or holds_a_model(root, also=also)
        or bool(spec.file and (root / spec.file).exists())
    )
    members = [] if flat else model_folders(root, also=also)
    versioned = not flat and not members and bool(version_folders(root))
    if root.is_dir() and not spec.file:
        refuse_mixed_layouts(root, has_members=bool(members), also=also)
    return members, versioned


def _python_layout(root: Path, spec: Model) -> tuple[list[Path], bool]:
    """An entrypoint names one model, and only its module shows where that is."""
    versions = version_folders(root) if root.is_dir() else {}
    is_flat = holds_module(root, spec)
    if is_flat and any(holds_module(each, spec) for each in versions.values()):
        raise ModelNotFound(
            f"{shown_uri(spec)} holds {spec.module_files[0]} both at its top and in numbered "
            "versions. Move the top one into a numbered folder."
        )
    return [], bool(versions) and not is_flat
