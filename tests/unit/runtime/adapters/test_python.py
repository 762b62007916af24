import asyncio
import textwrap

import pytest

from modelet.budget import BUDGET
from modelet.serving.adapter_runner import Objects
from tests.support.adapters import as_b64, encoded, plain, write_text_model
from tests.support.in_process import serve_in_process
from tests.support.models import DENSE, identity, write_model
from tests.support.waiting import eventually

HEADER = "import numpy as np\nfrom modelet.adapters import Adapter, InvalidRequest\n"
READ = {"python": {"entrypoint": "adapter:read"}}
WRITE = {"python": {"entrypoint": "adapter:write"}}
BINARY = {"content-type": "application/octet-stream"}


@pytest.fixture
def code(tmp_path):
    def code(source, graph=DENSE, folder=tmp_path):
        write_model(folder, graph)
        (folder / "adapter.py").write_text(HEADER + textwrap.dedent(source))

    return code


def test_a_class_serves_both_directions_with_a_context_for_each_object(serve, code, tmp_path):
    (tmp_path / "unit.txt").write_text("cm")
    code("""
        class Both(Adapter):
            def to_tensors(self, request, context):
                context.state["name"] = request["name"]
                return [[(request["a"], request["b"])]]

            def from_tensors(self, outputs, context):
                unit = context.query.get("unit") or (self.folder / "unit.txt").read_text()
                return {context.state["name"]: outputs[0][0, 0], "unit": unit}
    """)
    client = serve(python="adapter:Both")
    items = [{"name": "x", "a": 1, "b": 2}, {"name": "y", "a": 3, "b": 4}]
    results = [{"x": 21, "unit": "cm"}, {"y": 43, "unit": "cm"}]
    assert client.ask({"items": items}) == {"results": results}
    assert client.ask(items[0], params={"unit": "é"}) == {"x": 21, "unit": "é"}
    assert not (tmp_path / "__pycache__").exists()


def test_each_side_is_json_or_binary(serve, code):
    code("""
        def read(request, context):
            return [np.float32([list(request)])]

        def write(outputs, context):
            total = int(outputs[0].item())
            return bytes([total]) if "binary" in context.query else total
    """)
    client = serve(READ, WRITE)
    assert client.ask([1, 2]) == client.ask(content=b"\1\2", headers=BINARY) == 21
    for options in ({"json": [1, 2]}, {"content": b"\1\2", "headers": BINARY}):
        reply = client.post("/v1/serving?binary", **options)
        assert (reply.content, reply.headers["content-type"]) == (b"\x15", BINARY["content-type"])
    several = client.ask({"items": [[1, 2]]}, params={"binary": ""})
    assert several == {"results": [{"b64": "FQ=="}]}


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("[float('nan'), np.float32('-inf'), np.float64(0.1)]", ["NaN", "-Infinity", 0.1]),
        ("(np.array([[np.nan, 1]]), np.bool_(1), None)", [[["NaN", 1]], True, None]),
        ("[np.array(['é']), np.str_('a'), np.array([b'a'], object)]", [["é"], "a", ["a"]]),
        ("np.float32(0.1)", 0.1),
        ("np.arange(6).reshape(2, 3)[:, 0]", [0, 3]),
    ],
)
def test_an_answer_is_strict_json_that_loses_nothing(serve, code, value, expected):
    code(f"def write(outputs, context): return {value}")
    assert serve(None, WRITE).ask({"inputs": [[[1, 2]]]}) == expected


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("raise InvalidRequest('Send a pair.')", 400, "Send a pair."),
        ("raise type('Own', (InvalidRequest,), {})('Send a pair.')", 400, "Send a pair."),
        ("raise InvalidRequest('Send a pair.') from KeyError('a secret')", 400, "Send a pair."),
        ("raise InvalidRequest.__base__('a secret')", 500, "RequestError in adapter.py, line 6"),
        ("raise KeyError('a secret')", 500, "KeyError in adapter.py, line 6"),
        ("raise SystemExit('a secret')", 500, "SystemExit"),
        ("raise StopIteration", 500, "StopIteration"),
        ("raise TimeoutError", 500, "TimeoutError in adapter.py"),
        ("return np.float32([[1, 2]])", 500, "must return a list"),
        ("return [np.array([[1.0, 2.0]])]", 500, "must be float32, but is float64"),
        ("return [object()]", 500, "numpy arrays"),
        ("return [[[1, 2, 3]]]", 400, "shape [1, 3]"),
        ("return [[[1, '2']]]", 400, "the string"),
        ("return [[[1, 1e39]]]", 400, "range of float32"),
    ],
)
def test_a_fault_fails_its_request_alone(serve, code, fault, status, words):
    code(f"""
        def read(request, context):
            if request == "bad":
                {fault}
            return [[request]]
    """)
    replies = serve(READ).post_at_once(*(("/v1/serving", each) for each in ([1, 2], "bad", [3, 4])))
    assert [each.status_code for each in replies] == [200, status, 200]
    assert [each.json()["outputs"] for each in replies[::2]] == [[[[21]]], [[[43]]]]
    assert words in replies[1].json()["error"]
    assert "secret" not in replies[1].text


