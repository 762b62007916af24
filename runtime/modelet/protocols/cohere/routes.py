"""`/v1/rerank` and `/v2/rerank`."""

import sys
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any
from uuid import uuid4

from modelet.adapters.chunks import Chunk, ChunkReader
from modelet.budget import take
from modelet.errors import InvalidRequest, listed, repeated
from modelet.offload import PIECE_BYTES, offload
from modelet.protocols.cohere import openapi
from modelet.protocols.errors import HTTP_CODES
from modelet.protocols.json.codec import dump, joined_list
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol
from modelet.protocols.texts.fields import EmptyInput, Fields, as_text, field_of, with_field
from modelet.protocols.texts.lookup import lease_for
from modelet.protocols.texts.tasks import best_first, pairs, reader_of, relevance
from modelet.serving.adapter_runner import Objects
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.transport.http.call import HttpCall

_PATH = "/rerank(?:/versions/(?P<version>[0-9]{1,19}))?"
_KEY = "documents"
_FIELDS = (
    *("query", _KEY, "model", "top_n", "return_documents", "rank_fields"),
    *("max_chunks_per_doc", "max_tokens_per_doc", "priority"),
)
# Cohere's own limit, and the default of its second version.
_MAX_DOCUMENTS, _MAX_TOKENS = 10_000, 4096
_MAX_RANK_FIELDS = 64
_NO_LIMIT = sys.maxsize


@dataclass(frozen=True)
class _Request:
    model: str | None
    query: str
    texts: list[str]
    returned: list[Any] | None
    """The documents, if the reply has them."""
    top_n: int | None
    max_tokens: int
    max_chunks: int


def cohere(settings: ProtocolSettings) -> WireProtocol:
    return WireProtocol(
        "cohere",
        [
            Route("POST", f"/v{each}{_PATH}", "rerank", "inference", partial(_rerank, each))
            for each in (1, 2)
        ],
        status_codes={**HTTP_CODES, EmptyInput: 400},
        # Jina's clients read `detail`.
        error_body=lambda error: dict.fromkeys(("message", "detail"), str(error)),
        openapi=openapi.operations,
    )


async def _rerank(version: int, catalog: Catalog, call: HttpCall) -> bytes:
    is_long = len(call.body) > PIECE_BYTES
    request = await offload(_read, version, call.take_body())
    model = lease_for(call, catalog, request.model, ["reranker"])
    if request.max_chunks == 1 and request.max_tokens == _NO_LIMIT:
        reader = reader_of(model).cutting("right")
        objects = Objects(pairs(request.query, request.texts), {}, _KEY, reader=reader)
        scores, tokens = await relevance(model, objects)
    else:
        scores, tokens = await _score_chunks(model, request)
    rest = {
        "id": str(uuid4()),
        "model": request.model or model.name,
        "usage": {"total_tokens": tokens},
        "meta": {"api_version": {"version": str(version)}, "tokens": {"input_tokens": tokens}},
    }
    return await offload(_write, request, scores, rest, is_long)


async def _score_chunks(model: ServedModel, request: _Request) -> tuple[list[float], int]:
    """As with Cohere, a document has the score of its best chunk."""
    assert model.adapter
    reader = ChunkReader(
        reader_of(model),
        request.query,
        max_tokens=request.max_tokens,
        max_chunks=request.max_chunks,
    )
    async with model.adapter.admitted():
        split = await model.adapter.map(reader.split, Objects(request.texts, {}, _KEY))
        if sum(map(len, split)) > _MAX_DOCUMENTS:
            raise InvalidRequest(
                f"The documents make more than {_MAX_DOCUMENTS} chunks. Send fewer, or lower "
                "'max_tokens_per_doc' or 'max_chunks_per_doc'."
            )
        places = [index for index, chunks in enumerate(split) for _ in chunks]
        objects = Objects([*chain(*split)], {}, _KEY, places, reader, measure=Chunk.length)
        scores, tokens = await relevance(model, objects)
    best = [0.0] * len(split)
    for index, score in zip(places, scores, strict=True):
        best[index] = max(best[index], score)
    return best, tokens


def _read(version: int, body: bytes | memoryview) -> _Request:
    fields = Fields(body, _FIELDS)
    if not (query := as_text(fields.required("query"), "'query'")):
        raise EmptyInput("'query' is empty. Send the text to rank the documents by.")
    documents = fields.items(_KEY, _MAX_DOCUMENTS)
    names = ["text"] if fields.get("rank_fields") in (None, []) else _rank_fields(fields)
    take((512 + 16 * len(names)) * len(documents))  # For each one's objects, and its result.
    max_tokens, max_chunks = fields.count("max_tokens_per_doc"), fields.count("max_chunks_per_doc")
    return _Request(
        fields.name("model"),
        query,
        [_text(each, names, f"{_KEY}[{index}]") for index, each in enumerate(documents)],
        # Jina's clients count on them, and Cohere's pass over what they did not ask for.
        documents if fields.flag("return_documents", version == 1) else None,
        fields.count("top_n"),
        max_tokens or (_NO_LIMIT if version == 1 else _MAX_TOKENS),
        max_chunks or (1 if version == 1 and not max_tokens else _NO_LIMIT),
    )


def _rank_fields(fields: Fields) -> list[str]:
    given = fields.items("rank_fields", _MAX_RANK_FIELDS)
    names = [as_text(each, f"rank_fields[{index}]") for index, each in enumerate(given)]
    if twice := repeated(names):
        raise InvalidRequest(f"'rank_fields' has {listed(twice)} more than once.")
    return names


def _text(document: object, names: list[str], where: str) -> str:
    parts = [field_of(document, name, where) for name in names]
    if len(parts) > 1:
        take(4 * sum(map(len, parts)))
    return "\n".join(parts)


def _write(request: _Request, scores: list[float], rest: object, is_long: bool) -> bytes:
    best = best_first(scores)[: request.top_n]
    results = [b'{"index":%d,"relevance_score":%a}' % (at, scores[at]) for at in best]
    if request.returned:
        given = (request.returned[at] for at in best)
        documents = [{"text": each} if type(each) is str else each for each in given]
        results = [
            with_field(result, b"document", document, is_long=is_long)
            for result, document in zip(results, documents, strict=True)
        ]
    return joined_list(results, b'{"results":', b"," + dump(rest)[1:])
