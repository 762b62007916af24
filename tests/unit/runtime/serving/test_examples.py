"""How JSON's examples become `tf.Example`s."""

import math

import pytest

from modelet.errors import InvalidRequest
from modelet.model import ParsedExample
from modelet.protocols.tensorflow.examples import read_apart
from modelet.serving.examples import encode_examples
from modelet.tensors import STRING
from tests.support.savedmodels import tf


def from_json(*examples):
    _, read = read_apart({"examples": list(examples)}, typed_by_spelling=True)
    return encode_examples(read)


@pytest.mark.parametrize(
    ("value", "kind", "values"),
    [
        (3.0, "float_list", [3]),
        ([0.5, -math.inf, 1e39], "float_list", [0.5, -math.inf, math.inf]),
        (3, "int64_list", [3]),
        ([True, False, 2**63 - 1, -(2**63)], "int64_list", [1, 0, 2**63 - 1, -(2**63)]),
        ("é\0", "bytes_list", ["é\0".encode()]),
        (["a", {"b64": "/w=="}, {"b64": "/w"}, "b"], "bytes_list", [b"a", b"\xff", b"\xff", b"b"]),
        ([], None, None),
    ],
)
def test_the_spelling_picks_the_kind(value, kind, values):
    (serialised,) = from_json({"f": value})

    features = tf.train.Example.FromString(serialised).features.feature
    assert list(features) == ["f"]
    assert features["f"].WhichOneof("kind") == kind
    assert (kind and list(getattr(features["f"], kind).value)) == values


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (None, "null"),
        ([1, None], "null"),
        ([[1]], "nested list"),
        ([1, 2.5], "mixes float and int64"),
        (["a", True], "mixes bytes and int64"),
        (2**63, "int64"),
        (-(2**63) - 1, "int64"),
        ({"a": 1}, "object"),
        ({"b64": 1}, "object"),
        ({"b64": "é!"}, "base64"),
        ("\ud800", "surrogate"),
    ],
)
def test_a_value_that_fits_no_kind_is_refused_by_name(value, words):
    with pytest.raises(InvalidRequest, match=rf"Feature 'f' of examples\[1\] .*{words}"):
        from_json({"f": 1}, {"f": value})


def test_a_name_that_is_not_text_is_refused():
    with pytest.raises(InvalidRequest, match="surrogate"):
        encode_examples([{"\ud800": 1}])


def test_an_example_that_came_serialised_is_passed_on_untouched():
    example = ParsedExample(f=1)
    example.serialised = b"as it came\0"

    encoded = encode_examples([example, {}])

    assert (encoded.dtype, encoded.tolist()) == (STRING, [b"as it came\0", b""])
