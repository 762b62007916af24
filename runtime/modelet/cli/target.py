"""What a command's TARGET and overriding flags ask for."""

import os
from dataclasses import dataclass
from pathlib import Path

from modelet.errors import InvalidSpec, listed
from modelet.spec import InferenceService, read_services
from modelet.spec.handoff import GpuSettings
from modelet.spec.model import Model
from modelet.spec.uri import HttpUri, LocalPath

_RESOURCE_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Target:
    name: str
    model: Model
    gpu: GpuSettings | None


def read_target(
    target: str, *, name: str | None, model_uri: str | None, device: str | None
) -> Target:
    gpu = None
    if "://" not in target and target.lower().endswith(_RESOURCE_SUFFIXES):
        service = _only_service(Path(target))
        model, default_name = _located(service.spec.model, target, model_uri), service.model_name
        if asked := service.spec.gpu:
            gpu = GpuSettings(count=asked.count, allowCpuFallback=asked.allow_cpu_fallback)
    elif model_uri is not None:
        raise InvalidSpec(
            f"--model-uri replaces the URI in an InferenceService file, but {target} is a model. "
            "Give only one of the two."
        )
    else:
        model = Model.parse({"uri": target})
        default_name = _name_from_uri(model)

    if device == "cpu":
        gpu = None
    elif device == "cuda":
        gpu = GpuSettings(count=gpu.count if gpu else 1, allowCpuFallback=False)
    name = default_name if name is None else name
    return Target(name, Model.parse({**model.as_written(), "name": name}), gpu)


def _only_service(file: Path) -> InferenceService:
    services = read_services(file)
    if len(services) > 1:
        raise InvalidSpec(
            f"{file} holds the services {listed(each.metadata.name for each in services)}, "
            "but a server runs one. Put it in a file of its own."
        )
    return services[0]


def _located(model: Model, file: str, override: str | None) -> Model:
    fields = model.as_written()
    if override is not None:
        fields["uri"] = override
        if Path(override).is_file():
            fields.pop("file", None)
    elif isinstance(model.source, LocalPath):
        fields["uri"] = str(Path(file).parent / Path(model.uri).expanduser())
    return Model.parse(fields)


def _name_from_uri(model: Model) -> str:
    source = model.source
    if isinstance(source, HttpUri):
        return Path(source.filename).stem or "model"
    # Not resolve(): a link's own name is the one that the user knows.
    path = Path(os.path.abspath(source.path))  # noqa: PTH100
    return (path.name if path.is_dir() else path.stem) or "model"
