"""`/v1/embeddings` and `/v1/models`."""

from collections.abc import Iterator

from modelet.protocols.openapi.operation import Operation, server_path
from modelet.protocols.openapi.schemas import INTEGER, NUMBER, TEXT, array, either, record
from modelet.protocols.texts.lookup import task_of
from modelet.serving.model import ServedModel

_MODEL = record({"id": TEXT, "object": TEXT, "created": INTEGER, "owned_by": TEXT})
SERVER_PATHS = {
    "/v1/models": server_path(
        "The models, for OpenAI clients", record({"object": TEXT, "data": array(_MODEL)})
    )
}

_OPTIONS = {"model": TEXT, "encoding_format": {"enum": ["float", "base64"]}, "dimensions": INTEGER}
_REQUEST = record({"input": either(TEXT, array(TEXT)), **_OPTIONS}, optional=_OPTIONS)
_VECTOR = record({"object": TEXT, "index": INTEGER, "embedding": either(array(NUMBER), TEXT)})
_USAGE = record({"prompt_tokens": INTEGER, "total_tokens": INTEGER})
_TEXT_OR_NULL = {"type": ["string", "null"]}
_ERROR = record({"message": TEXT, "type": TEXT, "param": _TEXT_OR_NULL, "code": _TEXT_OR_NULL})


def operations(model: ServedModel, named: bool) -> Iterator[Operation]:
    if task_of(model) == "embedding":
        yield Operation(
            "embeddings",
            "/v1/embeddings",
            "For OpenAI clients",
            "`dimensions` cuts each vector, and then scales it to length 1.",
            record({"object": TEXT, "data": array(_VECTOR), "model": TEXT, "usage": _USAGE}),
            _REQUEST,
            {"Two texts": {"model": model.name, "input": ["It works.", "Good."]}},
            priority=1,
            error=record({"error": _ERROR}),
        )
