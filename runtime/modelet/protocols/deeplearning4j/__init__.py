"""Deeplearning4j's model server and Analytics Zoo's JTensors: tensors by position."""

from typing import Any

from modelet.errors import InvalidRequest
from modelet.lists import LISTS, as_list
from modelet.serving.signature import Signature
from modelet.values import describe

SERVING_PATH = "/v1/serving"


def positions(signature: Signature) -> str:
    return ", ".join(f"{entry.name!r} ({entry.spec})" for entry in signature.inputs) or "no inputs"


def one_for_each_input(signature: Signature, given: object, item: str, *, where: str) -> list[Any]:
    if not isinstance(given, LISTS) or len(given) != len(signature.inputs):
        raise InvalidRequest(
            f"{where} must be a list of {len(signature.inputs)}, with {item} for each of "
            f"{positions(signature)}, but is {describe(given)}."
        )
    return as_list(given)
