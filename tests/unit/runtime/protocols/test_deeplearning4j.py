import io
import itertools
import math
import pickle

import numpy as np
import pytest

from modelet.errors import InvalidRequest, Unsupported
from modelet.protocols.deeplearning4j import npy
from modelet.serving.signature import Input, Signature
from modelet.tensors import STRING, TensorSpec
from tests.support.models import HALF_PLUS_TWO, TEMPERED, identity
from tests.support.server import metric

BINARY = {"content-type": "application/octet-stream"}
CENTRED = """(float[N, 1] x) => (float[N, 1] y) <int64[1] rows = {0}> {
    mean = ReduceMean(x, rows)
    y = Sub(x, mean)
}"""
TOTAL = "(float[N, 1] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }"


def jtensor(data, *shape):
    return {"data": data, "shape": list(shape)}


def saved(*arrays, version=None):
    stream = io.BytesIO()
    for array in arrays:
        np.lib.format.write_array(stream, np.asarray(array), version)
    return stream.getvalue()


def declaring(shape, descr="<f4", data=b""):
    stream = io.BytesIO()
    header = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + data


def exchange(client, body, headers=BINARY):
    reply = client.post("/v1/serving", content=body, headers=headers)
    assert reply.status_code == 200, reply.text
    assert reply.headers["content-type"] == "application/octet-stream"
    assert int(reply.headers["content-length"]) == len(reply.content)
    stream, arrays = io.BytesIO(reply.content), []
    while stream.tell() < len(reply.content):
        arrays.append(np.load(stream, allow_pickle=False))
    return arrays


def assert_refused(reply, *words):
    assert reply.status_code == 400, reply.text
    assert all(word in reply.json()["error"] for word in words), reply.text


def through(dtype):
    """A signature from one tensor of this type to another, with no model behind it."""
    spec = TensorSpec("x", np.dtype(dtype), None)
    return Signature("s", "", (Input("x", spec, ()),), {"y": spec}, None, "", "")


def test_the_listing_is_deeplearning4js_text(serve):
    client = serve(HALF_PLUS_TWO)
    reply = client.get("/v1", headers={"content-type": "application/json"})
    assert (reply.status_code, reply.text) == (200, "/v1/ \n/v1/serving/")
    assert metric(client, "modelet_requests_total", protocol="deeplearning4j", code="200") == 1


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("POST", "/v1", 400), ("GET", "/v1/serving", 400), ("POST", "/v1/serving/absent", 404)],
)
def test_other_requests_are_refused(serve, method, path, status):
    reply = serve(HALF_PLUS_TWO).request(method, path, json={"inputs": [[[1]]]})
    assert (reply.status_code, list(reply.json())) == (status, ["error"])


