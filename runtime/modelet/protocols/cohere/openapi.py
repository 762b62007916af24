"""`/v1/rerank` and `/v2/rerank`."""

from collections.abc import Iterator

from modelet.protocols.openapi.operation import Operation
from modelet.protocols.openapi.schemas import BOOLEAN, INTEGER, NUMBER, TEXT, array, either, record
from modelet.protocols.texts.lookup import task_of
from modelet.serving.model import ServedModel

_OBJECT = {"type": "object"}
_OPTIONS = {
    "model": TEXT,
    "top_n": INTEGER,
    "return_documents": BOOLEAN,
    "rank_fields": array(TEXT),
    "max_chunks_per_doc": INTEGER,
    "max_tokens_per_doc": INTEGER,
}
_REQUEST = record(
    {"query": TEXT, "documents": array(either(TEXT, _OBJECT)), **_OPTIONS}, optional=_OPTIONS
)
_RESULT = record(
    {"index": INTEGER, "relevance_score": NUMBER, "document": _OBJECT}, optional=["document"]
)
_USAGE = record({"total_tokens": INTEGER})
_REPLY = record(
    {"results": array(_RESULT), "id": TEXT, "model": TEXT, "usage": _USAGE, "meta": _OBJECT}
)
_VERSIONS = {
    1: ("For Cohere and Jina clients", "A long document is cut."),
    2: ("For Cohere's ClientV2", "A long document has the score of its best chunk."),
}


def operations(model: ServedModel, named: bool) -> Iterator[Operation]:
    if task_of(model) != "reranker":
        return
    example = {"model": model.name, "query": "What is red?", "documents": ["The sky.", "A rose."]}
    for version, (summary, when_long) in _VERSIONS.items():
        yield Operation(
            f"rerank_v{version}",
            f"/v{version}/rerank",
            summary,
            f"Scores are from 0 to 1, and the best comes first. {when_long}",
            _REPLY,
            _REQUEST,
            {"Two documents": example},
            priority=1,
            error=record({"message": TEXT, "detail": TEXT}),
        )
