"""Examples become `tf.Example`s, in which a value's type picks the kind of its feature."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorflow.core.example import example_pb2
from tensorflow.core.example.feature_pb2 import Feature

from modelet.errors import InvalidRequest, quoted
from modelet.model import Example, ParsedExample
from modelet.tensors import STRING, Tensor


def encode_examples(examples: Sequence[Example]) -> Tensor:
    """The protocol has checked that each feature holds values of one kind."""
    return np.array([_encode(each, index) for index, each in enumerate(examples)], STRING)


def _encode(example: Example, index: int) -> bytes:
    if isinstance(example, ParsedExample):
        return example.serialised
    message = example_pb2.Example()
    for name, value in example.items():
        try:
            name.encode()
            _fill(message.features.feature[name], value if type(value) is list else [value])
        except UnicodeError as error:
            raise InvalidRequest(
                f"Feature {quoted(name)} of examples[{index}] holds half of a surrogate pair."
            ) from error
    return bytes(message.SerializeToString())


def _fill(feature: Feature, values: list[Any]) -> None:
    match values:
        case [float(), *_]:
            feature.float_list.value.extend(values)
        case [int(), *_]:
            feature.int64_list.value.extend(map(int, values))
        case [str() | bytes(), *_]:
            feature.bytes_list.value.extend(v.encode() if type(v) is str else v for v in values)
