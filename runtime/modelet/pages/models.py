"""What the pages are told of a server's models. Only the pages read it, so it is no public API."""

from dataclasses import dataclass

from modelet.pages.forms import Form, forms_of, task_title
from modelet.serving.catalog import Catalog, Entry
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import ServedPipeline
from modelet.serving.version import ModelVersion


@dataclass(frozen=True)
class Summary:
    name: str
    task: str | None = None
    format: str | None = None
    """Both are None while no version is loaded."""


@dataclass(frozen=True)
class Listing:
    models: list[Summary]
    needs_token: bool


@dataclass(frozen=True)
class Version:
    number: str
    """As text, since a browser would round a long one."""
    labels: list[str]
    is_default: bool


@dataclass(frozen=True)
class Description:
    """Of one version."""

    name: str
    task: str
    format: str
    version: str
    digest: str
    device: str | None
    steps: list[str]
    """A pipeline has its steps' models, and no device of its own."""
    versions: list[Version]
    """All that are loaded, highest first."""
    forms: list[Form]
    """The one that a newcomer would want comes first."""


def list_models(catalog: Catalog, needs_token: bool) -> Listing:
    found = ((name, catalog.get(name)) for name in catalog.entries)
    models = [Summary(name, task_title(m), m.format) if m else Summary(name) for name, m in found]
    return Listing(models, needs_token)


def describe_model(model: ServedModel, entry: Entry) -> Description:
    versions = [
        Version(
            str(number),
            [label for label, labelled in entry.labels.items() if labelled == number],
            number == entry.default,
        )
        for number in sorted(entry.loaded, reverse=True)
    ]
    return Description(
        name=model.name,
        task=task_title(model),
        format=model.format,
        version=str(model.version),
        digest=model.digest,
        device=model.hardware.device if isinstance(model, ModelVersion) else None,
        steps=[each.model.name for each in model.steps]
        if isinstance(model, ServedPipeline)
        else [],
        versions=versions,
        forms=forms_of(model),
    )
