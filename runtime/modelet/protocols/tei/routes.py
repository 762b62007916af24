"""`/embed`, `/rerank`, `/predict` and `/info`."""

from typing import TYPE_CHECKING, Any, get_args

from modelet.errors import InvalidRequest, QueueFull, QueueTimeout, RequestError, Unsupported
from modelet.lists import LISTS
from modelet.offload import PIECE_BYTES, offload
from modelet.protocols.errors import HTTP_CODES
from modelet.protocols.json.codec import dump, joined_list
from modelet.protocols.objects import read_query
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol
from modelet.protocols.tei import openapi
from modelet.protocols.tei.info import info
from modelet.protocols.texts import tasks
from modelet.protocols.texts.fields import EmptyInput, Fields, as_text, with_field
from modelet.protocols.texts.lookup import Task, lease_for, lease_of_kind, task_of
from modelet.serving.adapter_runner import Objects
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.transport.http.call import HttpCall
from modelet.values import describe

if TYPE_CHECKING:
    from modelet.adapters.text import TextReader

_CODES = {**HTTP_CODES, InvalidRequest: 422, Unsupported: 422, EmptyInput: 400}
_FAILED = 424
_ERROR_TYPES = {_FAILED: "Backend", 503: "Unhealthy", 504: "Backend"}
_CUT = ("truncate", "truncation_direction")


def tei(settings: ProtocolSettings) -> WireProtocol:
    return WireProtocol(
        "tei",
        [
            Route("POST", "/embed", "embed", "inference", _embed),
            Route("POST", "/rerank", "rerank", "inference", _rerank),
            Route("POST", "/predict", "classify", "inference", _predict),
            Route("POST", "/", "predict", "inference", _by_kind),
            Route("GET", "/info", "metadata", "metadata", _info),
        ],
        status_codes=_CODES,
        failure_status=_FAILED,
        error_body=_error_body,
        openapi=openapi.operations,
    )


async def _by_kind(catalog: Catalog, call: HttpCall) -> bytes:
    """`huggingface_hub` posts to the very URL that it is given."""
    task = task_of(lease_of_kind(call, catalog, _name(call), get_args(Task)))
    answer = _embed if task == "embedding" else _rerank if task == "reranker" else _predict
    return await answer(catalog, call)


async def _info(catalog: Catalog, call: HttpCall) -> bytes:
    return dump(info(lease_of_kind(call, catalog, _name(call), get_args(Task))))


async def _embed(catalog: Catalog, call: HttpCall) -> bytes:
    model = _lease(call, catalog, "embedding")
    fields, texts = await offload(_read_embed, call.take_body())
    reader = _reader(model, fields)
    if (prompt := fields.name("prompt_name")) is not None:
        reader = reader.with_prompt(prompt)
    normalize, dimensions = fields.flag("normalize", True), fields.count("dimensions")
    vectors, _ = await tasks.embed(
        model, reader, texts, "inputs", normalize=normalize, dimensions=dimensions
    )
    return await offload(joined_list, vectors)


def _read_embed(body: bytes | memoryview) -> tuple[Fields, list[str]]:
    known = ("inputs", "normalize", "dimensions", "prompt_name", *_CUT, "encoding_format")
    fields = Fields(body, known)
    fields.choice("encoding_format", ["float"])  # `huggingface_hub` may send it.
    texts = fields.text_or_texts("inputs")
    if "" in texts:
        raise _empty(f"inputs[{texts.index('')}]")
    return fields, texts


async def _rerank(catalog: Catalog, call: HttpCall) -> bytes:
    model, is_long = _lease(call, catalog, "reranker"), len(call.body) > PIECE_BYTES
    fields, query, texts = await offload(_read_rerank, call.take_body())
    returned = texts if fields.flag("return_text", False) else None
    objects = Objects(tasks.pairs(query, texts), {}, "texts", reader=_reader(model, fields))
    scores, _ = await tasks.relevance(model, objects, raw=fields.flag("raw_scores", False))
    return await offload(_write_ranks, scores, returned, is_long)


def _read_rerank(body: bytes | memoryview) -> tuple[Fields, str, list[str]]:
    fields = Fields(body, ("query", "texts", "raw_scores", "return_text", *_CUT))
    query, texts = as_text(fields.required("query"), "'query'"), fields.texts("texts")
    if not query and "" in texts:
        raise _empty(f"Like 'query', texts[{texts.index('')}]")
    return fields, query, texts


def _write_ranks(scores: list[float], texts: list[str] | None, is_long: bool) -> bytes:
    ranks = [b'{"index":%d,"score":%a}' % each for each in enumerate(scores)]
    if texts:
        ranks = [
            with_field(rank, b"text", text, is_long=is_long)
            for rank, text in zip(ranks, texts, strict=True)
        ]
    return joined_list([ranks[at] for at in tasks.best_first(scores)])


async def _predict(catalog: Catalog, call: HttpCall) -> bytes:
    model = _lease(call, catalog, "classifier", "reranker")
    fields, inputs, is_batch = await offload(_read_predict, call.take_body())
    objects = Objects(inputs, {}, "inputs" if is_batch else None, reader=_reader(model, fields))
    results = await tasks.classes(model, objects, raw=fields.flag("raw_scores", False))
    return await offload(joined_list, results) if is_batch else results[0]


def _read_predict(body: bytes | memoryview) -> tuple[Fields, list[object], bool]:
    fields = Fields(body, ("inputs", "raw_scores", *_CUT, "parameters"))
    if (parameters := fields.get("parameters")) not in (None, {}):  # As `huggingface_hub` sends it.
        raise InvalidRequest(
            f"'parameters' must be empty, but is {describe(parameters)}. The reply has every "
            "label, and 'raw_scores' gives the logits."
        )
    if not isinstance(given := fields.required("inputs"), LISTS):
        return fields, [_text_or_pair([given], "'inputs'")], False
    items = fields.items("inputs")
    if not isinstance(items[0], LISTS):
        return fields, [_text_or_pair(items, "'inputs'")], False
    return fields, [_text_or_pair(each, f"inputs[{at}]") for at, each in enumerate(items)], True


def _text_or_pair(given: Any, where: str) -> object:
    if not isinstance(given, LISTS) or len(given) not in (1, 2):
        raise InvalidRequest(
            f"{where} must be a list of one text or of a pair, but is {describe(given)}. Send "
            'several as [["one"], ["another"], ["a", "pair"]].'
        )
    texts = [as_text(each, f"A text of {where}") for each in given]
    if not any(texts):
        raise _empty(where)
    return dict(zip(("text", "textPair"), texts, strict=False))


def _lease(call: HttpCall, catalog: Catalog, *wanted: Task) -> ServedModel:
    return lease_for(call, catalog, _name(call), wanted)


def _name(call: HttpCall) -> str | None:
    return read_query(call).get("model") if call.query else None


def _reader(model: ServedModel, fields: Fields) -> "TextReader":
    side = fields.choice("truncation_direction", ("right", "left", "Right", "Left"))
    if not fields.flag("truncate", True):
        return tasks.reader_of(model).refusing("set 'truncate' to true")
    return tasks.reader_of(model).cutting("left" if side.lower() == "left" else "right")


def _empty(where: str) -> EmptyInput:
    return EmptyInput(f"{where} is empty. Send a text.")


def _error_body(error: RequestError) -> object:
    if isinstance(error, QueueFull | QueueTimeout):
        kind = "Overloaded"
    elif isinstance(error, EmptyInput):
        kind = "Empty"
    else:
        kind = _ERROR_TYPES.get(_CODES.get(type(error), _FAILED), "Validation")
    return {"error": str(error), "error_type": kind}
