"""`.npy` arrays. One that is accepted must have been read as numpy reads it."""

import ast
import io
import struct
import warnings

import numpy as np

from tests.fuzz.reshaping import INTEGERS
from tests.fuzz.seeds import PLAIN
from tests.fuzz.target import Target

_KINDS = (
    "? b B i2 u2 i4 u4 i8 u8 f2 f4 f8 f16 c8 S0 S1 S4 U0 U1 U2 U536870911 V4 O M8[s] T 2f4 f4,f4"
)
_DESCRIPTIONS = [order + kind for order in "<>|" for kind in _KINDS.split()]
_ODD = [None, True, 1.0, "", (), [], ("<f4", (2,)), ("<f4", ()), [("a", "<f4")], ("<i4", "<f4")]


def _saved(*arrays, version=None):
    stream = io.BytesIO()
    for array in arrays:
        np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def _seeds():
    for name, tensor in PLAIN.items():
        yield name, _saved(tensor)
        yield name, _saved(tensor.astype(tensor.dtype.newbyteorder(), order="F"), version=(2, 0))
    yield "str", _saved(np.array([[b"a", b"bc"]]))
    yield "float32", _saved(np.array([[1, 2]]))
    yield "int64", _saved(np.array([[1.0, 2.0]]))
    yield "table", _saved(np.ones((1, 2), "f4"), np.ones(1, "f4"))


def _check(served, model, body):
    binary = {b"content-type": b"application/octet-stream"}
    status, reply = served.post(f"/v1/serving/{model}", body, binary)
    if status == 200 and model != "table":
        with warnings.catch_warnings(action="ignore"):
            # numpy reads a header of version 3 more strictly than we do, and otherwise as one of 2.
            sent = np.load(io.BytesIO(body.replace(b"NUMPY\3", b"NUMPY\2", body[6] == 3)))
        echoed = np.load(io.BytesIO(reply))
        assert echoed.shape in (sent.shape, (*sent.shape, 1)), (sent, echoed)
        assert _values(echoed) == _values(sent), (sent, echoed)
    return status == 200


def _values(array):
    """Python compares its own integers and floats exactly."""
    values = (each.encode() if type(each) is str else each for each in array.ravel().tolist())
    return [each if each == each else "NaN" for each in values]


def _reshape(random, model, body):
    end = body.find(b"\n", 10) + 1
    try:
        with warnings.catch_warnings(action="ignore"):
            header = dict(ast.literal_eval(body[body.index(b"{", 10) : end].decode()))
    except Exception:
        return None
    sizes = random.choice([INTEGERS, [0, 1, 2, 4], [1, True]])
    key, value = random.choice(
        [
            ("descr", random.choice(_DESCRIPTIONS)),
            ("shape", tuple(random.choices(sizes, k=random.choice([0, 1, 2, 2, 3, 33, 65])))),
            ("fortran_order", random.random() < 0.5),
            (random.choice(["descr", "shape", "fortran_order"]), random.choice(_ODD)),
        ]
    )
    text = f"{header | {key: value}}\n".encode()
    data = random.choice([body[end:], (body[end:] * 64)[: random.choice([0, 1, 2, 4, 8, 16, 32])]])
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(text)) + text + data


_WORDS = [b"\x93NUMPY", b"True", b"1L", b"0x", b"\\x", *(each.encode() for each in _DESCRIPTIONS)]

TARGET = Target(list(_seeds()), _check, _reshape, _WORDS)
