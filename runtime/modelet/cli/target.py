"""What a command's TARGET and overriding flags ask for."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from modelet.errors import InvalidSpec, ModelNotFound, listed
from modelet.formats import format_of, markers, model_suffix
from modelet.formats.unsupported import explain_unsupported
from modelet.limits import LIMITS
from modelet.spec import read_services
from modelet.spec.model import Model
from modelet.spec.names import NOT_IN_MODEL_NAME
from modelet.spec.packages import with_packages
from modelet.spec.pipeline import Pipeline
from modelet.spec.pod_api import GpuSettings
from modelet.spec.replay import Replay
from modelet.spec.tensorflow import TensorflowServing
from modelet.spec.uri import BucketUri, ClaimUri, HttpUri, HubUri, LocalPath, OciUri, archive_stem
from modelet.storage.files import reading

if TYPE_CHECKING:
    from modelet.spec.resource import InferenceService, Spec

_RESOURCE_SUFFIXES = (".yaml", ".yml", ".json")

_Located = TypeVar("_Located", Model, Replay)


@dataclass(frozen=True)
class Target:
    name: str
    """For a model that has none of its own."""
    models: list[Model]
    gpu: GpuSettings | None = None
    tensorflow: TensorflowServing = field(default_factory=TensorflowServing)
    is_bare: bool = False
    """Whether it is a model or a URI, with no InferenceService to say how to serve it."""
    suggests_outputs: bool = False
    truncates: bool = False
    spec: "Spec | None" = None
    """The whole of it, for what else a cluster would do."""
    packages: Sequence[str] = ()

    @property
    def pipelines(self) -> Sequence[Pipeline]:
        return (self.spec and self.spec.pipelines) or ()

    def without_claimed_records(self) -> "Target":
        """For a server here, which has no claim to capture to either."""
        models = []
        for model in self.models:
            source = model.replay and model.replay.source
            if is_claimed := isinstance(source, ClaimUri):
                print("Only a cluster has replay's claim, so nothing is replayed.", file=sys.stderr)
            models.append(model.model_copy(update={"replay": None}) if is_claimed else model)
        return replace(self, models=models)

    def say_what_is_not_run(self) -> None:
        if self.spec and self.spec.canary:
            print(
                "Only a cluster runs spec.canary, so this is spec.model alone. `modelet check` "
                "checks both.",
                file=sys.stderr,
            )


def read_target(
    target: str,
    *,
    name: str | None = None,
    file: str | None = None,
    entrypoint: str | None = None,
    allow_pickle: bool = False,
    missing_value: float | None = None,
    normalizer: str | None = None,
    truncate: bool = False,
    model_uri: str | None = None,
    device: str | None = None,
    poll_seconds: float | None = None,
    packages: Sequence[str] | None = None,
    service: "InferenceService | None" = None,
) -> Target:
    """`service` is what the file `target` holds, if that has been read already."""
    if service or is_resource_file(target):
        read = target_of(service or only_service(Path(target)), Path(target).parent)
    elif model_uri is not None:
        raise InvalidSpec(
            f"--model-uri replaces the URI in an InferenceService file, but {target} is a model. "
            "Give only one of the two."
        )
    else:
        _refuse_hub_name(target)
        model = Model.parse({"uri": target})
        read = Target(NOT_IN_MODEL_NAME.sub("-", _name_from_uri(model)), [model], is_bare=True)
    if truncate and not read.is_bare:
        raise InvalidSpec(
            "--truncate is for a bare model. Set spec.model.adapter.input.text.truncate in "
            f"{target}."
        )
    for_one = (name, file, model_uri, entrypoint, missing_value, normalizer)
    if len(read.models) > 1 and any(each is not None for each in for_one):
        raise InvalidSpec(
            f"{target} lists several models, so --file, --name and --model-uri cannot apply, "
            "nor can --entrypoint, --missing-value and --normalizer."
        )

    flagged: dict[str, object] = {"allowPickle": True} if allow_pickle else {}
    flagged |= {} if entrypoint is None else {"entrypoint": entrypoint}
    flagged |= {} if missing_value is None else {"missingValue": missing_value}
    flagged |= {} if normalizer is None else {"normalizer": normalizer}
    read = replace(read, models=[Model.parse(each.as_written() | flagged) for each in read.models])
    gpu = read.gpu
    if device == "cpu":
        gpu = None
    elif device == "cuda":
        gpu = GpuSettings(count=gpu.count if gpu else 1, allowCpuFallback=False)
    models = [_overridden(model, name, file, model_uri, poll_seconds) for model in read.models]
    if packages:
        from modelet.spec.pod import Runtime

        runtime = Runtime.parse({"packages": with_packages(read.packages, packages)})
        read = replace(read, packages=runtime.packages)
    return replace(read, models=models, gpu=gpu, truncates=truncate)


def _refuse_hub_name(target: str) -> None:
    """A repository's name and its page are what people have at hand."""
    found = re.fullmatch(r"(https://huggingface\.co/)?(\w[\w.-]*)/(\w[\w.-]*)/?", target)
    if found and (found[1] or not (Path(found[2]).exists() or model_suffix(target))):
        what = "is a web page" if found[1] else "does not exist on this machine"
        raise ModelNotFound(
            f"{target} {what}. For that model on Hugging Face, use hf://{found[2]}/{found[3]}"
        )


