"""Exports that were made with default options need no configuration."""

import runpy

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from tests.support.paths import ROOT

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Attribute `prob:FutureWarning"
)

IRIS = load_iris()
FLOWERS = IRIS.data.astype(np.float32)

EXAMPLE = ROOT / "examples/iris"
CLASSES = {"two numbers": np.array([3, 7]), "three names": IRIS.target_names}


def fit(estimator, classes):
    kept = IRIS.target < len(classes)
    return estimator.fit(FLOWERS[kept], classes[IRIS.target[kept]]), FLOWERS[kept][::7]


def classify(client, rows):
    return client.answer("classify", examples=[{"X": row} for row in rows.tolist()])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("classlabels_int64s = [7, 3]", ["7", "3"]), ('classlabels_strings = ["z", "a"]', ["z", "a"])],
)
def test_a_list_of_maps_is_served_as_scores_in_the_models_label_order(serve, labels, expected):
    key = "int64" if "int64" in labels else "string"
    client = serve(
        f"(float[N, 2] x) => (seq(map({key}, float)) p) {{ p = ai.onnx.ml.ZipMap<{labels}>(x) }}"
    )
    assert client.answer("predict", instances=[[0.25, 0.75]]) == [[0.25, 0.75]]
    results = client.answer("classify", examples=[{"x": [0.25, 0.75]}])
    assert results == [[[expected[0], 0.25], [expected[1], 0.75]]]


@pytest.mark.parametrize("options", [None, {"zipmap": False}], ids=["default", "no zipmap"])
@pytest.mark.parametrize("classes", CLASSES.values(), ids=CLASSES)
@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(StandardScaler(), LogisticRegression()),
        RandomForestClassifier(5, random_state=0),
        GradientBoostingClassifier(n_estimators=5, random_state=0),
        MLPClassifier((8,), max_iter=50, random_state=0),
        GaussianNB(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_classifier_gives_scikit_learns_answers(serve, estimator, classes, options):
    estimator, rows = fit(estimator, classes)
    model = to_onnx(estimator, rows, options=options)
    client = serve(model)
    label, scores = (output.name for output in model.graph.output)

    outputs = client.answer("predict", inputs=rows.tolist())
    assert outputs[label] == estimator.predict(rows).tolist()
    np.testing.assert_allclose(outputs[scores], estimator.predict_proba(rows), atol=1e-5)
    by_row = client.answer("predict", instances=rows.tolist())
    assert [row[label] for row in by_row] == outputs[label]
    results = classify(client, rows)
    assert [name for name, _ in results[0]] == [str(name) for name in estimator.classes_]
    scored = [[score for _, score in row] for row in results]
    np.testing.assert_allclose(scored, estimator.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("classes", CLASSES.values(), ids=CLASSES)
@pytest.mark.parametrize(
    "estimator",
    [SVC(), SVC(decision_function_shape="ovo"), LinearSVC(), RidgeClassifier()],
    ids=str,
)
def test_where_there_are_only_margins_the_best_class_is_still_the_prediction(
    serve, estimator, classes
):
    estimator, rows = fit(estimator, classes)
    results = classify(serve(to_onnx(estimator, rows)), rows)
    best = [max(row, key=lambda pair: pair[1])[0] for row in results]
    assert best == [str(label) for label in estimator.predict(rows)]


@pytest.mark.parametrize("signatures", [[], [{"name": "serving_default", "method": "Classify"}]])
@pytest.mark.parametrize("classes", CLASSES.values(), ids=CLASSES)
@pytest.mark.parametrize(("estimator", "opset"), [(LogisticRegression(), 9), (GaussianNB(), 18)])
def test_an_output_for_each_class_gives_the_scores(serve, estimator, opset, classes, signatures):
    estimator, rows = fit(estimator, classes)
    model = to_onnx(estimator, rows, options={"zipmap": "columns"}, target_opset=opset)
    results = classify(serve(model, signatures=signatures), rows)
    assert [name for name, _ in results[0]] == [str(name) for name in estimator.classes_]
    scored = [[score for _, score in row] for row in results]
    np.testing.assert_allclose(scored, estimator.predict_proba(rows), atol=1e-5)


def test_scores_that_are_declared_with_too_few_columns_are_served_as_they_come(serve):
    estimator, rows = fit(GradientBoostingClassifier(n_estimators=2), CLASSES["two numbers"])
    model = to_onnx(estimator, rows, options={"zipmap": False})
    model.graph.output[1].type.tensor_type.shape.dim[1].dim_value = 1
    client = serve(model)
    scored = [[score for _, score in row] for row in classify(client, rows)]
    np.testing.assert_allclose(scored, estimator.predict_proba(rows), atol=1e-5)
    assert client.get("/v2/models/m").json()["outputs"][1]["shape"] == [-1, 2]


def test_declared_labels_replace_the_models_own(serve):
    estimator, rows = fit(LogisticRegression(), CLASSES["two numbers"])
    declared = {"name": "serving_default", "method": "Classify", "classLabels": ["no", "yes"]}
    results = classify(serve(to_onnx(estimator, rows), signatures=[declared]), rows)
    assert [label for label, _ in results[0]] == ["no", "yes"]


def test_a_clusterers_distances_are_not_taken_for_scores(serve):
    client = serve(to_onnx(KMeans(3, random_state=0).fit(FLOWERS), FLOWERS))
    assert "Declare a signature" in client.refusal("classify", examples=[{"X": [1, 2, 3, 4]}])


def test_a_regressor_regresses(serve):
    estimator = LinearRegression().fit(FLOWERS, IRIS.target)
    examples = [{"X": row} for row in FLOWERS[::30].tolist()]
    results = serve(to_onnx(estimator, FLOWERS)).answer("regress", examples=examples)
    np.testing.assert_allclose(results, estimator.predict(FLOWERS[::30]), atol=1e-5)


def test_the_examples_model_is_what_its_script_trains(serve):
    trained = runpy.run_path(EXAMPLE / "train.py")["train"]()
    outputs = serve(onnx.load(EXAMPLE / "model.onnx")).answer("predict", inputs=IRIS.data.tolist())
    assert outputs["output_label"] == trained.predict(IRIS.data).tolist()
    expected = trained.predict_proba(IRIS.data)
    np.testing.assert_allclose(outputs["output_probability"], expected, atol=1e-3)
