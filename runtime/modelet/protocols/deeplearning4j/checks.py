"""What the forms of `/v1/serving` all ask of a request."""

import math
from collections.abc import Sequence
from typing import Any

from modelet.errors import InvalidRequest
from modelet.serving.signature import Signature
from modelet.serving.values import describe

_MAX_RANK = 32
# An empty tensor costs its sender nothing, while a model may allocate by its other dimensions.
_MAX_EMPTY_EXTENT = 2**20


def positions(signature: Signature) -> str:
    return ", ".join(f"{entry.name!r} ({entry.spec})" for entry in signature.inputs) or "no inputs"


def one_for_each_input(signature: Signature, given: object, item: str, *, where: str) -> list[Any]:
    if type(given) is not list or len(given) != len(signature.inputs):
        raise InvalidRequest(
            f"{where} must be a list of {len(signature.inputs)}, with {item} for each of "
            f"{positions(signature)}, but is {describe(given)}."
        )
    return given


def count_elements(shape: Sequence[Any], *, where: str) -> int:
    """Refuses a declared shape that no tensor could have."""
    if len(shape) > _MAX_RANK:
        raise InvalidRequest(f"{where} has a shape of over {_MAX_RANK} dimensions.")
    for size in shape:
        if type(size) is not int or not 0 <= size < 2**63:
            raise InvalidRequest(f"{where} has {describe(size)} in its shape, which is no size.")
    if 0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:
        raise InvalidRequest(f"{where} is empty, but the rest of its shape {list(shape)} is huge.")
    return math.prod(shape)
