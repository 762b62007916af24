"""The fast path for long lists of numbers must read what the plain parser reads."""

from unittest.mock import patch

import numpy as np

from modelet.errors import InvalidRequest
from modelet.lists import LongList
from modelet.protocols.json import packed as json_packed
from modelet.protocols.json.codec import parse_object
from modelet.protocols.tensorflow import SAVED_MODEL_DIALECT
from modelet.tensors import TensorSpec
from modelet.values import Stack, to_tensor
from tests.fuzz.reshaping import reshape_json
from tests.fuzz.seeds import JSON_WORDS, as_json
from tests.fuzz.target import Target
from tests.support.pieces import in_pieces_of

_DOCUMENTS = (
    {"instances": [1, 2, 3, -4, 5, 6, 7]},
    {"instances": [[1, 0], [3, 4], [5, 6]], "signature_name": "a"},
    {"instances": [{"x": [1, 2, 3]}, {"x": [4, 5, 6]}]},
    {"inputs": {"x": [[[1, 2]], [[3, 4]]], "t": [0.5, 1e-3, 2]}},
    {"inputs": [{"shape": [4], "data": [1, 2**53 + 1, 3, 4]}]},
)


def _check(served, dtype, body):
    spec = TensorSpec("x", np.dtype(dtype), None)
    plain = _read(body, spec, packing=False)
    # Lists of a few numbers then take the paths that long ones do, and mutations hit their edges.
    with patch.multiple(json_packed, _MIN_BYTES=4, _SMALL_BYTES=4):
        packed = _read(body, spec, packing=True)
    assert packed == plain, (dtype, packed, plain)
    with in_pieces_of(16):
        long = _read(body, spec, packing=True)
    assert _without_causes(long) == _without_causes(plain), (dtype, long, plain)
    return type(plain) is list


def _without_causes(read):
    """Of two faults, a reader that goes piece by piece may name the other."""
    return None if type(read) is str else [None if type(each) is str else each for each in read]


def _read(body, spec, *, packing):
    """Each value as a tensor or as a refusal, and each column that rows under keys make."""
    try:
        pending = [parse_object(body, ignore_trailing=True, packing=packing)]
    except InvalidRequest as error:
        return str(error)
    read = []
    for each in pending:
        is_of_objects = type(each) is LongList and {type(item) for item in each} == {dict}
        value = list(each) if is_of_objects else each
        if type(value) is dict:
            read += value
            pending += value.values()
        elif type(value) is list and {type(each) for each in value} == {dict}:
            pending += value
            read += (_as_tensor([row.get(key) for row in value], spec) for key in value[0])
        else:
            read.append(_as_tensor(value, spec))
    return read


def _as_tensor(value, spec):
    try:
        if type(value) is list and value:
            (stack := Stack(len(value), spec, "It")).read(value, SAVED_MODEL_DIALECT, None)
            tensor = stack.tensor
        else:
            tensor = to_tensor(value, spec, SAVED_MODEL_DIALECT, what="It")
    except InvalidRequest as error:
        return str(error)
    return tensor.dtype, tensor.shape, tensor.tobytes()


TARGET = Target(
    [
        (dtype, as_json(document))
        for dtype in ("float16", "float32", "float64", "int8", "int64", "uint64", "bool")
        for document in _DOCUMENTS
    ],
    _check,
    lambda random, dtype, body: reshape_json(random, body),
    JSON_WORDS,
)