class TestJTensors:
    def call(self, client, *samples):
        reply = client.post("/v1/serving", json={"samples": samples})
        assert reply.status_code == 200, reply.text
        return reply.json()["samples"]

    def test_each_sample_gets_its_own_row_of_each_output(self, serve):
        first = [jtensor([2, 4], 2), jtensor([2], 1)]
        second = [jtensor([3, 9], 2), jtensor([3], 1)]
        assert self.call(serve(TEMPERED), first, second) == [
            [jtensor([1, 2], 2), jtensor([3], 1)],
            [jtensor([1, 3], 2), jtensor([4], 1)],
        ]

    def test_data_is_row_major(self, serve):
        turned = "(float[N, 2, 3] x) => (float[N, 3, 2] y) { y = Transpose<perm = [0, 2, 1]>(x) }"
        answer = self.call(serve(turned), [jtensor([1, 2, 3, 4, 5, 6], 2, 3)])
        assert answer == [[jtensor([1, 4, 2, 5, 3, 6], 3, 2)]]

    def test_a_size_may_be_written_with_a_point(self, serve):
        assert self.call(serve(HALF_PLUS_TWO), [jtensor([2], 1.0)]) == [[jtensor([3], 1)]]

    def test_the_model_runs_once_on_all_samples(self, serve):
        answer = self.call(serve(CENTRED), [jtensor([1], 1)], [jtensor([3], 1)])
        assert answer == [[jtensor([-1], 1)], [jtensor([1], 1)]]

    @pytest.mark.parametrize(
        ("kind", "shape", "given"),
        [
            ("string", "[N]", jtensor(["é"])),
            ("int64", "[N, 1]", jtensor([2**53 + 1], 1)),
            ("float", "[N, 2]", jtensor(["NaN", 0.1], 2)),
            ("float", "[N, M]", jtensor([], 0)),
        ],
    )
    def test_values_come_back_exactly(self, serve, kind, shape, given):
        assert self.call(serve(identity(kind, shape)), [given], [given]) == [[given], [given]]

    def test_an_output_with_no_row_for_each_sample_is_refused(self, serve):
        reply = serve(TOTAL).post("/v1/serving", json={"samples": [[jtensor([1], 1)]] * 2})
        assert_refused(reply, "'y'", "2 samples", "'inputs'")

    def test_bad_samples_are_refused_by_position(self, serve):
        client = serve(identity("float", "[N, A, B]"))
        good = jtensor([1, 2], 1, 2)
        for samples, words in [
            ([], ["'samples'", "an empty list"]),
            ([[]], ["samples[0]", "list of 1", "'x'"]),
            ([good], ["samples[0]", "an object"]),
            ([[good], [good, good]], ["samples[1]", "a list of 2"]),
            ([[[1, 2]]], ["samples[0][0]", "'data' and 'shape'"]),
            ([[{**good, "order": "f"}]], ["order"]),
            ([[jtensor([1, 2, 3], 1, 2)]], ["2 values", "a list of 3"]),
            ([[good], [jtensor([1, 2], 2, 1)]], ["samples[1][0]", "[2, 1]", "[1, 2]"]),
            ([[jtensor([[1], [2]], 1, 2)]], ["flat"]),
            ([[jtensor(1, 1, 1)]], ["list in 'data'"]),
            ([[jtensor([1, 2], -1, -2)]], ["-1", "no size"]),
            ([[jtensor([1, 2], 1.5, 2)]], ["1.5", "no size"]),
            ([[jtensor([1, 2], True, 2)]], ["true", "no size"]),
            ([[jtensor([1], *[1] * 70)]], ["dimensions"]),
            ([[jtensor([], 10**15, 0)]], ["empty", "huge"]),
            ([[jtensor([1, None], 1, 2)]], ["'x'", "null", "[0][1]"]),
            ([[jtensor([1, 2], 1, 1, 2)]], ["'x'", "[1, 1, 1, 2]", "first dimension"]),
        ]:
            assert_refused(client.post("/v1/serving", json={"samples": samples}), *words)


