"""`/v1/embeddings`, and the list of models."""

import re

from modelet.budget import take
from modelet.errors import InvalidRequest, NotFound, RequestError, Unauthenticated
from modelet.offload import offload
from modelet.protocols.errors import HTTP_CODES
from modelet.protocols.json.codec import dump, joined_list
from modelet.protocols.openai import openapi
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol
from modelet.protocols.texts.fields import EmptyInput, Fields
from modelet.protocols.texts.lookup import lease_for
from modelet.protocols.texts.tasks import embed, reader_of
from modelet.serving.catalog import Catalog
from modelet.transport.http.call import HttpCall

_FIELDS = ("input", "model", "encoding_format", "dimensions", "user")
_CODES = {**HTTP_CODES, EmptyInput: 400}
_ERROR_CODES = {NotFound: "model_not_found", Unauthenticated: "invalid_api_key"}
# A message starts with the field that is at fault, after any text that it points at.
_PARAM = re.compile(rf"(?:input\[\d+\]: (?='))?'?({'|'.join(_FIELDS)})\b")


def openai(settings: ProtocolSettings) -> WireProtocol:
    return WireProtocol(
        "openai",
        [
            # Infinity has it only without the prefix, and Text Embeddings Inference both ways.
            Route("POST", "(?:/v1)?/embeddings", "embed", "inference", _embeddings),
            Route("GET", "/v1/models", "list", "metadata", _models),
        ],
        status_codes=_CODES,
        error_body=_error_body,
        openapi=openapi.operations,
        server_paths=openapi.SERVER_PATHS,
    )


async def _embeddings(catalog: Catalog, call: HttpCall) -> bytes:
    fields, texts = await offload(_read, call.take_body())
    name, dimensions = fields.name("model"), fields.count("dimensions")
    model = lease_for(call, catalog, name, ["embedding"])
    vectors, tokens = await embed(
        model,
        reader_of(model),
        texts,
        "input",
        normalize=True if dimensions else None,
        dimensions=dimensions,
        as_base64=fields.choice("encoding_format", ("float", "base64")) == "base64",
    )
    return await offload(_write, name or model.name, vectors, tokens)


def _read(body: bytes | memoryview) -> tuple[Fields, list[str]]:
    fields = Fields(body, _FIELDS)
    return fields, fields.text_or_texts("input")


def _write(name: str, vectors: list[bytes], tokens: int) -> bytes:
    take(sum(map(len, vectors)))
    data = [
        b'{"object":"embedding","index":%d,"embedding":%b}' % each for each in enumerate(vectors)
    ]
    usage = dump({"prompt_tokens": tokens, "total_tokens": tokens})
    rest = b',"model":%b,"usage":%b}' % (dump(name), usage)
    return joined_list(data, b'{"object":"list","data":', rest)


async def _models(catalog: Catalog, call: HttpCall) -> bytes:
    data = [
        {"id": each.name, "object": "model", "created": 0, "owned_by": "modelet"}
        for each in catalog.defaults()
    ]
    return dump({"object": "list", "data": data})


def _error_body(error: RequestError) -> object:
    status = _CODES.get(type(error), 500)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    field = _PARAM.match(str(error)) if isinstance(error, InvalidRequest) else None
    return {
        "error": {
            "message": str(error),
            "type": "rate_limit_error" if status == 429 else kind,
            "param": field and field[1],
            "code": _ERROR_CODES.get(type(error)),
        }
    }
