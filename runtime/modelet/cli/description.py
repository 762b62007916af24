"""The resource for a bare model: it serves just as `modelet serve` does with no file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from modelet.cli.inspect.report import adapter_notes
from modelet.cli.models import load
from modelet.cli.names import require_resource_name, resource_name
from modelet.cli.needed_packages import lacking_here, packages_for
from modelet.cli.target import Target
from modelet.errors import InvalidSpec, listed
from modelet.formats import side_files
from modelet.serving.catalog import Catalog
from modelet.spec.formats import SUPPORT, TWO_IMAGES, format_to_declare, images_for
from modelet.spec.group import API_VERSION, KIND
from modelet.spec.packages import with_packages
from modelet.spec.uri import ClaimUri, ConfigMapUri, LocalPath
from modelet.storage import fetch


@dataclass(frozen=True)
class Description:
    name: str
    model: dict[str, Any]
    """`spec.model`."""
    catalog: Catalog | None = None
    """None if the model was not loaded."""
    notes: list[str] = field(default_factory=list)
    """What could not be worked out."""
    digest: str | None = None
    """None where it cannot be pinned."""
    packages: Sequence[str] = ()
    """`spec.runtime.packages`."""

    @property
    def resource(self) -> dict[str, Any]:
        runtime = {"runtime": {"packages": [*self.packages]}} if self.packages else {}
        return {
            "apiVersion": API_VERSION,
            "kind": KIND,
            "metadata": {"name": self.name},
            "spec": {"model": self.model, **runtime},
        }


def describe(target: Target, *, name: str | None, may_load: bool = True) -> Description:
    (model,) = target.models
    resource = require_resource_name(name) if name else resource_name(target.name)
    fields = model.as_written()
    if isinstance(model.source, LocalPath):
        # Not resolve(): a link may be moved on to the next model.
        fields["uri"] = os.path.abspath(model.uri)  # noqa: PTH100
    if not may_load or isinstance(model.source, ClaimUri | ConfigMapUri):
        names = ", ".join(name for name, support in SUPPORT.items() if support.image)
        note = (
            f"The model was not read. Set format if it is one of {names}, and adapter if it "
            "needs one."
        )
        is_local = isinstance(model.source, LocalPath)
        needed = packages_for(model, Path(model.uri)) if is_local else []
        packages = with_packages(needed, target.packages)
        return Description(resource, fields, notes=[note], packages=packages)

    root = fetch(model)
    needed = packages_for(model, root)
    here = with_packages(lacking_here(needed), target.packages)
    catalog = load(replace(target, name=name or target.name, packages=here), [root])
    packages = with_packages(needed, target.packages)
    loaded = list(catalog.versions())
    has_own_image = target.spec and target.spec.runtime.image
    if len(images_for(each.files.format for each in loaded)) > 1 and not has_own_image:
        raise InvalidSpec(f"A cluster cannot serve these models together, as {TWO_IMAGES}.")
    if declared := format_to_declare(each.files.format for each in loaded):
        fields["format"] = declared
    first = catalog.first_version
    if first.source.root != root:
        adapted = dict.fromkeys(each.name for each in loaded if each.adapter)
        note = (
            f"Models of one folder cannot each have an adapter, so {listed(adapted)} will take "
            "only tensors. List them in spec.models to give them one."
        )
        return Description(resource, fields, catalog, [note] if adapted else [], packages=packages)
    if first.adapter and first.source.versioned:
        # Each version has labels and settings of its own, which this one's must not overrule.
        fields["adapter"] = first.adapter.wanted.as_written()
        fields["adapter"].get("output", {}).get("classification", {}).pop("labels", None)
    elif first.adapter:
        fields["adapter"] = first.adapter.spec.as_written()
    # Its URLs stay those that `modelet serve` gave it.
    if first.name == target.name != resource and not name:
        fields = {"name": first.name, **fields}
    # A folder of versions is left free to grow, and a file's digest does not cover side files.
    is_open = first.source.versioned or (root.is_file() and side_files(root, uri=root.name))
    digest = None if is_open else first.files.digest
    notes = [*first.notes, *adapter_notes(first)]
    return Description(resource, fields, catalog, notes, digest, packages)
