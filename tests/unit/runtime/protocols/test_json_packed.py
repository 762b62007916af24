"""The readers of long lists give what the ordinary one does, refusals and all."""

import json
import random

import numpy as np
import pytest

from modelet.errors import InvalidRequest
from modelet.lists import Packed
from modelet.protocols.json.codec import parse_object
from modelet.protocols.tensorflow import SAVED_MODEL_DIALECT as DIALECT
from modelet.tensors import TensorSpec
from modelet.values import STRICT, to_tensor
from tests.support.models import identity
from tests.support.pieces import in_pieces_of

TYPES = ["float16", "float32", "float64", "int8", "uint8", "int64", "uint64", "bool", "object"]
SHAPES = [(900,), (1, 900), (300, 3), (10, 10, 9), (900, 1)]
ODD_VALUES = [
    *("null", "true", '"1.5"', '"NaN"', "NaN", "-Infinity", "{}", '{"b64":"YQ=="}'),
    *("[]", "[1]", "[[1]]", "1,1", "", "1]", "[1", "01", "1.", "+1", "1 1"),
    *("-0", "-0 ", "1e-0", "-0e0", "--0", "-00"),
    *("-0.0", "2.0", "2.5", "1e2", "-1", "128", "256", "65520", "1e39", "1e400", "1e-400"),
    *("16777217", "1152921573326323713", *map(str, (2**63 - 1, 2**63, 2**64, -(2**63) - 1))),
]
FRAMES = [
    '{"x":%s}',
    '{ "a" : "b:[1,2]" , "x" :\n%s\t, "c" : [{"d": 1}] }',
    '{"x":%s,"x":1}',
    '{"x":%s,"quoted \\" [":0}',
    '{"x":%s,"y":"\\u00005"}',
    '{"x":%s} and more',
    '{"x":1} "x":%s',
    '\ufeff{"x":%s}',
    '{"x":%s,}',
    '{"x":%s,2}',
    '{"x":%s',
    '{"x":"%s"}',
    '{"x":[%s,"y"]}',
    '{"y":["x":%s]}',
    '{"x":[[{"y":%s}]]}',
]


def lists(shape, number, odd=None, at=0):
    cells = np.array([number(index) for index in range(np.prod(shape))], object)
    if odd is not None:
        cells[at] = "ODD"
    return json.dumps(cells.reshape(shape).tolist()).replace('"ODD"', odd or "")


def outcome(body, dtype, dialect, *, packing=True):
    spec = TensorSpec("x", np.dtype(dtype), None)
    try:
        document = parse_object(body.encode(), ignore_trailing=dialect is DIALECT, packing=packing)
        tensor = to_tensor(document.get("x"), spec, dialect, what="x")
    except InvalidRequest as error:
        return str(error)
    return tensor.dtype, tensor.shape, tensor.tolist() if dtype == "object" else tensor.tobytes()


def assert_alike(body, dtype):
    for dialect in (STRICT, DIALECT):
        fast, plain = (outcome(body, dtype, dialect, packing=each) for each in (True, False))
        assert fast == plain
    with in_pieces_of(1500):
        long = outcome(body, dtype, DIALECT)
    # A piece is looked at before the next, so of two faults it may name the other.
    assert long == plain or type(long) is type(plain) is str


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_long_list_does_take_the_fast_way(shape):
    text = lists(shape, lambda index: index / 8)
    packed = parse_object((FRAMES[1] % text).encode(), packing=True)["x"]
    assert type(packed) is Packed
    assert packed.numbers.tolist() == packed.unpack() == json.loads(text)


@pytest.mark.parametrize(("count", "value", "kind"), [(256, 1 / 3, list), (1024, 255, Packed)])
def test_of_bodies_of_one_size_only_that_with_many_numbers_takes_it(count, value, kind):
    body = json.dumps({"x": [value] * count}).encode()
    assert type(parse_object(body, packing=True)["x"]) is kind


@pytest.mark.parametrize("odd", ODD_VALUES)
@pytest.mark.parametrize("number", [lambda n: n % 100, lambda n: n / 7], ids=["whole", "fractions"])
def test_one_odd_value_anywhere_has_the_same_outcome(number, odd):
    chance = random.Random(odd)
    for dtype in TYPES:
        for at in (0, -1, chance.randrange(900)):
            assert_alike(FRAMES[0] % lists(chance.choice(SHAPES), number, odd, at), dtype)


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("shape", SHAPES[:3], ids=str)
def test_whatever_surrounds_the_list_has_the_same_outcome(frame, shape):
    assert_alike(frame % lists(shape, float), "float32")


def test_a_damaged_byte_has_the_same_outcome():
    chance = random.Random(0)
    for _ in range(1500):
        body = chance.choice(FRAMES[:2]) % lists(chance.choice(SHAPES), lambda n: n % 100)
        at = chance.choice([chance.randrange(len(body)), chance.randrange(-30, 30) % len(body)])
        damaged = (
            body[:at] + chance.choice(["", *'[]{},:" .e-\\\0']) + body[at + chance.randrange(2) :]
        )
        assert_alike(damaged, chance.choice(["float32", "int64"]))


def test_rows_that_trade_a_value_are_ragged_though_their_count_is_right():
    rows = [[1.5, 2.5]] * 300 + [[1.5], [1.5, 2.5, 3.5]]
    assert "ragged" in outcome(json.dumps({"x": rows}), "float32", STRICT, packing=True)


def test_long_and_short_rows_under_keys_make_one_tensor(serve):
    client = serve(identity("float", "[N, 600]"))
    rows = [[0.125] * 600, [1000] * 600, [1] * 600]
    for given in (rows[:2], rows):
        assert client.answer("predict", instances=[{"x": row} for row in given]) == given
    assert "ragged" in client.refusal("predict", instances=[{"x": rows[0]}, {"x": rows[0][1:]}])
