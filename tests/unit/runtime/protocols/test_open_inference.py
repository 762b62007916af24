import json
import random
import struct

import numpy as np
import pytest

from tests.support.in_process import serve_in_process
from tests.support.models import HALF_PLUS_TWO, TEMPERED, identity, write_model
from tests.support.server import metric

INFER = "/v2/models/m/infer"
LENGTH = "Inference-Header-Content-Length"


@pytest.fixture
def serve(tmp_path):
    return lambda graph, **fields: serve_in_process(write_model(tmp_path, graph), **fields)


def tensor(data=None, shape=(1, 1), datatype="FP32", name="x", **parameters):
    given = {"name": name, "datatype": datatype, "shape": shape, "parameters": parameters}
    return given if data is None else given | {"data": data}


def post(client, document, raw=b""):
    header = json.dumps(document).encode()
    return client.post(INFER, content=header + raw, headers={LENGTH: str(len(header))})


def outputs(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["outputs"]


def refusal(reply):
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]


def split(reply):
    assert reply.headers["content-type"] == "application/octet-stream", reply.text
    length = int(reply.headers[LENGTH])
    return json.loads(reply.content[:length])["outputs"], reply.content[length:]


@pytest.mark.parametrize("data", [[1, 2], [[1], [2]]])
def test_data_may_be_flat_or_nested_and_comes_back_flat(serve, data):
    reply = serve(HALF_PLUS_TWO).post(INFER, json={"id": "", "inputs": [tensor(data, [2, 1])]})
    assert reply.json() == {
        "id": "",
        "model_name": "m",
        "model_version": "1",
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [2, 1], "data": [2.5, 3]}],
    }


@pytest.mark.parametrize(
    ("nested", "status"),
    [((2, 12), 200), ((1, 6, 4), 200), ((2, 3, 2, 2), 200), ((4, 3, 2), 400), ((3, 8), 400)],
)
def test_nesting_may_join_or_divide_dimensions_but_not_contradict_them(serve, nested, status):
    data = np.arange(24).reshape(nested).tolist()
    reply = post(serve(identity("float", "[N, H, W]")), {"inputs": [tensor(data, [2, 3, 4])]})
    assert (reply.status_code, "is nested as" in reply.text) == (status, status == 400)


def test_values_that_are_not_finite_are_strings(serve):
    data = ["NaN", "-Infinity", 1.5]
    reply = post(serve(identity("float")), {"inputs": [tensor(data, [3])]})
    assert outputs(reply)[0]["data"] == data


def test_binary_and_json_mix_in_both_directions(serve):
    document = {
        "inputs": [tensor(name="t", binary_data_size=4), tensor([2, 6], [1, 2])],
        "outputs": [{"name": "total", "parameters": {"binary_data": False}}, {"name": "scaled"}],
        "parameters": {"binary_data_output": True},
    }
    (total, scaled), raw = split(post(serve(TEMPERED), document, struct.pack("<f", 2)))
    assert total["data"] == [4]
    assert (scaled["parameters"], raw) == ({"binary_data_size": 8}, struct.pack("<2f", 1, 3))


@pytest.mark.parametrize(
    ("declared", "shape"), [("[N, 2]", [3, 2]), ("[N, M]", [1, 6]), ("[2, 3]", [2, 3]), ("[]", [6])]
)
def test_a_raw_body_fills_the_variable_dimension(serve, declared, shape):
    body = np.arange(6, dtype="<f4").tobytes()
    reply = serve(identity("float", declared)).post(INFER, content=body, headers={LENGTH: "0"})
    (y,), raw = split(reply)
    assert (y["shape"], raw) == (shape, body)


def test_a_raw_body_is_one_string(serve):
    reply = serve(identity("string")).post(INFER, content=b"abc", headers={LENGTH: "0"})
    assert split(reply)[1] == b"\3\0\0\0abc"


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (TEMPERED, "only input"),
        (identity("float", "[N, 2]"), "takes 8 bytes, but 12 came"),
        (identity("float", "[N, H, W]"), "does not tell its shape"),
    ],
)
def test_a_raw_body_that_does_not_fit_is_refused(serve, graph, words):
    assert words in refusal(serve(graph).post(INFER, content=bytes(12), headers={LENGTH: "0"}))


def test_a_signature_is_picked_by_a_parameter_and_has_its_defaults(serve):
    inputs = [{"name": "x"}, {"name": "t", "default": [2]}]
    client = serve(TEMPERED, signatures=[{"name": "halved", "inputs": inputs}])
    document = {"inputs": [tensor([2, 4, 6, 8], [2, 2])]}
    assert "lacks the input 't'" in refusal(post(client, document))
    reply = post(client, document | {"parameters": {"signature_name": "halved"}})
    assert outputs(reply)[0]["data"] == [1, 2, 3, 4]


