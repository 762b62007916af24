"""What the seeds of several targets are made of."""

import json
import struct

import ml_dtypes  # noqa: F401  It gives numpy bfloat16.
import numpy as np

from tests.fuzz.models import ECHOES
from tests.fuzz.reshaping import NAMES

# A right 'x' for each model that gives it back.
TENSORS = {name: np.array(value, name) for name, (*_, value) in ECHOES.items()}
# Those that JSON and .npy can carry.
PLAIN = {name: tensor for name, tensor in TENSORS.items() if name != "bfloat16"}
JSON_WORDS = [
    *(json.dumps(name).encode() for name in NAMES),
    *(b"null", b"true", b"NaN", b"-Infinity", b"-0", b"1e999", b"1E-7", b"18446744073709551616"),
    *(b"[]", b"{}", b"],[", b'{"b64":""}', b"\\u0000", b"\\ud800", b"\xef\xbb\xbf", b"\x0c"),
]


def as_json(document):
    return json.dumps(document).encode()


def strings(tensor):
    return [text.encode() for text in tensor.ravel().tolist()]


def as_raw(tensor):
    if tensor.dtype.kind != "U":
        return tensor.tobytes()
    return b"".join(struct.pack("<I", len(each)) + each for each in strings(tensor))


def announced(name):
    """The input of an echoing model, as Open Inference describes it."""
    return {"name": "x", "datatype": ECHOES[name][2], "shape": TENSORS[name].shape}
