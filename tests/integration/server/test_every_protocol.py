"""One tensor, sent in every way that the server understands, comes back identical."""

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from tests.support import savedmodels, wire
from tests.support.models import identity, write_model
from tests.support.server import serving

# By numpy's name, ONNX's.
TYPES = {
    "float32": "float",
    "float64": "double",
    **{name: name for name in ("float16", "int16", "uint16", "uint32")},
    **{name: name for name in ("bool", "string", "int8", "uint8", "int32", "int64", "uint64")},
}
RANKS = (0, 1, 2, 3)
NEED_ROWS = {wire.tensorflow_rows, wire.positional_samples, wire.tfdeploy}
# Nested lists cannot say what comes after a dimension of 0.
NESTED = {*NEED_ROWS, wire.tensorflow_columns, wire.positional_json}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identities")
    for name, onnx_name in TYPES.items():
        for rank in RANKS:
            shape = f"[{', '.join('NAB'[:rank])}]" if rank else ""
            write_model(folder / f"onnx-{name}-{rank}/1", identity(onnx_name, shape))
            savedmodels.identity(folder / f"savedmodel-{name}-{rank}/1", name, [None] * rank)
    with serving(folder / "log", folder) as server:
        yield server


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.grpc_address) as channel:
        yield channel


def tensors(name):
    shapes = arrays.array_shapes(min_dims=0, max_dims=max(RANKS), max_side=4)
    shapes |= st.sampled_from([(0,), (2, 0), (0, 3, 1)])
    if name != "string":
        return arrays.arrays(name, shapes)
    # .npy cannot hold a NUL at a string's end.
    return arrays.arrays(object, shapes, elements=st.text().map(lambda text: text.rstrip("\0")))


def exactly(tensor):
    """Tells -0.0 from 0.0, and takes one NaN for another."""
    return tensor.dtype, tensor.shape, [repr(value) for value in tensor.ravel().tolist()]


def send_every_way(server, channel, name, tensor):
    unable = NESTED if not tensor.size else set() if tensor.ndim else NEED_ROWS
    for kind in ("onnx", "savedmodel"):
        for send in (way for way in wire.EVERY_WAY if way not in unable):
            returned = send(server, channel, f"{kind}-{name}-{tensor.ndim}", tensor)
            assert exactly(returned) == exactly(tensor), f"{kind} through {send.__name__}"


@pytest.mark.parametrize("name", TYPES)
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(data=st.data())
def test_a_random_tensor_comes_back_identical(server, channel, name, data):
    send_every_way(server, channel, name, data.draw(tensors(name)))


def test_the_edges_of_float32_come_back_identical(server, channel):
    limits = np.finfo(np.float32)
    edges = [np.nan, np.inf, -np.inf, -0.0, limits.max, limits.smallest_subnormal, 555557.5]
    send_every_way(server, channel, "float32", np.array(edges, np.float32))
