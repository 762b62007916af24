"""Classify through a model's adapter: each example is one of its objects."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from modelet.model import Example
from modelet.protocols.json.codec import jsonable, text_or_b64
from modelet.protocols.objects import Scored, classify_objects
from modelet.protocols.tensorflow import DIALECT, examples
from modelet.protocols.tensorflow.context import ObjectsWithContext
from modelet.serving.model import ServedModel
from modelet.serving.signature import DEFAULT_SIGNATURE


def goes_to_adapter(model: ServedModel, signature_name: str) -> bool:
    is_default = signature_name in ("", DEFAULT_SIGNATURE)
    return is_default and model.adapter is not None and model.adapter.may_classify


async def classify_json(
    model: ServedModel, document: dict[str, Any], query: Mapping[str, str]
) -> object:
    results = await classify_objects(model, examples.read_objects(document), query)
    return {
        "results": [
            [(label, jsonable(np.asarray(score), DIALECT)) for label, score in scored]
            for scored in results
        ]
    }


async def classify_features(
    model: ServedModel, context: Example, given: Sequence[Example]
) -> list[Scored]:
    """A `tf.Example` holds only lists, of numbers or bytes. They become what JSON would hold."""
    objects = ObjectsWithContext(_as_object(context), list(map(_as_object, given)))
    return await classify_objects(model, objects, {})


def _as_object(example: Example) -> dict[str, object]:
    return {name: _as_json(values) for name, values in example.items()}


def _as_json(feature: list[Any]) -> object:
    values = [text_or_b64(each) if type(each) is bytes else each for each in feature]
    return values[0] if len(values) == 1 else values