class TestClassification:
    def top(self, client, given, count, name="y"):
        wanted = [{"name": name, "parameters": {"classification": count}}]
        return post(client, {"inputs": [given], "outputs": wanted})

    def test_it_has_the_labels_of_the_signature_and_is_capped(self, serve):
        signature = {"name": "serving_default", "method": "Classify", "classLabels": ["a", "b"]}
        client = serve(identity("float", "[N, 2]"), signatures=[signature])
        (y,) = outputs(self.top(client, tensor([1, 2, "NaN", -1], [2, 2]), 5, "scores"))
        assert (y["datatype"], y["shape"]) == ("BYTES", [2, 2])
        assert y["data"] == ["2.000000:1:b", "1.000000:0:a", "-1.000000:1:b", "nan:0:a"]

    @pytest.mark.parametrize(
        ("kind", "data", "best"),
        [
            ("int8", [-128, 5, 5], ["5:1", "5:2"]),
            ("uint64", [2**64 - 2, 0, 2**64 - 1], [f"{2**64 - 1}:2", f"{2**64 - 2}:0"]),
        ],
    )
    def test_a_vector_of_integers_is_ranked_exactly(self, serve, kind, data, best):
        (y,) = outputs(self.top(serve(identity(kind)), tensor(data, [3], kind.upper()), 2))
        assert (y["shape"], y["data"]) == ([2], best)

    @pytest.mark.parametrize(("declared", "shape"), [("[N, 3]", [0, 2]), ("[]", [0, 2])])
    def test_no_rows_give_no_classes(self, serve, declared, shape):
        reply = self.top(serve(identity("float", declared)), tensor([], [0, 3]), 2)
        assert outputs(reply)[0]["shape"] == shape

    def test_strings_are_refused(self, serve):
        reply = self.top(serve(identity("string")), tensor(["a"], [1], "BYTES"), 1)
        assert "needs numbers" in refusal(reply)


