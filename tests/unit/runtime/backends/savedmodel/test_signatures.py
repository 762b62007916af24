"""Stored signatures that cannot be called, or are called in part, or together."""

import asyncio
import gc
import weakref
from itertools import combinations

import numpy as np
import pytest
from tensorflow_serving.apis.inference_pb2 import MultiInferenceResponse
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from modelet.backends.savedmodel.backend import SavedModelBackend
from modelet.backends.savedmodel.session import MAX_RECENT_CALLS
from modelet.errors import InvalidRequest, InvalidSignature, StartupError, Unsupported
from modelet.model import Cut, Hardware
from modelet.protocols.tensorflow import inference
from modelet.spec.tensorflow import TensorflowServing
from tests.support import savedmodels
from tests.support.documents import try_openapi
from tests.support.in_process import manage, serve_in_process, serve_models
from tests.support.models import write_model
from tests.support.pipelines import pipeline, step
from tests.support.savedmodels import tf, v1
from tests.support.tfserving import multi_request, predict_request

FAULTS = {
    "sparse": "input 'x' is a sparse",
    "ragged": "output 'y' is a sparse, ragged",
    "quantised": "output 'y'.* of type qint8",
    "unfed": "output 'y'.* need 'other:0'",
    "empty": "no outputs",
}


def faulty(folder, **kinds):
    """A signature of the given kind for each name."""

    def build():
        x, other = (v1.placeholder(tf.float32, [None], name) for name in ("x", "other"))
        sparse = v1.sparse_placeholder(tf.float32)
        signatures = {
            "sparse": ({"x": sparse}, {"y": sparse.values}),
            "ragged": ({"x": x}, {"y": tf.ragged.range(x)}),
            "quantised": ({"x": x}, {"y": tf.quantization.quantize(x, 0, 1, tf.qint8).output}),
            "unfed": ({"x": x}, {"y": x + other}),
            "empty": ({"x": x}, {}),
            "good": ({"x": x}, {"y": tf.negative(x, "minus")}),
            "trained": ({"x": x}, {"y": x * 2, "z": x * 3, "loss": x - other}),
        }
        return {name: signatures[kind] for name, kind in kinds.items()}

    return savedmodels.export_v1(folder, build)


def predict(model, x, *only):
    request, reply = predict_request("m", {"x": x}, output_filter=only), PredictResponse()
    asyncio.run(inference.predict(model, request, reply, TensorflowServing()))
    return {name: tf.make_ndarray(each).tolist() for name, each in reply.outputs.items()}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_model_with_nothing_to_call_does_not_load(tmp_path, kind):
    with pytest.raises(InvalidSignature, match=f"no signature that can.*'only'.*{FAULTS[kind]}"):
        manage(faulty(tmp_path, only=kind))


def test_a_model_that_stores_no_signature_loads_only_with_a_declared_one(tmp_path):
    with pytest.raises(InvalidSignature, match="stores none"):
        manage(faulty(tmp_path))
    declared = {"name": "own", "inputs": [{"name": "x"}], "outputs": [{"name": "minus"}]}
    client = serve_in_process(tmp_path, signatures=[declared])
    assert client.answer("predict", signature_name="own", inputs=[1]) == [-1]


def test_a_default_that_cannot_be_called_must_be_replaced(tmp_path):
    faulty(tmp_path, serving_default="unfed", good="good")
    nodes = {"inputs": [{"name": "x"}], "outputs": [{"name": "minus"}]}

    for fields in ({}, {"signatures": [{"name": "another", **nodes}]}):
        with pytest.raises(InvalidSignature, match=r"'serving_default' cannot be.*'other:0'"):
            manage(tmp_path, **fields)
    for fields in (
        {"signatures": [{"name": "serving_default", **nodes}]},
        {"orderedInputNodes": ["x"], "orderedOutputNodes": ["minus"]},
    ):
        assert serve_in_process(tmp_path, **fields).answer("predict", inputs=[1]) == [-1]


def test_a_version_with_nothing_to_call_does_not_replace_a_good_one(tmp_path):
    faulty(tmp_path / "1", serving_default="good")
    faulty(tmp_path / "2", serving_default="ragged")
    client = serve_in_process(tmp_path)

    newest, _ = client.get("/v1/models/m").json()["model_version_status"]

    assert (newest["version"], newest["state"]) == ("2", "END")
    assert "ragged" in newest["status"]["error_message"]
    assert client.answer("predict", inputs=[1]) == [-1]


