"""Examples become `tf.Example`s, in which a value's spelling picks the kind of its feature."""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensorflow.core.example import example_pb2
from tensorflow.core.example.feature_pb2 import Feature

from modelet.backends.base import STRING, Example, ParsedExample, Tensor
from modelet.errors import InvalidRequest, quoted

_KINDS = {float: "floats", int: "integers", bool: "integers", str: "strings", bytes: "strings"}


class _Unfit(Exception):
    """Ends a sentence about the feature."""


def encode_examples(examples: Sequence[Example]) -> Tensor:
    return np.array([_encode(each, index) for index, each in enumerate(examples)], STRING)


def _encode(example: Example, index: int) -> bytes:
    if isinstance(example, ParsedExample):
        return example.serialised
    message = example_pb2.Example()
    for name, value in example.items():
        try:
            name.encode()
            _fill(message.features.feature[name], value if type(value) is list else [value])
        except (_Unfit, UnicodeError) as error:
            why = error if isinstance(error, _Unfit) else "holds half of a surrogate pair."
            raise InvalidRequest(f"Feature {quoted(name)} of examples[{index}] {why}") from error
    return bytes(message.SerializeToString())


def _fill(feature: Feature, values: list[Any]) -> None:
    values = [_from_base64(value) if type(value) is dict else value for value in values]
    types = set(map(type, values))
    if not types <= _KINDS.keys():
        raise _Unfit(
            "must be a number, a boolean, a string or a flat list of those, but holds "
            f"{'a nested list' if list in types else 'null'}."
        )
    match sorted({_KINDS[each] for each in types}):
        case ["floats"]:
            feature.float_list.value.extend(values)
        case ["integers"]:
            if min(values) < -(2**63) or max(values) >= 2**63:
                raise _Unfit("holds an integer beyond the range of int64.")
            feature.int64_list.value.extend(map(int, values))
        case ["strings"]:
            feature.bytes_list.value.extend(v.encode() if type(v) is str else v for v in values)
        case [_, _, *_] as kinds:
            raise _Unfit(
                f"must hold values of one kind, but mixes {' and '.join(kinds)}. A float needs a "
                "point or an exponent, as in 1.0."
            )


def _from_base64(value: dict[str, Any]) -> bytes:
    if list(value) != ["b64"] or type(value["b64"]) is not str:
        raise _Unfit('holds an object other than {"b64": "..."}.')
    unpadded = value["b64"].rstrip("=")
    try:
        return base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), validate=True)
    except ValueError as error:
        raise _Unfit("is not valid base64.") from error
