"""TensorFlow's own encoder and decoder are the reference."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from modelet.errors import InvalidRequest
from modelet.protocols.tensorflow import tensors
from modelet.protos import message
from modelet.tensors import TensorSpec
from tests.support.tfserving import TensorProto, tensor_proto, tf

Ours = message("tensorflow.TensorProto")
DTYPES = [*"?bhiqBHIQefdFD", bfloat16]


def read(proto, dtype):
    spec = TensorSpec("x", np.dtype(dtype), None)
    return tensors.read(Ours.FromString(proto.SerializeToString()), spec, what="Input 'x'")


def written(tensor, *, as_content):
    proto = Ours()
    tensors.write(tensor, proto, as_content=as_content, what="Output 'y'")
    return TensorProto.FromString(proto.SerializeToString())


@pytest.mark.parametrize("as_content", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_tensorflow_reads_what_is_written_and_so_do_we(dtype, as_content):
    numbers = np.arange(240).reshape(2, 120).T % 100
    tensor = (numbers * (1 + 2j) if np.dtype(dtype).kind == "c" else numbers).astype(dtype)
    proto = written(tensor, as_content=as_content)

    assert bool(proto.tensor_content) == as_content
    theirs = tf.io.parse_tensor(proto.SerializeToString(), proto.dtype).numpy()
    for decoded in (theirs, read(proto, dtype)):
        assert (decoded.dtype, decoded.tolist()) == (tensor.dtype, tensor.tolist())


def test_strings_are_read_packed_but_never_written_so():
    strings = [[b"", b"\xff\0"], [b"x" * 200, b"y" * 20_000]]
    content = b"\x00\x02\xc8\x01\xa0\x9c\x01" + b"".join([*strings[0], *strings[1]])
    packed = tensor_proto("DT_STRING", [2, 2], tensor_content=content)
    assert tf.io.parse_tensor(packed.SerializeToString(), tf.string).numpy().tolist() == strings

    tensor = read(packed, object)

    assert tensor.tolist() == strings
    assert tf.make_ndarray(written(tensor, as_content=True)).tolist() == strings


@pytest.mark.parametrize(
    ("dtype", "proto"),
    [
        ("f", tensor_proto("DT_FLOAT", [2, 2], float_val=[1, 2])),
        ("f", tensor_proto("DT_FLOAT", [2])),
        ("f", tensor_proto("DT_FLOAT", [])),
        ("f", tensor_proto("DT_FLOAT", [0, 3])),
        ("f", tensor_proto("DT_FLOAT", [1], float_val=[5], tensor_content=b"\0\0\x80?")),
        ("e", tensor_proto("DT_HALF", [3], half_val=[0x3C00, -0x4400])),
        ("F", tensor_proto("DT_COMPLEX64", [2], scomplex_val=[1, 2])),
        ("?", tensor_proto("DT_BOOL", [3], bool_val=[False, True])),
        ("O", tensor_proto("DT_STRING", [3], string_val=[b"a", b"b\0"])),
        ("O", tensor_proto("DT_STRING", [2])),
    ],
)
def test_missing_values_are_filled_in_as_tensorflow_does(dtype, proto):
    theirs = tf.io.parse_tensor(proto.SerializeToString(), proto.dtype).numpy()
    np.testing.assert_array_equal(read(proto, dtype), np.asarray(theirs, dtype), strict=True)


@pytest.mark.parametrize(
    ("dtype", "proto", "words"),
    [
        ("f", tensor_proto("DT_FLOAT", [1], float_val=[1, 2]), ["holds 1", "has 2"]),
        ("f", tensor_proto("DT_FLOAT", [0], float_val=[1]), ["holds 0"]),
        ("f", tensor_proto("DT_FLOAT", [1], double_val=[1]), ["float_val", "double_val"]),
        ("f", tensor_proto("DT_FLOAT", [2], tensor_content=b"12345"), ["8 bytes", "has 5"]),
        ("f", tensor_proto("DT_FLOAT", [-1, 1], float_val=[1]), ["negative", "[-1, 1]"]),
        ("f", tensor_proto("DT_FLOAT", [2**62, 0]), ["empty", "at most 1048576"]),
        ("f", tensor_proto("DT_FLOAT", [1] * 100), ["32 dimensions"]),
        ("f", tensor_proto("DT_INVALID", [1]), ["DT_FLOAT", "DT_INVALID"]),
        ("f", tensor_proto(77, [1]), ["DT_FLOAT", "77"]),
        ("B", tensor_proto("DT_UINT8", [2], int_val=[1, 300]), ["0 to 255", "int_val[1] is 300"]),
        ("b", tensor_proto("DT_INT8", [1], int_val=[-129]), ["-129"]),
        ("H", tensor_proto("DT_UINT16", [1], int_val=[-1]), ["-1"]),
        ("e", tensor_proto("DT_HALF", [1], half_val=[2**16]), ["65536"]),
        ("F", tensor_proto("DT_COMPLEX64", [2], scomplex_val=[1, 2, 3]), ["pairs"]),
        ("?", tensor_proto("DT_BOOL", [1], tensor_content=b"\2"), ["0 or 1"]),
        ("O", tensor_proto("DT_STRING", [2], tensor_content=b"\1\5abc"), ["string_val"]),
        ("O", tensor_proto("DT_STRING", [1], tensor_content=b"\xff" * 99), ["string_val"]),
    ],
)
def test_a_tensor_that_would_lose_or_invent_data_is_refused(dtype, proto, words):
    with pytest.raises(InvalidRequest) as raised:
        read(proto, dtype)
    assert all(word in str(raised.value) for word in ["Input 'x'", *words]), raised.value