def test_callers_are_told_why_a_signature_cannot_be_called(tmp_path, caplog):
    client = serve_in_process(faulty(tmp_path, good="good", **{kind: kind for kind in FAULTS}))
    metadata = client.get("/v1/models/m/metadata").json()["metadata"]

    assert FAULTS.keys() < metadata["signature_def"]["signature_def"].keys()
    assert client.answer("predict", signature_name="good", inputs=1) == -1
    for name, reason in FAULTS.items():
        with pytest.raises(Unsupported, match=f"'{name}' cannot be called.*{reason}"):
            client.manager.catalog.first.signature(name)
        assert client.call("predict", signature_name=name, inputs=1).status_code == 501
        assert f"'{name}' cannot be called" in caplog.text


def test_outputs_that_can_be_computed_are_given_only_when_asked_for_by_name(tmp_path):
    client = serve_in_process(faulty(tmp_path, serving_default="trained"))
    model = client.manager.catalog.first

    assert predict(model, [1], "y") == {"y": [2]}
    assert predict(model, [1], "z", "y") == {"y": [2], "z": [3]}
    for only in ((), ("y", "loss")):
        with pytest.raises(Unsupported, match=r"'loss'.*'other:0'.*'y', 'z' alone"):
            predict(model, [1], *only)
    for path in ("/v1/models/m:predict", "/v1/serving", "/v2/models/m/infer"):
        reply = client.post(path, json={"inputs": []})
        assert reply.status_code in (400, 501) and "'other:0'" in reply.text


def test_a_triton_configuration_may_leave_out_what_cannot_be_computed(tmp_path):
    faulty(tmp_path / "1", serving_default="trained")

    def configure(*names):
        outputs = (
            f'output {{ name: "{n}" data_type: TYPE_FP32 dims: 1 reshape {{}} }}' for n in names
        )
        (tmp_path / "config.pbtxt").write_text(f"max_batch_size: 4 {' '.join(outputs)}")
        return manage(tmp_path).catalog.first

    model = configure("y", "z")
    assert predict(model, [[1]]) == {"y": [[2]], "z": [[3]]}
    assert predict(model, [[1]], "z") == {"z": [[3]]}
    with pytest.raises(StartupError, match="'other:0'"):
        configure("y", "loss")


def test_an_output_that_is_filtered_out_neither_fails_nor_changes_state(tmp_path):
    def build():
        x, count = v1.placeholder(tf.float32, [None]), v1.Variable(0.0, use_resource=False)
        picked = tf.gather([1.0, 2.0], tf.cast(x, tf.int32))
        outputs = {"read": count + 0, "bump": v1.assign_add(count, 1), "picked": picked, "same": x}
        return {"serving_default": ({"x": x}, outputs)}

    model = manage(savedmodels.export_v1(tmp_path, build)).catalog.first

    reads = [predict(model, [7], name)[name] for name in ("read", "read", "bump", "read", "same")]

    assert reads == [0, 0, 1, 1, [7]]
    with pytest.raises(InvalidRequest, match=r"Input 'x' has shape \[1\].*7 is not in"):
        predict(model, [7], "picked")


def test_few_subsets_are_kept_and_they_go_with_the_version(tmp_path):
    factors = dict(zip("abcde", range(2, 7), strict=True))
    spec = tf.TensorSpec([None])
    savedmodels.function_of(tmp_path, lambda x: {n: x * f for n, f in factors.items()}, x=spec)
    backend = SavedModelBackend(tmp_path)
    (stored,) = backend.describe().signatures.values()
    loaded = backend.load([stored.cut], Hardware("cpu", 1, 1))
    session = weakref.ref(loaded._calls.session)

    for names in 2 * list(combinations(factors, 2)):
        cut = Cut(stored.cut.inputs, tuple(stored.outputs[name] for name in names))
        outputs = loaded.run(cut, [np.ones(1, np.float32)], 0)
        assert [each.tolist() for each in outputs] == [[factors[name]] for name in names]
    assert loaded._calls.recent.cache_info().currsize == MAX_RECENT_CALLS < 10

    del loaded
    gc.collect()
    assert session() is None