def test_minus_zero_passes_through_with_its_sign(serve, code):
    code(
        "def read(request, context): return [[request]]",
        identity("float"),
    )
    assert str(serve(READ).ask(content="-0")) == "{'outputs': [[-0.0]]}"


@pytest.mark.parametrize("value", ["{1}", "{1: 2}", "2**70", "np.complex64(1)"])
def test_an_answer_that_json_cannot_hold_is_the_adapters_fault(serve, code, value):
    code(f"def write(outputs, context): return {value}")
    assert "cannot be sent as JSON" in serve(None, WRITE).ask({"inputs": [[[1, 2]]]}, 500)


def test_an_array_that_the_adapter_reuses_does_not_mix_callers(serve, code):
    code("""
        shared = np.zeros((1, 2), np.float32)
        def read(request, context):
            shared[0] = request
            return [shared]
    """)
    results = serve(READ).ask({"items": [[1, 2], [3, 4]]})["results"]
    assert results == [{"outputs": [[[21]]]}, {"outputs": [[[43]]]}]


def test_a_detector_maps_its_boxes_back_by_what_the_image_adapter_recorded(serve, code):
    code(
        """
        def write(outputs, context):
            ys, xs = np.nonzero(outputs[0][0, :, :, 0] > context.request["threshold"])
            corners = [(xs.min(), ys.min()), (xs.max() + 1, ys.max() + 1)]
            return [context.image.to_original(*each) for each in corners]
        """,
        identity("uint8", "[N, 20, 20, 3]"),
    )
    picture = plain("black", (80, 40))
    picture.paste("red", (32, 12, 48, 28))
    request = as_b64(encoded(picture))
    for resize in ("Stretch", "CenterCrop", "Letterbox"):
        client = serve({"image": {"resize": resize, "channelOrder": "RGB"}}, WRITE)
        assert client.ask(request | {"threshold": 128}) == [[32, 12], [48, 28]]


def test_an_output_function_sees_the_tokens(serve, code, tmp_path):
    code("def write(outputs, context): return vars(context.tokens)")
    write_text_model(tmp_path, limit=4)
    answer = serve({"text": {"truncate": True}}, WRITE).ask({"text": "It is a"})
    assert answer == {
        "ids": [2, 6, 7, 3],
        "pieces": ["[CLS]", "it", "is", "[SEP]"],
        "truncated": True,
        "offsets": [None, [0, 2], [3, 5], None],
        "sequence_ids": [None, 0, 0, None],
    }


