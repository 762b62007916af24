"""A bare model goes into a service that exists, which keeps all that is not about the old files."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

from modelet.cli.deploy.adapter_swap import model_settings, replacement, require_agreement
from modelet.cli.deploy.claim import let_pods_apart
from modelet.cli.deploy.kubectl import Manifest, say
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.package import Package
from modelet.cli.deploy.uploads import holders_of
from modelet.cli.description import Description, describe
from modelet.cli.models import find_sources
from modelet.cli.needed_packages import packages_for
from modelet.cli.target import Target, target_of
from modelet.errors import InvalidSpec, listed
from modelet.formats import format_of_name, is_fallback, model_suffix, translated_files
from modelet.serving.catalog import Catalog
from modelet.spec import InferenceService
from modelet.spec.model import Model
from modelet.spec.normalize import as_stored
from modelet.spec.packages import name_in, with_packages
from modelet.spec.uri import ClaimUri, ConfigMapUri, LocalPath
from modelet.storage import fetch


def swap_model(
    settings: Manifest, bare: Target, options: DeployOptions
) -> tuple[Manifest, Catalog | None]:
    """The resource with the new model, which is loaded here as its pods will load it."""
    resource = deepcopy(settings)
    spec, (model,) = resource["spec"], bare.models
    keep_adapter = options.keep_adapter
    may_load = options.load and not isinstance(model.source, ClaimUri | ConfigMapUri)
    if keep_adapter is False and not may_load:
        raise InvalidSpec(
            "--replace-adapter takes the adapter from the model's files, so it cannot apply with "
            "--no-load, or to a model that only the cluster can read."
        )

    fields = _model_to_replace(spec, bare.name)
    for key in ("file", "digest", "normalizer"):
        fields.pop(key, None)
    fields |= model.as_written()
    is_file = model_suffix(model.uri) or translated_files([Path(model.uri)])
    if is_file and not model.entrypoint and fields.pop("entrypoint", None):
        fields.pop("format", None)  # A model's file takes the place of a Python model.
    elif "entrypoint" in fields and "format" in fields:
        fields["format"] = "Python"
    if "versions" in fields:
        is_known = may_load or isinstance(model.source, LocalPath)
        _fit_versions(fields, has_some=find_sources(bare)[0].versioned if is_known else not is_file)

    if may_load or isinstance(model.source, LocalPath):
        _repin(spec, Model.parse(as_stored(fields)), options)
    target = replace(target_of(InferenceService.parse(settings), Path()), gpu=None)
    target = replace(target, packages=spec.get("runtime", {}).get("packages", ()))

    def described(*, detecting: bool) -> Description:
        without = ("format", "adapter", "checks", "checksFile") if detecting else ("format",)
        kept = {key: fields[key] for key in fields if key not in without}
        wanted = replace(target, models=[Model.parse(as_stored(kept))], is_bare=detecting)
        return describe(wanted, name=target.name, may_load=may_load)

    if keep_adapter is None and (inherited := model_settings(fields.get("adapter", {}))):
        with _quietly():
            require_agreement(inherited, described(detecting=True).catalog)
    elif keep_adapter is False:
        with _quietly():
            adapter = replacement(fields.pop("adapter", {}), described(detecting=True))
        fields |= {"adapter": adapter} if adapter else {}
    new = described(detecting=False)
    fields["uri"] = new.model["uri"]
    if new.digest:
        fields["digest"] = new.digest
    path, is_stale = model.file or model.uri, "format" in fields and "entrypoint" not in fields
    if "format" in new.model:
        fields["format"] = new.model["format"]
    elif is_stale and new.catalog:
        fields["format"] = new.catalog.first.format
    elif is_stale and (Path(model.uri).is_dir() or translated_files([Path(model.uri)])):
        likely = Package(Path(model.uri), model.file).likely_formats
        fields["format"] = next(iter(likely), format_of_name(path).name)
    elif is_stale and (model_suffix(path) or is_fallback(path)):
        fields["format"] = format_of_name(path).name
    let_pods_apart(spec, but_for=holders_of(spec))
    if canary := spec.get("canary"):
        say(f"Note: The canary stays, and answers {canary['percent']}% of the requests.")
    return resource, new.catalog


def _repin(spec: Manifest, model: Model, options: DeployOptions) -> None:
    """The new model's releases take the place of the old one's, but not of those in a flag."""
    root = Path(model.uri) if isinstance(model.source, LocalPath) else fetch(model)
    present = spec.get("runtime", {}).get("packages", ())
    names = set(map(name_in, present))
    needed = [each for each in packages_for(model, root) if "==" in each or each not in names]
    if needed:
        packages = with_packages(present, with_packages(needed, options.packages))
        spec.setdefault("runtime", {})["packages"] = packages


def _model_to_replace(spec: Manifest, name: str) -> Manifest:
    models: list[Manifest] = spec.get("models") or [spec["model"]]
    for model in models:
        if len(models) == 1 or model["name"] == name:
            return model
    raise InvalidSpec(
        f"The service has the models {listed(each['name'] for each in models)}, and none is named "
        f"{name!r}. Name the file or folder after the one that it replaces."
    )


def _fit_versions(fields: Manifest, *, has_some: bool) -> None:
    """Leaves as much of `versions` as can have an effect at the new URI."""
    versions = fields.pop("versions")
    unpolled = {key: versions[key] for key in versions if key != "pollSeconds"}
    is_upload = "://" not in fields["uri"]
    for candidate in (unpolled if is_upload else versions, unpolled):
        with suppress(InvalidSpec):
            Model.parse({"uri": fields["uri"], "versions": candidate})
            if has_some and candidate:
                fields["versions"] = candidate
            return


@contextmanager
def _quietly() -> Iterator[None]:
    """A load without the service's adapter would warn of things that will not be deployed."""
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
