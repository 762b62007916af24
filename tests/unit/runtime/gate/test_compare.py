"""Real replies of two models to the same call, on every route."""

import gzip
import io
import json
import math
from functools import partial

import numpy as np
import pytest

from modelet.gate.compare import compare
from modelet.protocols.classes import class_outputs
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.protos import message
from modelet.spec.checks import Tolerance
from modelet.transport.grpc.call import GrpcCall
from modelet.transport.http.call import HttpCall
from tests.support.adapters import write_text_model
from tests.support.in_process import run_and_settle, serve_models
from tests.support.models import write_model
from tests.support.tables import save
from tests.support.text_models import reranker, text_model, write_text_models

TABLE = route_table(ProtocolSettings())
ROWS = np.array([[1, 0], [1, 0.9], [0, 1]], np.float32)
LISTS = ROWS.tolist()
CLASSIFY = {"name": "serving_default", "method": "Classify", "classLabels": ["cat", "dog"]}
PLAIN = {"name": "plain", "outputs": [{"name": "y", "node": "scores"}]}


def post(path, body, query=b"", **headers):
    content = body if type(body) is bytes else json.dumps(body).encode()
    named = {name.replace("_", "-").encode(): text.encode() for name, text in headers.items()}
    return lambda name: HttpCall("POST", path.replace("NAME", name), query, named, content)


def rpc(method, request):
    return lambda name: GrpcCall(method, body=request(name).SerializeToString())


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def infer(**rest):
    given = {"name": "x", "datatype": "FP32", "shape": ROWS.shape, "data": LISTS}
    return post("/v2/models/NAME/infer", {"inputs": [given], **rest})


def infer_message(name):
    given = {"name": "x", "datatype": "FP32", "shape": ROWS.shape}
    kind = message("inference.ModelInferRequest")
    return kind(model_name=name, inputs=[given], raw_input_contents=[ROWS.tobytes()])


def predict_message(name):
    request = message("tensorflow.serving.PredictRequest")(model_spec={"name": name})
    given = request.inputs["x"]
    given.dtype, given.tensor_content = 1, ROWS.tobytes()
    for size in ROWS.shape:
        given.tensor_shape.dim.add(size=size)
    return request


def with_examples(request):
    for row in LISTS:
        request.input.example_list.examples.add().features.feature["x"].float_list.value.extend(row)
    return request


def classify_message(name):
    kind = message("tensorflow.serving.ClassificationRequest")
    return with_examples(kind(model_spec={"name": name}))


def multi_message(name):
    task = {"model_spec": {"name": name}, "method_name": "tensorflow/serving/classify"}
    return with_examples(message("tensorflow.serving.MultiInferenceRequest")(tasks=[task]))


SERVICE = "/tensorflow.serving.PredictionService"
CALLS = {
    "rows": post("/v1/models/NAME:predict", {"instances": LISTS}),
    "columns": post("/v1/models/NAME:predict", {"inputs": LISTS}),
    "classify": post("/v1/models/NAME:classify", {"examples": [{"x": e} for e in LISTS]}),
    "csv": post("/v1/models/NAME:predict", {"instances": LISTS}, accept="text/csv"),
    "infer": infer(id="mine"),
    "binary": infer(parameters={"binary_data_output": True}),
    "ranked": infer(outputs=[{"name": "scores", "parameters": {"classification": 2}}]),
    "positional": post("/v1/serving/NAME", {"inputs": [LISTS]}),
    "samples": post("/v1/serving/NAME", {"samples": [[{"data": e, "shape": [2]}] for e in LISTS]}),
    "npy": post("/v1/serving/NAME", npy(ROWS)),
    "mlflow": post("/models/NAME/invocations", {"inputs": LISTS}),
    "tfdeploy": post("/models/NAME/serving_default/predict/", {"instances": LISTS}),
    "ModelInfer": rpc("/inference.GRPCInferenceService/ModelInfer", infer_message),
    "Predict": rpc(f"{SERVICE}/Predict", predict_message),
    "Classify": rpc(f"{SERVICE}/Classify", classify_message),
    "MultiInference": rpc(f"{SERVICE}/MultiInference", multi_message),
}
ONLY_CLASSIFIERS = ("classify", "ranked", "Classify", "MultiInference")