def test_a_long_answer_comes_whole_and_is_charged_about_what_it_takes(serve, code, monkeypatch):
    code("def write(outputs, context): return [[[n] * 20 for n in range(600)], 'a' * 2**20]")
    client = serve(None, WRITE)
    monkeypatch.setattr(BUDGET, "large_limit", BUDGET.bytes + BUDGET.small_bytes + 12 * 2**20)

    assert client.ask({"inputs": [[[1, 2]]]}) == [[[n] * 20 for n in range(600)], "a" * 2**20]


def test_a_context_may_hold_minus_zero(serve, code):
    code("""
        def write(outputs, context):
            return {"classes": [{"label": str(float(context.request["x"])), "score": 1}]}
    """)
    body = b'{"context": {"x": -0}, "examples": [{"inputs": [[[1, 2]]]}]}'

    reply = serve(None, WRITE).post("/v1/models/m:classify", content=body)

    assert reply.json() == {"results": [[["-0.0", 1]]]}


def test_classify_needs_an_answer_of_classes(serve, code):
    code("""
        def write(outputs, context):
            return context.request.get("answer") or {"classes": [{"label": "a", "score": 0.5}]}
    """)
    client, example = serve(None, WRITE), {"inputs": [[[1, 2]]]}
    assert client.answer("classify", examples=[example]) == [[["a", 0.5]]]
    assert "/v1/serving" in client.refusal("classify", examples=[example | {"answer": 3}])


def test_classes_cannot_be_a_generator_whose_exception_would_reach_the_caller(serve, code):
    code("""
        def classes():
            yield {"label": "a", "score": 0.5}
            raise InvalidRequest("s3cr3t")

        def write(outputs, context):
            return {"classes": classes()}
    """)
    refusal = serve(None, WRITE).refusal("classify", examples=[{"inputs": [[[1, 2]]]}])
    assert "must return" in refusal
    assert "s3cr3t" not in refusal


def test_each_version_has_its_own_modules_until_it_is_unloaded(code, tmp_path):
    source = """
        import sys
        from . import helper
        def write(outputs, context):
            files = [getattr(each, "__file__", None) or "" for each in list(sys.modules.values())]
            return [helper.N, sum(each.startswith(context.request["top"]) for each in files)]
    """
    for version in (1, 2):
        code(source, folder=tmp_path / str(version))
        (tmp_path / f"{version}/helper.py").write_text(f"N = {version}")
    client = serve_in_process(tmp_path, versions={"all": True}, adapter={"output": WRITE})
    loaded = client.manager.catalog.entries["m"].loaded
    request = Objects([{"inputs": [[[1, 2]]], "top": str(tmp_path)}], {}, None)

    def answer(version):
        return asyncio.run(loaded[version].adapt(request, list))[0]

    assert [answer(1), answer(2)] == [[1, 4], [2, 4]]
    loaded[1].close()
    eventually(lambda: answer(2) == [2, 2])


@pytest.mark.parametrize(
    ("source", "entrypoint", "words"),
    [
        ("", "absent:A", "absent.py, which is not in the model's folder"),
        ("def other(): ...", "adapter:A", "has no 'A'. It defines 'other'"),
        ("def A(): ...", "adapter:A", "subclass of modelet.adapters.Adapter"),
        ("class A(Adapter): ...", "adapter:A", "from_tensors"),
        ("1 / 0", "adapter:A", "ZeroDivisionError in adapter.py, line 3"),
        ("def (", "adapter:A", "SyntaxError in adapter.py, line 3"),
        ("import absent_package", "adapter:A", "spec.runtime.image"),
        ("import adapter", "adapter:A", "`from . import adapter`"),
    ],
)
def test_a_class_that_cannot_load_stops_the_start(refusal, code, source, entrypoint, words):
    code(source)
    assert words in refusal(python=entrypoint)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("async def read(a, b): ...", "must not be async"),
        ("def read(request): ...", "two arguments"),
        ("class read: ...", "must be a function"),
    ],
)
def test_a_function_that_cannot_be_called_stops_the_start(refusal, code, source, words):
    code(source)
    assert words in refusal(READ)
