"""Which model a request means, and whether it is of the kind that the route needs."""

from collections.abc import Collection
from typing import Literal

from modelet.adapters.classification import ClassificationWriter
from modelet.adapters.embedding import EmbeddingWriter
from modelet.errors import InvalidRequest, NotFound, Unsupported, listed, quoted
from modelet.protocols.routes import lease
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec.uri import HubUri
from modelet.transport.http.call import HttpCall

Task = Literal["embedding", "reranker", "classifier"]
"""In the words of Text Embeddings Inference."""

_RELEVANT = "relevant"
_TITLES: dict[Task, str] = {
    "embedding": "a text embedding model",
    "reranker": "a reranker",
    "classifier": "a text classifier",
}
_ROUTES: dict[Task, str] = {
    "embedding": "/v1/embeddings, /embed and /v1/serving",
    "reranker": "/v1/rerank, /v2/rerank, /rerank, /predict and /v1/serving",
    "classifier": "/predict and /v1/serving",
}
_SIDES = {
    "classification": "classes",
    "embedding": "embeddings",
    "image": "images",
    "text": "texts",
    "tokenClassification": "entities, as it is a token classifier",
}


def lease_for(
    call: HttpCall, catalog: Catalog, name: str | None, tasks: Collection[Task]
) -> ServedModel:
    """For a request that will run it."""
    model = lease_of_kind(call, catalog, name, tasks)
    model.require_room()
    return model


def lease_of_kind(
    call: HttpCall, catalog: Catalog, name: str | None, tasks: Collection[Task]
) -> ServedModel:
    """The model of this name, or else the first that is for one of `tasks`."""
    model = lease(call, _find, catalog, name, tasks)
    if "version" in call.params:
        model = lease(call, catalog.find, model.name, int(call.params["version"]))
    if task_of(model) not in tasks:
        raise _wrong_kind(catalog, model, call.path, tasks)
    return model


def task_of(model: ServedModel) -> Task | None:
    """None with Python on either side, as only that code knows what it takes and gives."""
    if not (model.adapter and model.adapter.bound.text):
        return None
    writer = model.adapter.bound.writer
    if isinstance(writer, ClassificationWriter):
        return "classifier" if relevance_column(writer) is None else "reranker"
    return "embedding" if isinstance(writer, EmbeddingWriter) else None


def relevance_column(writer: ClassificationWriter) -> int | None:
    """Two labels may as well be two sentiments, so one of them has to say that it is relevance."""
    if len(writer.labels) > 2:
        return None
    labels = [each.lower() for each in writer.labels]
    return 0 if len(labels) == 1 else labels.index(_RELEVANT) if _RELEVANT in labels else None


def repository_of(model: ServedModel) -> str | None:
    uri = model.source.spec.source
    return uri.repository if isinstance(uri, HubUri) else None


def _find(catalog: Catalog, name: str | None, tasks: Collection[Task]) -> ServedModel:
    if name and name in catalog.entries:
        return catalog.find(name)
    models = catalog.defaults()
    if not name:
        return next((each for each in models if task_of(each) in tasks), None) or catalog.first
    meant = [each for each in models if _goes_by(each, name)]
    if len(meant) > 1:
        raise InvalidRequest(
            f"'model' is {quoted(name)}, which could mean {listed(each.name for each in meant)}. "
            "Name one of those."
        )
    if not meant:
        names = [*catalog.entries, *filter(None, map(repository_of, models))]
        raise NotFound(
            f"There is no model {quoted(name)}. These names work: {listed(dict.fromkeys(names))}. "
            "If callers cannot change theirs, give it to the model with spec.model.name or --name."
        )
    return meant[0]


def _goes_by(model: ServedModel, name: str) -> bool:
    """A copy outside the hub has no owner, so any may stand before its name."""
    name, own = name.lower().removeprefix("hf://"), model.name.lower()
    if repository := repository_of(model):
        return name in (own, repository.lower(), repository.lower().partition("/")[2])
    return name.rpartition("/")[2] == own


def _wrong_kind(
    catalog: Catalog, model: ServedModel, path: str, tasks: Collection[Task]
) -> Unsupported:
    wanted = " or ".join(_TITLES[each] for each in tasks)
    message = f"{path} needs {wanted}, but {model.name!r} {_describe(model)}."
    if able := [each.name for each in catalog.defaults() if task_of(each) in tasks]:
        message += f" These models can answer: {listed(able)}."
    elif "reranker" in tasks and task_of(model) == "classifier":
        message += (
            f" A reranker has one label, or two of which one is {_RELEVANT!r} in "
            "spec.model.adapter.output.classification.labels."
        )
    elif not (model.adapter or model.takes_items or model.format == "Pipeline"):
        hint = model.adapter_hint or ""
        message += f" If it is one, give it an adapter, as `modelet init` does. {hint}".rstrip()
    return Unsupported(message)


def _describe(model: ServedModel) -> str:
    if task := task_of(model):
        return f"is {_TITLES[task]}. It answers {_ROUTES[task]}"
    if model.takes_items:
        return "is a Python model. It answers /v1/serving and :predict"
    if model.format == "Pipeline":
        return "is a pipeline, which takes tensors. It answers /v1/models/NAME:predict"
    if not model.adapter:
        return (
            "takes tensors, as it has no spec.model.adapter. It answers "
            "/v1/models/NAME:predict and the other routes at /docs"
        )
    if model.adapter.python:
        return "has a Python adapter, with objects of its own. It answers /v1/serving"
    sides = model.adapter.spec.as_written()
    takes, gives = (next(iter(sides.get(key) or ["tensors"])) for key in ("input", "output"))
    return (
        f"takes {_SIDES.get(takes, takes)} and gives {_SIDES.get(gives, gives)}. It answers "
        "/v1/serving"
    )
