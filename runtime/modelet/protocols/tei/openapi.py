"""`/embed`, `/rerank`, `/predict` and `/info`."""

from collections.abc import Iterator
from functools import partial

from modelet.protocols.openapi.operation import Operation
from modelet.protocols.openapi.schemas import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    Schema,
    array,
    either,
    record,
)
from modelet.protocols.texts.lookup import task_of
from modelet.serving.model import ServedModel

_SUMMARY = "For clients of Text Embeddings Inference"
_ABOUT = "A long text is cut, unless `truncate` is false. `?model=NAME` picks another model."
_CUT = {"truncate": BOOLEAN, "truncation_direction": {"enum": ["right", "left", "Right", "Left"]}}
_CLASSES = array(record({"score": NUMBER, "label": TEXT}))

_operation = partial(Operation, error=record({"error": TEXT, "error_type": TEXT}))


def operations(model: ServedModel, named: bool) -> Iterator[Operation]:
    """Only for the first model, as these paths name none."""
    if named or not (task := task_of(model)):
        return
    info = record({"model_id": TEXT, "model_type": {"type": "object"}, "max_input_length": INTEGER})
    yield _operation("tei_info", "/info", _SUMMARY, "The model's kind and its limits.", info)
    if task == "embedding":
        options = {"normalize": BOOLEAN, "dimensions": INTEGER, "prompt_name": TEXT}
        request = _request({"inputs": either(TEXT, array(TEXT))}, options)
        yield _post("embed", request, {"inputs": ["It works.", "Good."]}, array(array(NUMBER)))
        return
    if task == "reranker":
        options = {"raw_scores": BOOLEAN, "return_text": BOOLEAN}
        request = _request({"query": TEXT, "texts": array(TEXT)}, options)
        rank = record({"index": INTEGER, "score": NUMBER, "text": TEXT}, optional=["text"])
        example = {"query": "What is red?", "texts": ["The sky.", "A rose."]}
        yield _post("rerank", request, example, array(rank))
    inputs = either(TEXT, array(TEXT), array(array(TEXT)))
    request = _request({"inputs": inputs}, {"raw_scores": BOOLEAN})
    yield _post("predict", request, {"inputs": "It works."}, either(_CLASSES, array(_CLASSES)))


def _request(required: dict[str, Schema], options: dict[str, Schema]) -> Schema:
    return record({**required, **options, **_CUT}, optional=[*options, *_CUT])


def _post(name: str, request: Schema, example: object, reply: Schema) -> Operation:
    return _operation(
        f"tei_{name}", f"/{name}", _SUMMARY, _ABOUT, reply, request, {"Texts": example}
    )