def weighing(folder, name, weight, output="scores", **fields):
    graph = f"""(float[N, 2] x) => (float[N, 2] {output}) {{
        w = Constant<value = float[2] {{1, {weight}}}>()
        {output} = Mul(x, w) }}"""
    return {"name": name, "uri": str(write_model(folder / name, graph)), **fields}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    classifiers = [("old", 1), ("near", 1.1), ("flipped", 2)]
    graphs = [("line", 1), ("rounded", 1.00001), ("bent", 1.1)]
    return serve_models(
        *(weighing(folder, *each, signatures=[CLASSIFY, PLAIN]) for each in classifiers),
        *(weighing(folder, *each, output="y") for each in graphs),
        *write_text_models(folder),
    ).manager.catalog


def reply(catalog, call):
    return run_and_settle(TABLE.answer(catalog, call))


def judged(catalog, call, name, old, new, **tolerance):
    describe = partial(class_outputs, catalog.get(name))
    match = TABLE.find(call.method, call.path)
    return compare(match, call, old, new, describe, Tolerance.parse(tolerance))


def compared(catalog, make, old, new, **tolerance):
    replies = [reply(catalog, make(each)) for each in (old, new)]
    return judged(catalog, make(old), new, *replies, **tolerance)


@pytest.mark.parametrize("route", CALLS)
def test_a_classifier_agrees_by_its_top_label_on_every_route(catalog, route):
    near = compared(catalog, CALLS[route], "old", "near")
    assert near.agrees, near.difference
    assert near.largest == pytest.approx(0.1, abs=1e-4)
    flipped = compared(catalog, CALLS[route], "old", "flipped")
    assert not flipped.agrees
    assert flipped.changed_labels == (("cat", "dog"),)
    assert flipped.largest == pytest.approx(1)


@pytest.mark.parametrize("route", [each for each in CALLS if each not in ONLY_CLASSIFIERS])
def test_any_other_model_agrees_within_the_tolerance_on_every_route(catalog, route):
    assert compared(catalog, CALLS[route], "line", "rounded").agrees
    bent = compared(catalog, CALLS[route], "line", "bent")
    assert (bent.agrees, bent.is_comparable, bent.changed_labels) == (False, True, ())
    assert bent.largest == pytest.approx(0.1, abs=1e-4)
    assert compared(catalog, CALLS[route], "line", "bent", absolute=0.11).agrees


def test_the_signature_that_was_asked_decides(catalog):
    body = {"signature_name": "plain", "instances": LISTS}
    assert not compared(catalog, post("/v1/models/NAME:predict", body), "old", "near").agrees


@pytest.mark.parametrize("route", CALLS)
@pytest.mark.parametrize("body", [b"", b"\xff\xfe", b'{"error": "no"}'])
def test_a_reply_that_cannot_be_read_never_agrees(catalog, route, body):
    call, good = CALLS[route]("old"), reply(catalog, CALLS[route]("old"))
    assert not judged(catalog, call, "old", good, body).agrees
    assert not judged(catalog, call, "old", body, good).agrees
    if not call.path.startswith("/v1/serving"):  # There an adapter may answer with anything.
        assert not judged(catalog, call, "old", body, body).is_comparable


def test_a_compressed_reply_is_read(catalog):
    body = reply(catalog, CALLS["binary"]("old"))
    assert judged(catalog, CALLS["binary"]("old"), "old", body, gzip.compress(body)).agrees


@pytest.mark.parametrize(
    ("old", "new", "agrees", "largest"),
    [
        ([[0.9, 0.1]], [[math.nan, 0.1]], False, 0),
        ([[0.9]], [[0.8]], False, 0.1),
        ([[0.9, 0.1]], [[0.9, 0.1], [0.9, 0.1]], False, 0),
        ([0.5] * 99 + [1e6], [0.5] * 99 + [1e6 + 1], True, 1),
        ([0.5] * 99 + [1e6], [0.6] + [0.5] * 98 + [1e6 + 1], False, 1),
        ([0.5] * 100, [0.5] * 99 + [math.nan], False, math.inf),
    ],
)
def test_scores_with_no_top_and_long_lists(catalog, old, new, agrees, largest):
    bodies = [json.dumps({"predictions": each}).encode() for each in (old, new)]
    found = judged(catalog, CALLS["rows"]("old"), "old", *bodies)
    assert (found.agrees, found.largest) == (agrees, pytest.approx(largest))


