"""Classify through a model's adapter: each example is one of its objects."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from modelet.lists import AnyList, as_list, charge_objects
from modelet.model import Example
from modelet.offload import offload
from modelet.protocols.answers import Scored
from modelet.protocols.json.codec import dump, jsonable, long_list, text_or_b64
from modelet.protocols.objects import classify_objects
from modelet.protocols.tensorflow import DIALECT, examples
from modelet.protocols.tensorflow.context import ObjectsWithContext
from modelet.serving.model import ServedModel
from modelet.spec.names import DEFAULT_SIGNATURE

# A score is written by itself, which takes as long as this many in a tensor.
_SCORE_WORK = 4


def goes_to_adapter(model: ServedModel, signature_name: str) -> bool:
    is_default = signature_name in ("", DEFAULT_SIGNATURE)
    return is_default and model.adapter is not None and model.adapter.may_classify


async def classify_json(
    model: ServedModel, document: dict[str, Any], query: Mapping[str, str]
) -> bytes:
    results = await classify_objects(model, await offload(examples.read_objects, document), query)

    def write(part: slice) -> object:
        return [
            [(label, jsonable(np.asarray(score), DIALECT)) for label, score in scored]
            for scored in results[part]
        ]

    values = sum(map(len, results)) * _SCORE_WORK
    return await offload(lambda: dump({"results": long_list(len(results), values, write)}))


async def classify_features(model: ServedModel, context: Example, given: AnyList) -> list[Scored]:
    """A `tf.Example` holds only lists, of numbers or bytes. They become what JSON would hold."""
    objects = await offload(
        lambda: ObjectsWithContext(_as_object(context), [_as_object(each) for each in given])
    )
    return await classify_objects(model, objects, {})


def _as_object(example: Example) -> dict[str, object]:
    converted = {name: _as_json(values) for name, values in example.items()}
    charge_objects(converted)
    return converted


def _as_json(feature: Any) -> object:
    values = as_list(feature, math.inf)
    if values and type(values[0]) is bytes:
        values = [text_or_b64(each) for each in values]
    return values[0] if len(values) == 1 else values