def test_the_tasks_of_a_multi_inference_share_one_run(tmp_path):
    def build():
        first, second = (v1.placeholder(tf.string, [None], name) for name in ("first", "second"))
        count = v1.assign_add(v1.Variable(0.0, use_resource=False), 1)
        same, tenfold = tf.fill([tf.size(first), 1], count), tf.fill([tf.size(second)], count * 10)
        tf.fill([tf.size(first)], -1.0, "constant")
        return {
            "regress": ({"inputs": first}, {"outputs": same}),
            "classify": ({"inputs": first}, {"scores": same}),
            "regress_second": ({"inputs": second}, {"outputs": tenfold}),
        }

    declared = {
        "name": "declared",
        "method": "Regress",
        "inputs": [{"name": "word", "node": "first"}],
        "outputs": [{"name": "outputs", "node": "constant"}],
    }
    model = manage(savedmodels.export_v1(tmp_path, build), signatures=[declared]).catalog.first

    def run(*tasks):
        request = multi_request([(f"m:{name}", verb) for name, verb in tasks], [{"word": b"a"}])
        reply = MultiInferenceResponse()
        fields = asyncio.run(inference.multi_inference(model, request, reply, TensorflowServing()))
        reply.MergeFromString(b"".join(fields))
        return [
            each.regression_result.regressions[0].value
            if each.HasField("regression_result")
            else each.classification_result.classifications[0].classes[0].score
            for each in reply.results
        ]

    tasks = [(name, "regress") for name in ("regress", "declared", "regress_second")]
    assert run(*tasks, ("classify", "classify")) == [1, -1, 10, 1]
    with pytest.raises(InvalidRequest, match="To regress"):
        run(*tasks, ("classify", "regress"))
    assert run(("classify", "classify"), *tasks) == [2, 2, -1, 20]


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64", "complex128"])
def test_types_that_json_cannot_carry_are_served_over_grpc(tmp_path, dtype):
    folder = savedmodels.function_of(tmp_path, lambda x: x * x, x=tf.TensorSpec([None], dtype))
    client = serve_in_process(folder)
    x, y = (1.5, 2.25) if dtype == "bfloat16" else (1 + 2j, -3 + 4j)

    given = tf.make_tensor_proto(np.array([x], dtype))
    assert predict(client.manager.catalog.first, given) == {"y": [y]}
    assert client.call("predict", inputs=[1]).status_code == 501
    assert dtype in client.refusal("predict", instances=[1])
    assert try_openapi(client) == {}
    for path in ("/swagger.json", "/v1/models/m/metadata"):
        assert client.get(path).status_code == 200
    with pytest.raises(InvalidSignature, match=f"default of input 'x' is {dtype}"):
        manage(folder, signatures=[{"name": "s", "inputs": [{"name": "x", "default": 1}]}])


@pytest.mark.parametrize(("given", "gives"), [("complex64", "float32"), ("float32", "complex64")])
def test_routes_that_cannot_carry_complex_numbers_say_so(tmp_path, given, gives):
    spec = tf.TensorSpec([None], given)
    savedmodels.function_of(tmp_path / "1", lambda x: tf.cast(x, gives), x=spec)
    client = serve_in_process(tmp_path)
    tensor = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}

    for reply in (
        client.get("/v2/models/m"),
        client.get("/v2/models/m/config"),
        client.post("/v2/models/m/infer", json={"inputs": [tensor]}),
        client.post("/v1/models/m:predict", json={"instances": [1]}),
        client.post("/serving_default/predict/", json={"instances": [1]}),
        client.post("/v1/serving", json={"inputs": [[1]]}),
    ):
        assert (reply.status_code, "complex64" in reply.text) == (400, True), reply.text

    listed = '{ name: "%s" data_type: TYPE_FP32 dims: -1 }'
    (tmp_path / "config.pbtxt").write_text(f"input {listed % 'x'} output {listed % 'y'}")
    with pytest.raises(StartupError, match="complex64, which has no data_type"):
        manage(tmp_path)


def test_a_pipeline_takes_examples_whether_its_first_step_parses_them_or_takes_tensors(tmp_path):
    tenfold = "(float[N, 1] x) => (float[N, 1] y) <float k = {10}> { y = Mul(x, k) }"

    def after(name, output, **first):
        steps = step("half", **first), step("tenfold", x=f"half.{output}")
        return pipeline(*steps, name=name, y="tenfold.y")

    client = serve_models(
        {"name": "half", "uri": str(savedmodels.half_plus_two(tmp_path / "half"))},
        {"name": "tenfold", "uri": str(write_model(tmp_path / "tenfold", tenfold))},
        pipelines=[
            after("parses", "outputs", signature="regress_x_to_y", inputs="request.records"),
            after("plain", "y", x="request.x"),
        ],
    )
    body = {"context": {"x": 2.0}, "examples": [{}, {"x": 4.0}]}

    for name in ("parses", "plain"):
        assert client.post(f"/v1/models/{name}:regress", json=body).json() == {"results": [30, 40]}
        model, reply = client.manager.catalog.find(name), MultiInferenceResponse()
        request = multi_request([(f"{name}:serving_default", "regress")], [{"x": 4.0}])
        fields = asyncio.run(inference.multi_inference(model, request, reply, TensorflowServing()))
        reply.MergeFromString(b"".join(fields))
        assert reply.results[0].regression_result.regressions[0].value == 40
    assert try_openapi(client)["/v1/models/parses:regress"]