class TestBinary:
    def test_arrays_go_and_come_by_position(self, serve):
        body = saved(np.float32([[2, 4], [3, 9]]), np.float32([[2], [3]]))
        scaled, total = exchange(serve(TEMPERED), body)
        assert (scaled.dtype, scaled.tolist(), total.tolist()) == (
            np.float32,
            [[1, 2], [1, 3]],
            [[3], [4]],
        )

    def test_order_byte_order_version_and_content_type_change_nothing(self, serve):
        client = serve(identity("float", "[N, 3]"))
        table = [[1, 2, 3], [4, 5, 6]]
        headers = [BINARY, {"content-type": "Application/Octet-Stream; a=b"}, {}]
        versions = [(1, 0), (2, 0), (3, 0)]
        for order, dtype, version, sent in itertools.product(
            "CF", ["<f4", ">f4", ">i2"], versions, headers
        ):
            body = saved(np.array(table, dtype, order=order), version=version)
            assert exchange(client, body, sent)[0].tolist() == table

    @pytest.mark.parametrize(
        ("kind", "shape", "array"),
        [
            ("float", "", np.float32("nan")),
            ("float", "[N, 2]", np.zeros((0, 2), np.float32)),
            ("float16", "[N]", np.float16([0.1, -np.inf])),
            ("uint64", "[N]", np.uint64([2**64 - 1])),
            ("bool", "", np.True_),
            ("string", "", np.array("é")),
            ("string", "[N, 2]", np.array([["", "a\0b"], ["😀", "é "]])),
        ],
    )
    def test_values_come_back_bit_for_bit(self, serve, kind, shape, array):
        assert saved(*exchange(serve(identity(kind, shape)), saved(array))) == saved(array)

    @pytest.mark.parametrize("dtype", [">U2", "<U2", "S2"])
    def test_strings_may_be_text_or_bytes(self, dtype):
        body = saved(np.array([["a", "bc"], ["d", ""]], dtype, order="F"))
        assert npy.read(through(STRING), body)[0].tolist() == [[b"a", b"bc"], [b"d", b""]]

    def test_strings_that_are_not_text_come_as_bytes(self):
        body = npy.write(through(STRING), [np.array([b"\xff", b"a"], STRING)])
        assert np.load(io.BytesIO(body)).tolist() == [b"\xff", b"a"]

    def test_a_string_that_the_format_would_shorten_is_refused(self):
        with pytest.raises(Unsupported, match="NUL"):
            npy.write(through(STRING), [np.array([b"a\0"], STRING)])

    @pytest.mark.parametrize("point", [0xD800, 0x110000])
    def test_code_points_that_are_no_characters_are_refused(self, point):
        with pytest.raises(InvalidRequest, match="code points"):
            npy.read(through(STRING), declaring((1,), "<U1", point.to_bytes(4, "little")))

    def test_a_boolean_is_zero_or_one(self):
        with pytest.raises(InvalidRequest, match="neither"):
            npy.read(through(bool), declaring((1,), "|b1", b"\2"))

    def test_another_type_is_taken_exactly_when_the_value_stays(self):
        types = [np.dtype(f"{k}{n}") for k in "iuf" for n in (1, 2, 4, 8) if (k, n) != ("f", 1)]
        powers = (0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
        edges = [sign * 2**n + step for n in powers for sign in (1, -1) for step in (-1, 0, 1)]

        def holds(dtype, value):
            """By Python's own comparison, which is exact between integers and floats."""
            if dtype.kind != "f":
                return value % 1 == 0 and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
            with np.errstate(over="ignore"):
                return math.isnan(value) or float(dtype.type(value)) == value

        for source, value in itertools.product(types, [*edges, 0.5, 0.1, math.nan, -math.inf]):
            if holds(source, value):
                body = saved(np.array(value, source))
                for target in types:
                    if holds(target, value):
                        (tensor,) = npy.read(through(target), body)
                        assert tensor.dtype == target
                        assert tensor.item() == value or np.isnan([tensor.item(), value]).all()
                    else:
                        with pytest.raises(InvalidRequest, match="would change"):
                            npy.read(through(target), body)

    def test_pickles_are_never_loaded(self, serve, monkeypatch):
        body = saved(np.array(["a"], object))
        monkeypatch.delattr(pickle, "load")
        reply = serve(identity("string")).post("/v1/serving", content=body, headers=BINARY)
        assert_refused(reply, "pickled", "dtype=str")

    def test_bad_bodies_are_refused_with_their_cause(self, serve):
        client = serve(TEMPERED)
        x, t = saved(np.float32([[1, 2]])), saved(np.float32([[1]]))
        archive = io.BytesIO()
        np.savez(archive, x=[1])
        for body, words in [
            (b"", ["'x'", "'t'", "ends after 0"]),
            (x, ["ends after 1"]),
            (x + t + t, [f"{len(t)} more bytes"]),
            (t + x, ["'x'", "[any, 2]", "[1, 1]"]),
            (x + t[:-1], ["Array 1", "'t'", "4 bytes", "only 3"]),
            (b'{"inputs": []}', ["application/json"]),
            (archive.getvalue(), ["savez"]),
            (x[:6] + b"\x09\x00" + x[8:], ["version 9.0"]),
            (x[:30], ["header"]),
            (x.replace(b"}", b"("), ["header"]),
            (declaring((10**12, 2)), ["8000000000000 bytes"]),
            (declaring((-1, 2)), ["no size"]),
            (declaring((10**15, 0)), ["huge"]),
            (declaring((1,), [("a", "<f4")]), ["must hold float32"]),
            (saved([[True, False]]) + t, ["must hold float32", "bool"]),
            (saved([["1", "2"]]) + t, ["must hold float32", "str"]),
            (saved([[0.5, 0.1]]) + t, ["float64", "0.1", "astype('float32')"]),
        ]:
            assert_refused(client.post("/v1/serving", content=body, headers=BINARY), *words)

    def test_no_damaged_header_gives_a_server_error(self):
        body, random, refused = saved(np.float32([[1, 2]])), np.random.default_rng(0), 0
        for _ in range(2000):
            damaged = bytearray(body)
            damaged[random.integers(6, 75)] = random.choice(list(b"\0\xff'(),-09:<OSUV[{}\n"))
            try:
                npy.read(through(np.float32), bytes(damaged))
            except InvalidRequest:
                refused += 1
        assert refused > 1000
