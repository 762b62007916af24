"""Callers' items, to and from a Python model.

Each travels as one string of a tensor, so that the queue merges, splits and times them as rows.
"""

import json
import logging
from collections.abc import Iterator
from itertools import islice

import numpy as np

from modelet.adapters.python import has_caller
from modelet.budget import take
from modelet.errors import InvalidRequest
from modelet.lists import AnyList, as_list, pieces
from modelet.offload import PIECE_BYTES, PIECE_VALUES, collected, joined, leave_loop, offload
from modelet.protocols.answers import BYTES_MARK, as_item
from modelet.serving.model import ServedModel
from modelet.tensors import STRING, STRING_BYTES, Tensor

logger = logging.getLogger(__name__)

# Not orjson, which would write NaN as null, and refuse a very long whole number.
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=as_list)


async def predict_items(model: ServedModel, items: AnyList, *, body_bytes: int) -> Tensor:
    """For each item, its result's JSON, or `BYTES_MARK` and bytes."""
    if not items:
        return np.empty(0, STRING)
    is_long = body_bytes > PIECE_BYTES
    return await predict_strings(model, await offload(as_json_strings, items, is_long))


async def predict_strings(model: ServedModel, tensor: Tensor) -> Tensor:
    try:
        (results,) = await model.predict(model.positional, [tensor])
    except InvalidRequest as error:
        if has_caller.get():
            raise
        # A check's failure goes to the status, and the text of the user's code may hold a secret.
        logger.error("Model %r refused a request: %s", model.name, error)
        raise InvalidRequest("The model refused it. The log has the details.") from None
    return results


def result_as_body(result: bytes) -> tuple[bytes, bool]:
    """And whether it is binary."""
    if not result.startswith(BYTES_MARK):
        return result, False
    take(len(result))
    return result[len(BYTES_MARK) :], True


def results_as_json(results: Tensor) -> list[bytes]:
    def as_json(result: bytes) -> bytes:
        body, is_binary = result_as_body(result)
        if not is_binary:
            return body
        take(4 * len(body))
        return as_item(body)

    if len(results) > PIECE_VALUES:
        leave_loop()
    return list(map(as_json, results))


def as_json_strings(items: AnyList, is_long: bool) -> Tensor:
    """A step for `offload`. `is_long` is whether they came in a long body."""
    if is_long:
        leave_loop()
    take(STRING_BYTES * len(items))
    tensor = np.empty(len(items), STRING)
    for start, piece in pieces(items):
        if type(piece[0]) is bytes:
            tensor[start] = joined([BYTES_MARK, piece[0]])
        elif is_long and len(piece) == 1:  # A long item is alone in its piece.
            tensor[start] = joined(collected(_in_pieces(piece[0])))
        else:
            texts = [_ENCODER.encode(item).encode() for item in piece]
            take(sum(map(len, texts)))
            tensor[start : start + len(texts)] = texts
    return tensor


def _in_pieces(item: object) -> Iterator[bytes]:
    """Unlike `encode`, this runs in Python, so the event loop gets its turns."""
    tokens = _ENCODER.iterencode(item)
    while piece := "".join(islice(tokens, PIECE_VALUES)):
        yield piece.encode()