def edited(catalog, call, name, edit):
    """The model's own reply, against what `edit` makes of it."""
    body = reply(catalog, call(name))
    edit(document := json.loads(body))
    return judged(catalog, call(name), name, body, json.dumps(document).encode())


@pytest.mark.parametrize("form", ["float", "base64"])
def test_of_embeddings_only_the_vectors_count(catalog, form):
    def asking(text):
        return post("/v1/embeddings", {"input": text, "encoding_format": form})

    renamed = edited(catalog, asking("a"), "embedder", lambda e: e.update(model="x", usage={}))
    assert renamed.agrees
    one, other = (reply(catalog, asking(each)("")) for each in ("a", "good"))
    found = judged(catalog, asking("a")(""), "embedder", one, other)
    assert not found.agrees
    assert 0.1 < found.largest < 2


def test_of_a_ranking_only_each_documents_score_counts(catalog):
    call = post("/v1/rerank", {"query": "a", "documents": ["a", "it", "good"]})
    assert compared(catalog, call, "reranker", "reranker").agrees  # Each reply has its own id.
    assert edited(catalog, call, "reranker", lambda e: e["results"].reverse()).agrees
    lower = edited(catalog, call, "reranker", lambda e: e["results"][0].update(relevance_score=0.6))
    assert not lower.agrees
    call = post("/rerank", {"query": "a", "texts": ["a", "it", "good"]})
    assert edited(catalog, call, "reranker", list.reverse).agrees
    assert not edited(catalog, call, "reranker", lambda e: e[0].update(score=0.6)).agrees


def test_an_adapters_best_class_counts_unless_it_is_the_only_one(catalog):
    call = post("/v1/serving/NAME", {"text": "a"})
    assert edited(catalog, call, "classifier", lambda e: e["classes"][0].update(score=0.51)).agrees
    other = edited(catalog, call, "classifier", lambda e: e["classes"][0].update(label="long"))
    assert other.changed_labels == (("short", "long"),)
    assert not edited(catalog, call, "reranker", lambda e: e["classes"][0].update(score=9.0)).agrees
    call = post("/predict", {"inputs": "a"}, b"model=classifier")
    assert edited(catalog, call, "classifier", lambda e: e[1].update(score=0.0)).agrees
    assert not edited(catalog, call, "classifier", lambda e: e[1].update(score=1.0)).agrees


def test_a_table_classifier_agrees_by_its_label_with_each_method(tmp_path):
    from xgboost import train as boost
    from xgboost.core import DMatrix

    def booster(name, boundary, rounds):
        data = DMatrix(np.arange(40.0)[:, None], np.arange(40) > boundary)
        trained = boost({"objective": "binary:logistic", "nthread": 1}, data, rounds)
        return {"name": name, "uri": str(save(trained, tmp_path / f"{name}.json"))}

    models = booster("old", 20, 3), booster("surer", 20, 6), booster("moved", 10, 3)
    catalog = serve_models(*models).manager.catalog
    for signature in ("", "predict_proba"):
        body = {"signature_name": signature, "instances": [[1], [15], [30]]}
        call = post("/v1/models/NAME:predict", body)
        surer = compared(catalog, call, "old", "surer")
        assert surer.agrees
        assert surer.largest > 0.05
        assert compared(catalog, call, "old", "moved").changed_labels == (("0", "1"),)


def pair(label, score):
    return {"label": label, "score": score}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ([pair("pos", 0.9), pair("neg", 0.8)], [pair("pos", 0.9), pair("neutral", 0.8)]),
        ([[pair(2, 0.1), pair(0, 0.9)]], [[pair(2, 0.1), pair(1, 0.9)]]),
    ],
    ids=["one label for each row", "numbers as labels"],
)
@pytest.mark.parametrize(("route", "key"), [("rows", "predictions"), ("positional", "results")])
def test_each_row_of_a_python_models_answer_counts(catalog, route, key, old, new):
    bodies = [json.dumps({key: each}).encode() for each in (old, new)]
    assert judged(catalog, CALLS[route]("line"), "line", bodies[0], bodies[0]).agrees
    assert not judged(catalog, CALLS[route]("line"), "line", *bodies).agrees


