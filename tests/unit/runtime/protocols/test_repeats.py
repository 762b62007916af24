"""A request that repeats another's spelling gets just what it would have got as the first."""

import json
import struct

import pytest

from modelet.protocols.open_inference import rest_infer
from modelet.protocols.tensorflow import routes
from tests.support.in_process import serve_in_process
from tests.support.models import TEMPERED, identity, write_model

INFER, PREDICT = "/v2/models/m/infer", "/v1/models/m:predict"
ONE = '{%s"inputs":[{"name":"x","datatype":"%s","shape":[1,2],"data":%s}]}'
LISTS = [
    *("[3,4]", "[ 3 ,\n4 ]", "[0,0.0]", "[-0,1]", "[1,-0.0]", "[2.0,1e2]", "[1.5,1]", "[-1,255]"),
    *("[1,256]", "[1,1e39]", "[1,1e400]", "[1,1e-60]", "[1,16777217]", f"[1,{2**63 - 1}]"),
    *(f"[1,{2**63}]", f"[1,{2**64 - 1}]", f"[1,{2**64 + 1}]", f"[1,{-(2**63) - 1}]"),
    *(f"[1,{10**30 + 1}]", f"[1,{10**400}]", "[1,true]", "[1,false]", "[1,null]", "[1,NaN]"),
    *('[1,"2"]', '[1,"NaN"]', '[1,"]"]', "[1,[2]]", "[[1,2]]", "[1,{}]", "[1]", "[1,2,3]", "[]"),
    *("[1,2,]", "[01,2]", "[1,+2]", "[1,\v2]", "[1,2", '"12"', "[1,2],[3,4]"),
]


def first_and_repeated(client, path, usual, odd):
    def ask(body):
        reply = client.post(path, content=body)
        return reply.status_code, reply.content

    client.manager.catalog.first.cache.clear()
    first = ask(odd)
    client.manager.catalog.first.cache.clear()
    assert ask(usual) == ask(usual) == ask(usual)
    assert ask(usual)[0] == 200
    return first, ask(odd)


@pytest.fixture(scope="module")
def floats(tmp_path_factory):
    return serve_in_process(write_model(tmp_path_factory.mktemp("m"), identity("float", "[N, 2]")))


@pytest.mark.parametrize(
    ("kind", "datatype"),
    [("float", "FP32"), ("double", "FP64"), ("int64", "INT64"), ("uint8", "UINT8")],
)
def test_any_list_is_read_or_refused_as_in_a_first_request(tmp_path, kind, datatype):
    client = serve_in_process(write_model(tmp_path, identity(kind, "[N, 2]")))
    for path, text in ((INFER, ONE % ("", datatype, "%s")), (PREDICT, '{"instances":[%s]}')):
        first = []
        for each in LISTS:
            client.manager.catalog.first.cache.clear()
            first.append(client.post(path, content=text % each))
        for _ in range(2):
            assert client.post(path, content=text % "[1,2]").status_code == 200
        for each, expected in zip(LISTS, first, strict=True):
            reply = client.post(path, content=text % each)
            assert (reply.status_code, reply.text) == (expected.status_code, expected.text), each


def test_a_repeat_is_not_parsed_as_a_whole_nor_its_reply_spelled_out(floats, monkeypatch):
    for _ in range(2):
        floats.post(INFER, content=ONE % ('"id":"a",', "FP32", "[1,2]"))
        floats.post(PREDICT, json={"instances": [[1, 2]]})
    for module, name in ((rest_infer, "_read"), (rest_infer, "_write"), (routes, "parse_object")):
        monkeypatch.delattr(module, name)
    assert floats.post(INFER, content=ONE % ('"id":"b-1",', "FP32", "[0.5,-7]")).json() == {
        "model_name": "m",
        "model_version": "1",
        "id": "b-1",
        "outputs": [{"name": "y", "datatype": "FP32", "shape": [1, 2], "data": [0.5, -7]}],
    }
    assert floats.post(PREDICT, json={"instances": [[3, 4]]}).json() == {"predictions": [[3, 4]]}


