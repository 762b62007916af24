"""A request that is read and answered in pieces gets the same answer, and pays for its memory."""

import json
import random
import tracemalloc

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given, settings
from hypothesis import strategies as st

from modelet.budget import BUDGET, Account
from modelet.errors import InvalidRequest
from modelet.lists import unpacked
from modelet.protocols import protobuf
from modelet.protocols.json.codec import parse_object, parse_value
from modelet.spec import read_services
from modelet.tensors import TensorSpec
from modelet.values import STRICT, to_tensor
from tests.fuzz.served import Served, request_type
from tests.fuzz.targets import binary_tensors, json_bodies, npy
from tests.fuzz.targets import protobuf as protobuf_targets
from tests.support.large_requests import over_grpc, over_http
from tests.support.paths import IRIS
from tests.support.pieces import in_pieces_of

SIZE, PIECE = 2**17, 2**11
POSTS = [*json_bodies.TENSORFLOW.seeds, *json_bodies.OTHERS.seeds]
CALLS = [*protobuf_targets.TENSORFLOW.seeds, *protobuf_targets.OPEN_INFERENCE.seeds]
TEXTS = st.text(st.sampled_from('a"\\,:[]{} é\n😀\ud83d'), max_size=30)
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 2**62) | st.floats(allow_nan=False) | TEXTS,
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner),
)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return Served(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def iris():
    (service,) = read_services(IRIS / "service.yaml")
    own = {"name": "iris", "uri": str(IRIS / "model.onnx"), "inference": {"maxBatchSize": 4096}}
    return Served(None, [service.spec.model.as_written() | own])


def traced(step):
    """Its result, and the most memory that it took."""
    tracemalloc.start()
    try:
        return step(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [16, 40])
def test_every_kind_of_request_gets_the_same_answer(served, size, monkeypatch):
    monkeypatch.setattr("modelet.protocols.cohere.routes.uuid4", lambda: "the same")

    def answers():
        return [served.post(*each) for each in POSTS], [served.rpc(*each) for each in CALLS]

    whole = answers()
    with in_pieces_of(size):
        assert answers() == whole
        for target in (binary_tensors.TARGET, npy.TARGET):
            assert all(target.check(served, *seed) for seed in target.seeds)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(DOCUMENTS, st.integers(16, 40), st.sampled_from([None, 9]), st.booleans())
def test_json_means_the_same_wherever_it_is_cut(document, size, indent, escapes):
    has_half_a_pair = "\ud83d" in json.dumps(document, ensure_ascii=False)
    text = json.dumps(document, indent=indent, ensure_ascii=escapes or has_half_a_pair)
    with in_pieces_of(size):
        assert unpacked(parse_value(text.encode())) == json.loads(text)


def test_a_surrogate_pair_stays_one_character_wherever_it_is_cut():
    for size in range(16, 41):
        for before in range(13):
            text = "a" * before + "\ud83d\N{GRINNING FACE}" * 4
            with in_pieces_of(size):
                assert parse_value(json.dumps(text).encode()) == text


@pytest.mark.parametrize("number", [2**64 + 1, -(2**63) - 1, 10**30 + 1])
@pytest.mark.parametrize("size", [40, 400])
def test_a_whole_number_of_any_length_is_not_rounded(number, size):
    document = {"id": number, "more": [1, number, 2], "rest": "a" * 50}

    with in_pieces_of(size):
        assert unpacked(parse_value(json.dumps(document).encode())) == document


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ('[1],[2],[3],[4],[5],[6],[7],["a"]', r'the string "a" at \[7\]\[0\]'),
        ("[1,1,1,1,1,1,1,1,1,1],[1,1,1,1,1,1,1,1,1,true]", r"true at \[1\]\[9\]"),
        ("[1],[2],[3],[4],[5,6],[7,8]", r"ragged: \[0\] has shape \[1\] and \[4\] has shape \[2\]"),
        ("[1],[2],[3],[4],[5],[6 6]", "Expecting ',' delimiter at byte 29"),
        ("[1],[2],[3],[4],[5],", "Expecting value at byte 26"),
        ("[1],[%s]" % (" " * 20), "ragged"),
        ("[" * 128 + "]" * 128, "maxJsonDepth"),
    ],
)
def test_an_error_points_into_the_whole_body(rows, words):
    spec = TensorSpec("x", np.dtype("f"), None)
    with in_pieces_of(17), pytest.raises(InvalidRequest, match=words):
        to_tensor(parse_object(b'{"x":[%b]}' % rows.encode())["x"], spec, STRICT, what="x")


def test_a_damaged_message_is_read_as_protobuf_reads_it(monkeypatch):
    monkeypatch.setattr(protobuf, "_SHORT_BYTES", 0)
    chance = random.Random(0)

    def outcome(parse, kind, body):
        try:
            return parse(kind, body).SerializeToString(deterministic=True)
        except DecodeError:
            return None

    with in_pieces_of(3):
        for method, body in CALLS * 20:
            at, kind = chance.randrange(len(body)), request_type(method)
            damaged = body[:at] + chance.randbytes(1) + body[at + 1 :] + body * chance.randrange(2)
            whole = outcome(lambda kind, body: kind.FromString(body), kind, damaged)
            assert outcome(protobuf.parse, kind, damaged) == whole, (method, damaged)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(
    "row", [b"1", b"[1]", b"[[100]]", b"123", b"[%b1]" % (b"1," * 2**15)], ids=len
)
def test_numbers_take_at_most_ten_times_their_json(row, dtype):
    body = b'{"x":[%b]}' % b",".join([row] * (SIZE // len(row)))
    spec = TensorSpec("x", np.dtype(dtype), None)

    with in_pieces_of(PIECE):
        _, peak = traced(lambda: to_tensor(parse_object(body)["x"], spec, STRICT, what="x"))

    assert len(body) + peak < 10 * len(body)


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param(each, id=f"{kind}: {name}")
        for kind, requests in (("HTTP", over_http(SIZE)), ("gRPC", over_grpc(SIZE)))
        for name, each in requests.items()
    ],
)
def test_a_request_is_charged_for_the_memory_that_it_takes(iris, sent, monkeypatch):
    before, charges, hold = BUDGET.bytes, [], Account._hold

    def noting(account, size):
        hold(account, size)
        charges.append(BUDGET.bytes - before)

    def ask():
        if sent.is_grpc:
            return not isinstance(iris.rpc(sent.path.rpartition("/")[2], sent.body), Exception)
        headers = {name.encode(): value.encode() for name, value in sent.headers.items()}
        return iris.post(sent.path, sent.body, headers, checks=False)[0] == 200

    monkeypatch.setattr(Account, "_hold", noting)
    with in_pieces_of(PIECE):
        is_answered, peak = traced(ask)

    assert (is_answered, BUDGET.bytes) == (sent.is_valid, before)
    assert peak < max(charges) + 256 * PIECE
