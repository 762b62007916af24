"""The document at `/info`."""

from functools import cache
from importlib.metadata import version

from modelet.protocols.texts.fields import MAX_TEXTS
from modelet.protocols.texts.lookup import repository_of, task_of
from modelet.protocols.texts.tasks import classes_of, reader_of
from modelet.serving.model import ServedModel

_version = cache(version)


def info(model: ServedModel) -> dict[str, object]:
    assert model.adapter
    settings, limit = model.settings, reader_of(model).settings.max_tokens
    assert limit
    outputs = model.adapter.signature.outputs.values()
    return {
        "model_id": repository_of(model) or model.name,
        "model_sha": None,
        "served_model_name": model.name,
        "model_dtype": next(each.dtype.name for each in outputs if each.dtype.kind == "f"),
        "model_type": {task_of(model): _details(model)},
        "max_concurrent_requests": settings.max_queue_size,
        "max_input_length": limit,
        "max_batch_tokens": settings.max_batch_size * limit,
        "max_batch_requests": settings.max_batch_size,
        "max_client_batch_size": MAX_TEXTS,
        "auto_truncate": True,
        "tokenization_workers": model.adapter.thread_count,
        "version": _version("modelet"),
        "sha": None,
        "docker_label": None,
    }


def _details(model: ServedModel) -> object:
    assert model.adapter
    if task_of(model) == "embedding":
        pooling = str(model.adapter.bound.meaning["pooling"])
        return {"pooling": "last_token" if pooling == "LastToken" else pooling.lower()}
    labels = classes_of(model).labels
    return {
        "id2label": {str(index): label for index, label in enumerate(labels)},
        "label2id": {label: index for index, label in enumerate(labels)},
    }