@pytest.mark.parametrize("given", ['""', '"%b"', '"é"', r'"a\"b"', r'"\ud800"', "[1]", "null", "7"])
def test_any_id_is_echoed_or_refused_as_in_a_first_request(floats, given):
    usual, odd = (ONE % (f'"id":{each},', "FP32", "[1,2]") for each in ('"a"', given))
    first, repeated = first_and_repeated(floats, INFER, usual, odd)
    assert first == repeated


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (INFER, ONE % ('"parameters":{"data":[%s,8]},', "FP32", "[[1,2]]")),
        (INFER, ONE % ('"parameters":{"data":[%s,8]},', "FP32", "[1,2]")),
        (INFER, (ONE % ('"x":{"data":[%s,8]},', "FP32", "[1,2]")).replace('a":[1', '\\u0061":[1')),
        (INFER, ONE % ('"id":"a b","parameters":{"id":"%s"},', "FP32", "[1,2]")),
        (PREDICT, '{"inputs":[[1,2]],"x":{"instances":[[%s,8]]}}'),
        (PREDICT, '{"inputs":[[1,2]]}"instances":[[%s,8]]'),
        (PREDICT, '{"instance\\u0073":[[1,2]],"x":{"instances":[[%s,8]]}}'),
        (PREDICT, '{"instances":[[%s,8],[1,2]]}'),
    ],
)
def test_only_an_inputs_own_list_is_taken_for_its_values(floats, path, text):
    first, repeated = first_and_repeated(floats, path, text % 7, text % 9)
    assert first == repeated


def test_inputs_and_outputs_keep_the_order_that_was_asked_for(tmp_path):
    client = serve_in_process(write_model(tmp_path, TEMPERED))

    def body(t):
        inputs = [
            {"name": "t", "datatype": "FP32", "shape": [1, 1], "data": [t]},
            {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [2, 6]},
        ]
        outputs = [{"name": "total"}, {"name": "scaled"}]
        return json.dumps({"inputs": inputs, "id": f"t{t}", "outputs": outputs})

    for t in (2, 0):  # Dividing by the second gives what JSON has no number for.
        first, repeated = first_and_repeated(client, INFER, body(4), body(t))
        assert first == repeated
        assert first[0] == 200


def test_a_repeat_is_classified_by_its_own_scores(floats):
    wanted = '"outputs":[{"name":"y","parameters":{"classification":1}}],'
    usual, odd = (ONE % (wanted, "FP32", each) for each in ("[1,2]", "[4,3]"))
    first, repeated = first_and_repeated(floats, INFER, usual, odd)
    assert first == repeated
    assert json.loads(repeated[1])["outputs"][0]["data"] == ["4.000000:0"]


def test_an_output_may_change_its_shape(tmp_path):
    graph = "(float[N, 2] x) => (int64[2, K] y) { y = NonZero(x) }"
    client = serve_in_process(write_model(tmp_path, graph))
    usual, odd = (ONE % ("", "FP32", each) for each in ("[1,2]", "[0,2]"))
    first, repeated = first_and_repeated(client, INFER, usual, odd)
    assert first == repeated
    assert json.loads(first[1])["outputs"][0]["shape"] == [2, 1]


@pytest.mark.parametrize("start", ["", '"id":"a",', '"parameters":{"binary_data_output":true},'])
@pytest.mark.parametrize("values", [[3, 4], [3, float("nan")], [3], [3, 4, 5], []])
def test_binary_values_get_after_a_repeated_head_what_they_get_after_a_first(floats, start, values):
    head = ONE.replace('"data":%s', '"parameters":{"binary_data_size":8}') % (start, "FP32")

    def ask(values):
        body = head.encode() + struct.pack(f"<{len(values)}f", *values)
        length = {"inference-header-content-length": str(len(head))}
        reply = floats.post(INFER, content=body, headers=length)
        return reply.status_code, reply.content

    floats.manager.catalog.first.cache.clear()
    first = ask(values)
    assert [ask([1, 2])[0] for _ in range(3)] == [200] * 3
    assert ask(values) == first
    assert ((head.encode(),) in floats.manager.catalog.first.cache) == ('"id"' not in start)
