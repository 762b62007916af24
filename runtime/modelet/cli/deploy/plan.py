"""From a TARGET to what must be uploaded and applied. Nothing here touches the cluster."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import mkdtemp

from modelet.cli.deploy.changes import settings_of
from modelet.cli.deploy.claim import ClaimUpload
from modelet.cli.deploy.config_map import ConfigMapUpload, fit_in_config_map
from modelet.cli.deploy.kubectl import Manifest, say
from modelet.cli.deploy.model_swap import swap_model
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.package import gather, whole_folder
from modelet.cli.deploy.sizing import apply_sizes, check_sizes
from modelet.cli.deploy.uploads import StoreUpload, models_of, require_bucket
from modelet.cli.description import describe
from modelet.cli.models import load
from modelet.cli.names import require_resource_name, resource_name
from modelet.cli.target import Target, is_resource_file, read_target, target_of
from modelet.errors import (
    AccessDenied,
    CheckFailed,
    InvalidSignature,
    InvalidSpec,
    StartupError,
    StoreUnreachable,
    listed,
)
from modelet.serving.catalog import Catalog
from modelet.spec import InferenceService
from modelet.spec.files import parse_objects, read_file, services_among
from modelet.spec.formats import format_to_declare
from modelet.spec.group import KIND
from modelet.spec.model import Model
from modelet.spec.normalize import as_stored
from modelet.spec.packages import with_packages
from modelet.spec.storage import storage_in_use
from modelet.spec.uri import FileUri, LocalPath
from modelet.storage.digest import digest_of
from modelet.storage.files import check_digest

Upload = ClaimUpload | ConfigMapUpload | StoreUpload


@dataclass(frozen=True)
class Service:
    resource: Manifest
    uploads: list[Upload]
    catalog: Catalog | None
    """Its models that were loaded here, if the first is among them."""
    is_bare: bool = False
    live: Manifest = field(default_factory=dict)
    """What the cluster had under its name. Empty if it is new."""

    @property
    def name(self) -> str:
        return str(self.resource["metadata"]["name"])


@dataclass(frozen=True)
class Plan:
    services: list[Service]
    others: list[Manifest] = field(default_factory=list)
    """The file's other objects, such as a Secret."""


def name_for(model: str, options: DeployOptions) -> str:
    """Of the service that a bare model goes into."""
    if options.name:
        return require_resource_name(options.name)
    return resource_name(read_target(model).name)


def make_plan(
    target: str, options: DeployOptions, scratch: Path, live: Manifest | None = None
) -> Plan:
    """`live` is the service that a bare model goes into, if that exists."""
    check_sizes(options)
    if options.to:
        require_bucket(options.to)
    if is_resource_file(target):
        plan = _from_file(Path(target), options, scratch)
    else:
        plan = Plan([_from_model(target, options, scratch, live or {})])
    uploads = [upload for service in plan.services for upload in service.uploads]
    if options.to and not uploads:
        raise InvalidSpec("--to is for a local model, and the target names none. Leave it out.")
    return plan


def _from_model(target: str, options: DeployOptions, scratch: Path, live: Manifest) -> Service:
    wanted = read_target(
        target,
        file=options.file,
        entrypoint=options.entrypoint,
        allow_pickle=options.allow_pickle,
        missing_value=options.missing_value,
        normalizer=options.normalizer,
        packages=options.packages,
    )
    # In a resource, file:// is a path in the pod.
    if isinstance(wanted.models[0].source, FileUri):
        options = replace(options, load=False)
    try:
        service = _into(live, wanted, options, scratch) if live else _new(wanted, options, scratch)
    except (AccessDenied, StoreUnreachable) as error:
        raise type(error)(f"{error}\nIf only the cluster can read it, pass --no-load.") from error
    return replace(service, is_bare=True, live=live)


