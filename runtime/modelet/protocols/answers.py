"""The answer of an adapter or a Python model, made ready to send.

The worker process of the user's code imports and runs these, so that the server never has to build
the objects of a long answer.
"""

import math
from typing import Any

import numpy as np
import orjson

from modelet.errors import InferenceFailed, InvalidRequest
from modelet.offload import PIECE_BYTES
from modelet.protocols.json.codec import b64, dump, jsonable
from modelet.tensors import Tensor
from modelet.values import STRICT, Dialect

Scored = list[tuple[str, Any]]
# Starts a Python model's item or result that is bytes. No JSON does.
BYTES_MARK = b"\0"


def as_body(result: object) -> tuple[bytes, bool]:
    if isinstance(result, bytes | bytearray | memoryview):
        return bytes(result), True
    return as_json(result), False


def as_item(result: object) -> bytes:
    """A copy, as what orjson returns keeps 4 KiB however short it is."""
    text = as_json(result)
    return bytes(memoryview(text)) if len(text) <= PIECE_BYTES else text


def as_json(result: object, dialect: Dialect = STRICT) -> bytes:
    try:
        return dump(_jsonable(result, dialect))
    except (orjson.JSONEncodeError, RecursionError, InvalidRequest) as error:
        raise InferenceFailed(f"The answer cannot be sent as JSON: {error}.") from error


def _jsonable(value: object, dialect: Dialect) -> object:
    """orjson would write NaN as null, and knows no bytes."""
    match value:
        case None | str() | int():
            return value
        case dict():
            return {key: _jsonable(each, dialect) for key, each in value.items()}
        case list() | tuple():
            return [_jsonable(each, dialect) for each in value]
        case bytes() | bytearray() | memoryview():
            return b64(bytes(value))
        case float() if math.isfinite(value):
            return float(value)
        case np.ndarray() if _holds_objects(value):
            return _jsonable(value.tolist(), dialect)
        case float() | np.generic() | np.ndarray():
            return jsonable(np.asarray(value), dialect)
        case _:
            raise orjson.JSONEncodeError(f"it holds a {type(value).__name__}")


def _holds_objects(array: Tensor) -> bool:
    """Other than a model's own strings, which are bytes."""
    if array.dtype.hasobject:
        return not all(type(each) is bytes for each in array.flat)
    return array.dtype.kind in "SUT"


def as_scored(result: Any) -> Scored:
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