def is_resource_file(target: str) -> bool:
    """XGBoost saves its models as JSON too, and Transformers the index of its shards."""
    path = Path(target)
    is_named_so = "://" not in target and target.lower().endswith(_RESOURCE_SUFFIXES)
    with reading(target):
        return is_named_so and not (
            path.name in markers() or format_of(path).is_table or explain_unsupported(path)
        )


def target_of(service: "InferenceService", folder: Path) -> Target:
    """`folder` is that of the service's file. This puts the service's limits in force."""
    models = [_below(folder, model) for model in service.spec.all_models]
    models = [
        each.model_copy(update={"replay": _below(folder, each.replay)}) if each.replay else each
        for each in models
    ]
    gpu = None
    if asked := service.spec.gpu:
        gpu = GpuSettings(count=asked.count, allowCpuFallback=asked.allow_cpu_fallback)
    name, spec = service.metadata.name, service.spec
    LIMITS.follow(spec.limits)
    return Target(
        name, models, gpu, spec.tensorflow_serving, spec=spec, packages=spec.runtime.packages
    )


def _below(folder: Path, located: _Located) -> _Located:
    if not isinstance(located.source, LocalPath):
        return located
    return located.model_copy(update={"uri": str(folder / Path(located.uri).expanduser())})


def only_service(file: Path) -> "InferenceService":
    services = read_services(file)
    if len(services) > 1:
        raise InvalidSpec(
            f"{file} holds the services {listed(each.metadata.name for each in services)}, "
            "but a server runs one. Put it in a file of its own."
        )
    return services[0]


def _overridden(
    model: Model, name: str | None, file: str | None, uri: str | None, poll_seconds: float | None
) -> Model:
    fields = model.as_written()
    if name is not None:
        fields["name"] = name
    if uri is not None:
        fields["uri"] = uri
        if Path(uri).is_file():
            fields.pop("file", None)
    if file is not None:
        fields["file"] = file
    if poll_seconds is not None:
        fields["versions"] = {**fields.get("versions", {}), "pollSeconds": poll_seconds}
    return Model.parse(fields)


def _name_from_uri(model: Model) -> str:
    match source := model.source:
        case HubUri() | OciUri():
            return Path(source.repository).name
        case HttpUri():
            path, is_folder = Path(source.filename), False
        case BucketUri():
            path = Path(source.bucket, source.path)
            is_folder = not model_suffix(path.name) and archive_stem(path.name) is None
        case _:
            # Not resolve(): a link's own name is the one that the user knows.
            path = Path(os.path.abspath(source.path))  # noqa: PTH100
            is_folder = path.is_dir()
    if path.name in markers():
        path, is_folder = path.parent, True
    return (path.name if is_folder else archive_stem(path.name) or path.stem) or "model"