def _new(wanted: Target, options: DeployOptions, scratch: Path) -> Service:
    description = describe(wanted, name=options.name, may_load=options.load)
    for note in description.notes:
        say(f"Note: {note}")
    if description.digest:
        description.model["digest"] = description.digest
    resource = description.resource
    apply_sizes(resource["spec"], options)
    return _with_uploads(resource, Path(), description.catalog, options, scratch)


def _into(live: Manifest, wanted: Target, options: DeployOptions, scratch: Path) -> Service:
    settings = settings_of(live)
    _add_packages(settings, options)
    # Whether it is still needed depends on where an upload goes.
    storage = settings["spec"].pop("storage", {})
    try:
        resource, catalog = swap_model(settings, wanted, options)
        apply_sizes(resource["spec"], options)
        service = _with_uploads(resource, Path(), catalog, options, scratch)
    except (CheckFailed, InvalidSignature, InvalidSpec) as error:
        raise type(error)(
            f"{error}\n{live['metadata']['name']} exists, and a bare model keeps its other "
            "settings. To change them too, deploy a file."
        ) from error
    spec = service.resource["spec"]
    # The cluster refuses a login or an authority that no model has a use for.
    replays = (each.get("replay") for each in models_of(spec))
    uris = [each["uri"] for each in (*models_of(spec), *replays, spec.get("capture")) if each]
    has_packages = bool(spec.get("runtime", {}).get("packages"))
    if storage := storage_in_use(storage, uris, has_packages=has_packages) | spec.get(
        "storage", {}
    ):
        spec["storage"] = storage
    return service


def _add_packages(resource: Manifest, options: DeployOptions) -> None:
    if options.packages:
        runtime = resource["spec"].setdefault("runtime", {})
        runtime["packages"] = with_packages(runtime.get("packages", ()), options.packages)


def _from_file(file: Path, options: DeployOptions, scratch: Path) -> Plan:
    objects = parse_objects(read_file(file), str(file))
    parsed = services_among(objects, file)
    if options.file:
        raise InvalidSpec(f"--file is for a bare model. Set spec.model.file in {file}.")
    if options.allow_pickle or options.missing_value is not None:
        raise InvalidSpec(
            "--allow-pickle and --missing-value are for a bare model. Set spec.model.allowPickle "
            f"or missingValue in {file}."
        )
    if options.normalizer:
        raise InvalidSpec(f"--normalizer is for a bare model. Set spec.model.normalizer in {file}.")
    if options.entrypoint:
        raise InvalidSpec(f"--entrypoint is for a bare model. Set spec.model.entrypoint in {file}.")
    if options.keep_adapter is not None:
        raise InvalidSpec(f"--keep-adapter and --replace-adapter are for a bare model, not {file}.")
    if options.name and len(parsed) > 1:
        raise InvalidSpec(f"{file} holds several services, so --name cannot apply.")
    resources = [as_stored(each) for each in objects if each.get("kind") == KIND]
    services = []
    for resource in resources:
        if options.name:
            resource["metadata"]["name"] = require_resource_name(options.name)
        _add_packages(resource, options)
        apply_sizes(resource["spec"], options)
        service = InferenceService.parse(resource)
        catalog = _load_local(service, file.parent, options)
        if service.spec.canary:
            _warn_of_shared_folder(target_of(service, file.parent).models[0], file.parent)
        services.append(_with_uploads(resource, file.parent, catalog, options, scratch))
    return Plan(services, [each for each in objects if each.get("kind") != KIND])


def _load_local(service: InferenceService, folder: Path, options: DeployOptions) -> Catalog | None:
    target = target_of(service, folder)
    local = [model for model in target.models if isinstance(model.source, LocalPath)]
    if len(local) < len(target.models):  # A pipeline's steps may be among the others.
        target = replace(target, spec=service.spec.model_copy(update={"pipelines": None}))
    # On the CPU, as the GPU is the cluster's.
    return load(replace(target, models=local, gpu=None)) if local and options.load else None


