"""Callers' own objects, to and from a model's adapter."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import parse_qsl

import numpy as np
import orjson

from modelet.budget import take
from modelet.errors import InferenceFailed, InvalidRequest, listed, repeated
from modelet.offload import PIECE_BYTES, PIECE_VALUES, as_bytes, joined, leave_loop, offload
from modelet.protocols.json.codec import b64, dump, jsonable, parse_value
from modelet.serving.adapter_runner import Objects
from modelet.serving.model import ServedModel
from modelet.tensors import Tensor
from modelet.transport.http.call import BINARY, HttpCall
from modelet.values import LISTS, STRICT, as_list, describe, unpacked

# curl and browsers send these when they are told no type.
_JSON_TYPES = (b"", b"application/json", b"application/x-www-form-urlencoded", b"text/plain")
# No JSON starts like a JPEG, PNG or WebP file, so one needs no content type.
_PICTURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP", re.DOTALL)

Scored = list[tuple[str, Any]]


async def answer_objects(model: ServedModel, call: HttpCall) -> bytes:
    """One object, or `{"items": [...]}`."""
    request, query = await offload(_read_body, model, call), read_query(call)
    call.body = b""
    if type(request) is dict and request.keys() == {"items"}:
        items = request["items"]
        if not isinstance(items, LISTS):
            raise InvalidRequest(f"'items' must be a list of objects, but is {describe(items)}.")
        objects = Objects(await offload(as_list, items), query, "items")
        results = await model.adapt(objects, _as_item)
        return await offload(_as_results, results)
    ((body, is_binary),) = await model.adapt(Objects([request], query, None), _as_body)
    if is_binary:
        call.reply_type = BINARY
    return body


async def classify_objects(
    model: ServedModel, examples: Sequence[object], query: Mapping[str, str]
) -> list[Scored]:
    return await model.adapt(Objects(examples, query, "examples"), _as_scored)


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


def _as_results(results: list[bytes]) -> bytes:
    if len(results) > PIECE_VALUES:
        leave_loop()
    pieces = [piece for result in results for piece in (b",", result)]
    return joined([b'{"results":[', *pieces[1:], b"]}"])


def _as_body(result: object) -> tuple[bytes, bool]:
    if isinstance(result, bytes | bytearray | memoryview):
        return bytes(result), True
    return _as_json(result), False


def _as_item(result: object) -> bytes:
    """A copy, as what orjson returns keeps 4 KiB however short it is."""
    text = _as_json(result)
    return bytes(memoryview(text)) if len(text) <= PIECE_BYTES else text


def _as_json(result: object) -> bytes:
    try:
        return dump(_jsonable(result))
    except (orjson.JSONEncodeError, RecursionError, InvalidRequest) as error:
        raise InferenceFailed(f"The adapter's answer cannot be sent as JSON: {error}.") from error


def _jsonable(value: object) -> object:
    """orjson would write NaN as null, and knows no bytes."""
    match value:
        case None | str() | int():
            return value
        case dict():
            return {key: _jsonable(each) for key, each in value.items()}
        case list() | tuple():
            return [_jsonable(each) for each in value]
        case bytes() | bytearray() | memoryview():
            return b64(bytes(value))
        case float() if math.isfinite(value):
            return float(value)
        case np.ndarray() if _holds_objects(value):
            return _jsonable(value.tolist())
        case float() | np.generic() | np.ndarray():
            return jsonable(np.asarray(value), STRICT)
        case _:
            raise orjson.JSONEncodeError(f"it holds a {type(value).__name__}")


def _holds_objects(array: Tensor) -> bool:
    """Other than a model's own strings, which are bytes."""
    if array.dtype.hasobject:
        return not all(type(each) is bytes for each in array.flat)
    return array.dtype.kind in "SUT"


def _as_scored(result: Any) -> Scored:
    try:
        # A generator would run the user's code here, where nothing hides its exceptions.
        if not isinstance(classes := result["classes"], list | tuple):
            raise TypeError
        scored = [(each["label"], each["score"]) for each in classes]
    except (TypeError, KeyError, IndexError):
        scored = [(None, None)]
    if not all(
        isinstance(label, str) and isinstance(score, int | float | np.number)
        for label, score in scored
    ):
        raise InvalidRequest(
            'To classify, the adapter must return {"classes": [{"label": TEXT, "score": NUMBER}]}, '
            "and this one does not. Use /v1/serving."
        )
    return [(str(label), score) for label, score in scored]
