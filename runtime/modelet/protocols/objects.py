"""Callers' own objects, to and from a model's adapter or a Python model."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl

from modelet.budget import take
from modelet.errors import InvalidRequest, listed, repeated
from modelet.lists import LISTS, AnyList, as_list, unpacked
from modelet.offload import PIECE_BYTES, as_bytes, offload
from modelet.protocols.answers import Scored, as_body, as_item, as_scored
from modelet.protocols.items import predict_items, result_as_body, results_as_json
from modelet.protocols.json.codec import joined_list, parse_value
from modelet.serving.adapter_runner import Objects
from modelet.serving.model import ServedModel
from modelet.transport.http.call import BINARY, HttpCall
from modelet.values import describe

# curl and browsers send these when they are told no type.
_JSON_TYPES = (b"", b"application/json", b"application/x-www-form-urlencoded", b"text/plain")
# No JSON starts like a JPEG, PNG or WebP file, so one needs no content type.
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP", re.DOTALL)


async def answer_objects(model: ServedModel, call: HttpCall) -> bytes:
    """One object, or `{"items": [...]}`."""
    request, query = await offload(_read_body, model, call), read_query(call)
    size, call.body = len(call.body), b""
    if type(request) is dict and request.keys() == {"items"}:
        items = request["items"]
        if not isinstance(items, LISTS):
            raise InvalidRequest(f"'items' must be a list of objects, but is {describe(items)}.")
        if model.takes_items:
            return await answer_items(model, items, "results", body_bytes=size)
        objects = Objects(await offload(as_list, items), query, "items")
        results = await model.adapt(objects, as_item)
        return await offload(_under_key, "results", results)
    if model.takes_items:
        (result,) = await predict_items(model, [request], body_bytes=size)
        body, is_binary = await offload(result_as_body, result)
    else:
        ((body, is_binary),) = await model.adapt(Objects([request], query, None), as_body)
    if is_binary:
        call.reply_type = BINARY
    return body


async def answer_items(model: ServedModel, items: AnyList, key: str, *, body_bytes: int) -> bytes:
    """A Python model's results, as a list under `key`."""
    results = await predict_items(model, items, body_bytes=body_bytes)
    return await offload(lambda: _under_key(key, results_as_json(results)))


async def classify_objects(
    model: ServedModel, examples: Sequence[object], query: Mapping[str, str]
) -> list[Scored]:
    return await model.adapt(Objects(examples, query, "examples"), as_scored)


def read_query(call: HttpCall) -> dict[str, str]:
    try:
        pairs = parse_qsl(call.query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeError as error:
        raise InvalidRequest("The URL's query is not UTF-8 text.") from error
    if twice := repeated(name for name, _ in pairs):
        raise InvalidRequest(f"The URL's query has {listed(twice)} more than once.")
    return dict(pairs)


def _read_body(model: ServedModel, call: HttpCall) -> object:
    body, media_type = call.body, call.media_type
    is_json = media_type in _JSON_TYPES or media_type.endswith(b"+json")
    if not is_json or _PICTURE.match(body):
        content = as_bytes(body)
        take(len(content))
        return content
    try:
        request = parse_value(body)
        has_python = model.adapter and model.adapter.python
        return unpacked(request) if has_python and len(body) > PIECE_BYTES else request
    except InvalidRequest as error:
        side = model.adapter.spec.input if model.adapter else None
        remedy = "To send bytes, give them a content type such as application/octet-stream."
        if side and side.text:
            remedy = 'This model takes {"text": "..."}.'
        raise InvalidRequest(f"{error} {remedy}") from error


def _under_key(key: str, results: list[bytes]) -> bytes:
    return joined_list(results, b'{"%s":' % key.encode(), b"}")