def _with_uploads(
    written: Manifest, folder: Path, catalog: Catalog | None, options: DeployOptions, scratch: Path
) -> Service:
    """Each plain path, which is relative to `folder`, becomes the URI of an upload."""
    resource = deepcopy(written)
    service, spec = InferenceService.parse(resource), resource["spec"]
    models = target_of(service, folder).models
    uploads: list[Upload] = []
    entries = [spec["model"]] if "model" in spec else spec["models"]
    for fields, model in zip(entries, models, strict=True):
        if isinstance(model.source, LocalPath):
            uploads.append(
                upload := _plan_upload(fields, model, service, catalog, options, scratch)
            )
            if isinstance(upload, ClaimUpload):
                upload.keep_pods_together(spec)
    if canary := service.as_canary():
        uploads += _plan_canary(spec["canary"]["model"], canary, folder, uploads, options, scratch)
    if options.secret:
        spec["storage"] = spec.get("storage", {}) | {"secretName": options.secret}
    InferenceService.parse(resource)
    loaded = list(catalog.versions()) if catalog else []
    has_first = loaded and (len(models) == 1 or loaded[0].source.spec.name == models[0].name)
    return Service(resource, uploads, catalog if has_first else None)


def _plan_canary(
    fields: Manifest,
    canary: InferenceService,
    folder: Path,
    stable: list[Upload],
    options: DeployOptions,
    scratch: Path,
) -> list[Upload]:
    """It changes only `fields`, as all else that pods read is the stable revision's too."""
    (model,) = target_of(canary, folder).models
    if not isinstance(model.source, LocalPath):
        return []
    try:
        catalog = _load_local(canary, folder, options)
        upload = _plan_upload(fields, model, canary, catalog, options, scratch)
    except StartupError as error:
        cause = str(error).replace("spec.model", "spec.canary.model")
        raise type(error)(f"The canary is refused. {cause}") from error
    # The affinity of a stable model's claim holds the canary's pods too.
    is_held = any(isinstance(each, ClaimUpload) for each in stable)
    if isinstance(upload, ClaimUpload) and upload.is_for_one_node and not is_held:
        say(
            "Note: One node mounts the canary's claim, so a second canary pod starts only there. "
            "If it needs several, pass --access-mode ReadWriteMany."
        )
    return [upload]


def _warn_of_shared_folder(stable: Model, folder: Path) -> None:
    whole = whole_folder(stable) if isinstance(stable.source, LocalPath) else None
    if whole and folder.resolve().is_relative_to(whole.resolve()):
        say(
            "Note: The stable model's folder is uploaded whole, and holds this file. So any change "
            "to the canary restarts the stable pods. Give that model a folder of its own."
        )


def _plan_upload(
    fields: Manifest,
    model: Model,
    service: InferenceService,
    catalog: Catalog | None,
    options: DeployOptions,
    scratch: Path,
) -> Upload:
    """Points `fields`, which are the model's in the resource, at the upload."""
    if model.versions and model.versions.poll_seconds:
        raise InvalidSpec(
            "An upload never changes, so versions.pollSeconds would find nothing. Remove it, "
            "or keep the versions in a bucket or a claim, and name that in the URI."
        )
    package = gather(model, Path(mkdtemp(dir=scratch)))
    if model.digest and not catalog:
        check_digest(digest_of(Path(model.uri)), model)
    if package.root.is_dir():
        say(f"The model's files are {listed(package.members, limit=5)}.")
    upload: Upload | None = StoreUpload(package, options.to) if options.to else None
    upload = upload or fit_in_config_map(package, service.metadata.name)
    upload = upload or ClaimUpload(package, service, options)
    fields |= {"uri": upload.uri, "digest": upload.digest}
    if package.file:
        fields["file"] = package.file
    loaded = catalog.versions() if catalog else ()
    formats = [each.files.format for each in loaded if each.source.spec.uri == model.uri]
    is_known = catalog or model.entrypoint
    if declared := format_to_declare(formats if is_known else package.likely_formats):
        fields["format"] = declared
    return upload