def test_a_csv_is_read_by_its_own_header(catalog):
    call = CALLS["csv"]("old")
    old, new = b"scores.dog,scores.cat\n0.9,0.1\n", b"scores.cat,scores.dog\n0.9,0.1\n"
    assert judged(catalog, call, "old", old, new).changed_labels == (("dog", "cat"),)
    assert not judged(catalog, call, "line", b"y.0,y.1\n1,2\n", b"y.0,y.1,y.2\n1,2,3\n").agrees


def test_a_rank_with_no_finite_score_does_not_agree(catalog):
    def spoil(reply):
        ranks = reply["outputs"][0]["data"]
        ranks[0] = "nan:" + ranks[0].partition(":")[2]

    assert not edited(catalog, CALLS["ranked"], "old", spoil).agrees


@pytest.mark.parametrize("route", ["rows", "csv", "binary", "npy", "Predict"])
def test_of_classes_with_no_scores_each_counts(tmp_path, route):
    def tagger(name, weight):
        graph = f"""(float[N, 2] x) => (int64[N, 2] classes) {{
            w = Constant<value = float[2] {{1, {weight}}}>()
            y = Mul(x, w)
            classes = Cast<to = 7>(y) }}"""
        return {"name": name, "uri": str(write_model(tmp_path / name, graph))}

    catalog = serve_models(tagger("old", 1), tagger("new", 5)).manager.catalog
    assert compared(catalog, CALLS[route], "old", "old").agrees
    assert not compared(catalog, CALLS[route], "old", "new").agrees


def test_a_multi_label_adapter_agrees_if_the_same_labels_apply(tmp_path):
    def tagger(name, *weights):
        folder = write_text_model(tmp_path / name, reranker(*weights))
        return text_model(folder, "classification", {"labels": ["a", "b"], "activation": "Sigmoid"})

    models = tagger("old", 3, 0.2), tagger("surer", 4, 2), tagger("fewer", 3, -0.2)
    catalog = serve_models(*models, tagger("none", -1, -2)).manager.catalog

    def tei(**rest):
        body = {"inputs": ["a", "good"], **rest}
        return lambda name: post("/predict", body, f"model={name}".encode())(name)

    ids = {"input_ids": [[4]], "attention_mask": [[1]], "token_type_ids": [[1]]}
    for call in (
        post("/v1/serving/NAME", {"text": "a", "textPair": "good"}),
        post("/v1/models/NAME:predict", {"inputs": ids}),
        tei(),
        tei(raw_scores=True),
    ):
        assert compared(catalog, call, "old", "surer").agrees
        assert compared(catalog, call, "old", "fewer").changed_labels == (("a + b", "a"),)
        assert not compared(catalog, call, "fewer", "none").agrees


def test_each_score_of_a_regression_head_counts_and_not_only_the_highest(tmp_path):
    def rater(name, *weights):
        config = {"architectures": ["BertForSequenceClassification"], "problem_type": "regression"}
        folder = write_text_model(tmp_path / name, reranker(*weights))
        (folder / "config.json").write_text(json.dumps(config))
        return text_model(folder, "classification", {"labels": ["a", "b"]})

    catalog = serve_models(rater("old", 3, 1), rater("new", 3, 2)).manager.catalog
    ids = {"input_ids": [[4]], "attention_mask": [[1]], "token_type_ids": [[1]]}
    for call in (
        post("/v1/serving/NAME", {"text": "a", "textPair": "good"}),
        post("/v1/models/NAME:predict", {"inputs": ids}),
    ):
        assert compared(catalog, call, "old", "old").agrees
        assert not compared(catalog, call, "old", "new").agrees


def test_a_multi_label_table_model_agrees_if_the_same_labels_apply(tmp_path):
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    def tagger(name, second, strength=1):
        x = np.arange(40.0)[:, None]
        trained = OneVsRestClassifier(LogisticRegression(C=strength)).fit(x, x > [5, second])
        uri = str(save(trained, tmp_path / f"{name}.joblib"))
        return {"name": name, "uri": uri, "allowPickle": True}

    catalog = serve_models(tagger("old", 10), tagger("surer", 10, 2), tagger("moved", 30))
    for signature in ("", "predict_proba", "decision_function"):
        call = post("/v1/models/NAME:predict", {"signature_name": signature, "instances": [[14]]})
        assert compared(catalog.manager.catalog, call, "old", "surer").agrees
        assert not compared(catalog.manager.catalog, call, "old", "moved").agrees
