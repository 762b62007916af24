"""Small requests that would cost far more than their size, in memory or in depth of recursion."""

import io
import json
import tracemalloc

import numpy as np
import pytest

from modelet.errors import TooLarge
from modelet.limits import LIMITS
from tests.fuzz.served import Served, request_type
from tests.fuzz.targets.protobuf import example

MIB = 2**20
CLASSES = {"name": "table", "signature_name": "classes"}
UNREAD = {f"unread{index}": 1.0 for index in range(2000)}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return Served(tmp_path_factory.mktemp("models"))


@pytest.fixture
def peak():
    """The most that has been allocated at once since the test began."""
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


def post(served, path, **document):
    status, reply = served.post(path, json.dumps(document).encode())
    return status, json.loads(reply)


def rpc(served, method, **fields):
    return served.rpc(method, request_type(method)(**fields).SerializeToString())


def with_context(context, count):
    return {"example_list_with_context": {"examples": [{}] * count, "context": example(**context)}}


def floats(*shape, **fields):
    return {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": n} for n in shape]}, **fields}


@pytest.mark.parametrize(("model", "status"), [("table", 200), ("absent", 404)])
def test_a_contexts_unread_features_are_not_repeated(served, peak, model, status):
    body = {"context": {**UNREAD, "a": 2, "b": 4, "t": 2}, "examples": [{}] * 2000}
    answer = post(served, f"/v1/models/{model}:regress", signature_name="value", **body)

    assert answer[0] == status
    assert status != 200 or answer[1] == {"results": [3] * 2000}
    assert peak() < 16 * MIB


def test_nor_are_they_over_grpc(served, peak):
    given = with_context({**UNREAD, "a": 2.0, "b": 4.0, "t": 2.0}, 2000)

    assert (
        len(rpc(served, "Classify", model_spec=CLASSES, input=given).result.classifications) == 2000
    )
    assert peak() < 16 * MIB


def test_a_long_context_still_shows_a_misspelt_feature(served):
    body = {"context": {"tt": 1, **UNREAD}, "examples": [{"a": 1, "b": 2}]}
    _, reply = post(served, "/v1/models/table:regress", signature_name="value", **body)

    assert "unknown feature 'tt'" in reply["error"]


def test_a_contexts_values_count_for_what_they_take_once_read(served, peak):
    body = {"context": {"x": [""] * 5000}, "examples": [{}] * 5000}
    status, reply = post(served, "/v1/models/labels:classify", **body)

    assert (status, "25000000 strings" in reply["error"]) == (413, True)
    assert peak() < 16 * MIB


def test_an_adapters_examples_get_their_context_a_batch_at_a_time(served, peak):
    body = {"context": {"inputs": [[[1, 2]]], "more": [[]] * 1000}, "examples": [{}] * 1000}
    given = with_context({"text": b"good", **UNREAD}, 1000)

    assert "'more'" in post(served, "/v1/models/scores:classify", **body)[1]["error"]
    assert "and 1980 more" in str(rpc(served, "Classify", model_spec={"name": "text"}, input=given))
    assert peak() < 16 * MIB


def test_the_answers_to_many_items_take_about_their_length(served, peak):
    status, _ = post(served, "/v1/serving/scores", items=[{"inputs": [[[1, 2]]]}] * 2000)

    assert status == 200
    assert peak() < 4 * MIB


def test_repeated_values_are_refused_before_they_are_made(served, peak):
    def predict(rows):
        inputs = {"x": floats(rows, 2), "t": floats(rows, 1, float_val=[1])}
        return rpc(served, "Predict", model_spec={"name": "table"}, inputs=inputs)

    assert predict(80).outputs["total"].float_val == [0] * 80
    for rows in (2**25, 2**60):
        assert (type(predict(rows)), "maxQueueMiB" in str(predict(rows))) == (TooLarge, True)
    assert peak() < 16 * MIB


def saved(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def test_the_strings_of_a_tensor_may_take_no_more_than_a_body_may(served, monkeypatch):
    monkeypatch.setattr(LIMITS, "body_bytes", MIB)
    count = MIB // 4
    strings = floats(1, count // 4, tensor_content=bytes(count // 4)) | {"dtype": "DT_STRING"}
    raw = {"name": "x", "datatype": "BYTES", "shape": [1, count // 4]}

    for refusal in (
        served.post("/v1/models/str:predict", json.dumps({"inputs": [[""] * count]}).encode()),
        served.post("/v1/serving/str", saved(np.zeros((1, count // 4), "S1"))),
        rpc(served, "Predict", model_spec={"name": "str"}, inputs={"x": strings}),
        rpc(
            served, "ModelInfer", model_name="str", inputs=[raw], raw_input_contents=[bytes(count)]
        ),
    ):
        assert type(refusal) is TooLarge or refusal[0] == 413
        assert "over 1 MiB" in str(refusal)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        ("/v1/serving/python", "%s", "over 32 dimensions"),
        ("/v1/models/text:classify", '{"context": {"text": %s}, "examples": [{}]}', "a string"),
    ],
)
def test_the_deepest_json_that_can_be_allowed_is_no_failure(served, monkeypatch, path, body, words):
    monkeypatch.setattr(LIMITS, "json_depth", 512)
    status, reply = served.post(path, (body % ("[" * 508 + "]" * 508)).encode())

    assert (status, words in reply.decode()) == (400, True)


def test_rows_that_are_written_one_by_one_take_about_their_length(served, peak):
    rows = [[1, None], *[[1, 2]] * 5000]

    assert post(served, "/v1/models/table:predict", instances=rows)[0] == 200
    assert peak() < 16 * MIB