@pytest.mark.parametrize(
    ("document", "raw", "words"),
    [
        ({}, b"", "'inputs' in the request must be a list, but is missing"),
        ({"inputs": [3]}, b"", "must hold objects"),
        ({"inputs": [tensor([1])], "id": 3}, b"", "'id' in the request must be a string"),
        ({"inputs": [tensor([1])] * 2}, b"", "given twice"),
        ({"inputs": [tensor([1], datatype="INT32")]}, b"", "must have the datatype FP32"),
        ({"inputs": [tensor(["1"])]}, b"", "must hold float32 values"),
        ({"inputs": [tensor([1e39])]}, b"", "range of float32"),
        ({"inputs": [tensor([1, 2])]}, b"", "takes 1 values, but 2 came"),
        ({"inputs": [tensor([1], [-1, -1])]}, b"", "none negative"),
        ({"inputs": [tensor([1], [True, 1.0])]}, b"", "only whole numbers"),
        ({"inputs": [tensor([1], [1] * 99)]}, b"", "over 32 dimensions"),
        ({"inputs": [tensor([], [2**62, 0])]}, b"", "is empty"),
        ({"inputs": [tensor()]}, b"", "exactly one of 'data'"),
        ({"inputs": [tensor([1], binary_data_size=4)]}, bytes(4), "exactly one of 'data'"),
        ({"inputs": [tensor(binary_data_size=4)]}, bytes(3), "but 3 bytes are left"),
        ({"inputs": [tensor(binary_data_size=4)]}, bytes(6), "ends in 2 bytes"),
        ({"inputs": [tensor(shape=[2**50, 1], binary_data_size=4)]}, bytes(4), "but 4 came"),
        ({"inputs": [tensor([1])], "outputs": [{"name": "z"}]}, b"", "the output 'z'"),
        ({"inputs": [tensor([1])], "outputs": [{"name": "y"}] * 2}, b"", "asked for twice"),
        ({"inputs": [tensor([1])], "parameters": {"signature_name": "s"}}, b"", "no signature"),
        ({"inputs": [tensor([1])], "parameters": {"sequence_id": "a"}}, b"", "sequence_id"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause(serve, document, raw, words):
    assert words in refusal(post(serve(HALF_PLUS_TWO), document, raw))


@pytest.mark.parametrize(
    ("kind", "datatype", "raw", "words"),
    [
        ("bool", "BOOL", b"\2", "0 or 1"),
        ("string", "BYTES", b"\xff\xff\xff\xffabc", "middle of its string 0"),
        ("string", "BYTES", bytes(6), "middle of its string 1"),
        ("string", "BYTES", bytes(8), "takes 1 values, but 2 came"),
        ("bfloat16", "BF16", bytes(2), "binary_data"),
    ],
)
def test_what_an_encoding_cannot_hold_is_refused(serve, kind, datatype, raw, words):
    document = {"inputs": [tensor(None, [1], datatype, binary_data_size=len(raw))]}
    assert words in refusal(post(serve(identity(kind)), document, raw))


@pytest.mark.parametrize("length", ["-1", "x", "3", "9" * 5000])
def test_a_bad_header_length_is_refused(serve, length):
    reply = serve(HALF_PLUS_TWO).post(INFER, content=b"{}", headers={LENGTH: length})
    assert LENGTH in refusal(reply)


def test_no_value_in_any_place_fails_the_server(serve):
    client, dice, statuses = serve(identity("float", "[]")), random.Random(0), set()
    odd = [None, True, -1, 0, 2**70, 1.5, "", "\ud800", [], [[]], [None], [2**63], {}, {"a": []}]
    for _ in range(600):
        given, wanted = tensor([1]), {"name": "y", "parameters": {"classification": 1}}
        parameters = {"signature_name": "", "binary_data_output": False}
        document = {"id": "a", "inputs": [given], "outputs": [wanted], "parameters": parameters}
        holder = dice.choice([document, given, wanted, wanted["parameters"], parameters])
        holder[dice.choice(list(holder))] = dice.choice(odd)
        reply = post(client, document)
        assert reply.status_code in (200, 400), document
        statuses.add(reply.status_code)
    assert statuses == {200, 400}


def test_a_draining_server_is_live_but_not_ready(serve):
    client = serve(HALF_PLUS_TWO)
    assert client.get("/v2/health/ready").json() == {"ready": True}
    client.manager.catalog.draining = True
    ready = client.get("/v2/health/ready")
    assert (ready.status_code, ready.json()) == (400, {"ready": False})
    assert client.get("/v2/health/live").json() == {"live": True}


def test_the_index_has_a_version_that_failed(tmp_path):
    write_model(tmp_path / "1", HALF_PLUS_TWO)
    write_model(tmp_path / "2", HALF_PLUS_TWO).write_bytes(b"")
    client = serve_in_process(tmp_path)
    good, bad = client.post("/v2/repository/index").json()
    assert good == {"name": "m", "version": "1", "state": "READY", "reason": ""}
    assert bad["state"] == "UNAVAILABLE" and "not an ONNX model" in bad["reason"]
    assert client.post("/v2/repository/index", json={"ready": True}).json() == [good]
    assert client.get("/v2/models/m/versions/2/ready").status_code == 400


@pytest.mark.parametrize(
    ("graph", "limit", "dims"),
    [(HALF_PLUS_TWO, 64, [1]), (identity("float", "[2, M]"), 0, [2, -1])],
)
def test_a_model_with_no_configuration_is_given_one(serve, graph, limit, dims):
    config = serve(graph).get("/v2/models/m/config").json()
    assert (config["max_batch_size"], config["input"][0]["dims"]) == (limit, dims)


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        (INFER, 400, "Use POST"),
        ("/v2/models/m/versions/one", 400, "whole number"),
        ("/v2/models/other", 404, "no model 'other'"),
        ("/v2/models/m/stats", 404, "no route"),
    ],
)
def test_a_wrong_route_is_explained(serve, path, status, words):
    reply = serve(HALF_PLUS_TWO).get(path)
    assert reply.status_code == status and words in reply.json()["error"]


@pytest.mark.parametrize("on_v2", [8, 4])
def test_eight_callers_are_one_batch_whatever_their_protocols(serve, on_v2):
    client = serve(HALF_PLUS_TWO, inference={"maxBatchSize": 8, "workers": 1})
    replies = client.post_at_once(
        *((INFER, {"inputs": [tensor([2 * n])]}) for n in range(on_v2)),
        *(("/v1/models/m:predict", {"instances": [[2 * n]]}) for n in range(on_v2, 8)),
    )
    answers = [outputs(reply)[0]["data"] for reply in replies[:on_v2]]
    answers += [reply.json()["predictions"][0] for reply in replies[on_v2:]]
    assert answers == [[n + 2] for n in range(8)]
    assert [metric(client, f"modelet_batch_rows_{each}") for each in ("count", "sum")] == [1, 8]


@pytest.mark.parametrize(
    "change",
    [
        {"shape": [1.0, 1]},
        {"shape": [True, 1]},
        {"shape": [2, 1]},
        {"data": [True]},
        {"data": None},
        {"data": [1, 2]},
        {"datatype": "FP64"},
        {"parameters": {"binary_data_size": 4}},
    ],
    ids=json.dumps,
)
def test_a_request_like_an_earlier_good_one_is_checked_all_the_same(serve, change):
    client, bad = serve(HALF_PLUS_TWO), {"inputs": [tensor([2]) | change]}
    first = refusal(client.post(INFER, json=bad))
    assert outputs(client.post(INFER, json={"inputs": [tensor([2])]}))[0]["data"] == [3]
    assert refusal(client.post(INFER, json=bad)) == first


def test_the_last_digits_do_not_depend_on_where_a_tensor_lies_in_the_body(serve):
    client = serve("(float[N] x) => (float[1] y) { y = ReduceSum(x) }")
    x = np.random.default_rng(0).standard_normal(10_001, np.float32)
    given = [tensor(shape=x.shape, binary_data_size=x.nbytes)]
    sums = {
        outputs(post(client, {"id": "a" * length, "inputs": given}, x.tobytes()))[0]["data"][0]
        for length in range(64)
    }
    assert len(sums) == 1
