"""A NaN gets the trained model's answer, or is refused."""

import asyncio
import math

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, IsolationForest, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder, PowerTransformer, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.support.models import parse

NAN = math.nan
FEATURES = np.random.default_rng(0).normal(size=(120, 3)).astype(np.float32)
TARGET = (FEATURES.sum(axis=1) > 0).astype(int)


def forest():
    return RandomForestRegressor(3, max_depth=4, random_state=0)


def exported(*steps):
    trained = make_pipeline(*steps).fit(FEATURES, TARGET)
    opsets = {"": 18, "ai.onnx.ml": 3}
    return trained, to_onnx(trained, FEATURES, target_opset=opsets)


def stump(mode="BRANCH_LEQ", directions="nodes_missing_value_tracks_true = [0, 0, 0],"):
    """Tests column 1. True gives 10, and false 20."""
    return f"""ai.onnx.ml.TreeEnsembleRegressor<
        n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], {directions}
        nodes_featureids = [1, 0, 0], nodes_modes = ["{mode}", "LEAF", "LEAF"],
        nodes_values = [0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
        nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0], target_nodeids = [1, 2],
        target_ids = [0, 0], target_weights = [10.0, 20.0]
    >(x)"""


def of(tree):
    return parse(f"(float[N, 2] x) => (float[N, 1] y) {{ y = {tree} }}")


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([DecisionTreeClassifier(random_state=0)], "decision trees"),
        ([StandardScaler(), forest()], "decision trees"),
        ([IsolationForest(n_estimators=2, random_state=0)], "decision trees"),
        ([PowerTransformer(), SimpleImputer(), forest()], "PowerTransformer"),
    ],
    ids=["tree", "scaled forest", "isolation forest", "power"],
)
def test_a_nan_that_the_export_would_get_wrong_is_refused(serve, steps, words):
    client = serve(exported(*steps)[1])
    assert client.answer("predict", instances=[[0, 1, 2]])
    refusal = client.refusal("predict", instances=[[0, 1, 2], [0, NAN, 2]])
    assert "Input 'X' has NaN at index 1" in refusal
    assert words in refusal and "imputer" in refusal


@pytest.mark.parametrize(
    "steps", [[SimpleImputer(), forest()], [HistGradientBoostingRegressor(max_iter=3)]], ids=str
)
def test_an_export_that_handles_nan_gives_scikit_learns_answer(serve, steps):
    trained, model = exported(*steps)
    rows = [[NAN, 1, -1], [0.5, NAN, NAN]]
    answer = serve(model).answer("predict", instances=rows)
    np.testing.assert_allclose(np.ravel(answer), trained.predict(rows), atol=1e-5)


def test_only_the_columns_that_arrive_as_nan_are_refused(serve):
    columns = make_column_transformer(("passthrough", [2]), (SimpleImputer(), [0]))
    trained, model = exported(columns, forest())
    client, rows = serve(model), [[NAN, NAN, 1]]
    answer = client.answer("predict", instances=rows)
    np.testing.assert_allclose(answer[0], trained.predict(np.array(rows)), atol=1e-5)
    assert "at index 2" in client.refusal("predict", instances=[*rows, [NAN, NAN, NAN]])


def test_the_refusal_names_the_input_whose_nan_arrives(serve):
    client = serve(f"""(float[N, 1] a, float[N, 1] b) => (float[N, 1] y) {{
        x = Concat<axis = 1>(a, b)
        y = {stump()}
    }}""")
    assert client.answer("predict", inputs={"a": [[NAN]], "b": [[0]]}) == [[10]]
    assert "Input 'b'" in client.refusal("predict", inputs={"a": [[NAN]], "b": [[NAN]]})


def test_a_category_that_is_encoded_as_nan_is_refused(serve):
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=NAN)
    trained = make_pipeline(encoder, DecisionTreeRegressor()).fit([["a"], ["b"]], [1, 2])
    client = serve(to_onnx(trained, initial_types=[("kind", StringTensorType([None, 1]))]))
    assert client.answer("predict", instances=[["b"]]) == [[2]]
    assert "makes NaN of a value of 'kind'" in client.refusal("predict", instances=[["c"]])


@pytest.mark.parametrize(
    ("mode", "name", "producer"),
    [
        ("BRANCH_LT", "", "skl2onnx"),
        ("BRANCH_GT", "", "CatBoost"),
        ("BRANCH_LEQ", "LightGbmLGBMRegressor", "skl2onnx"),
        ("BRANCH_LEQ", "", "OnnxMLTools"),
    ],
)
@pytest.mark.parametrize("nodes", [["y"], ["y", "x"]], ids=["whole", "cut"])
def test_other_libraries_may_send_every_nan_the_same_way(serve, mode, name, producer, nodes):
    model = of(stump(mode))
    model.graph.node[0].name, model.producer_name = name, producer
    client = serve(model, orderedOutputNodes=nodes)
    answer = client.answer("predict", inputs=[[0, NAN]])
    assert answer == [[20]] or answer["y"] == [[20]]


def test_a_tree_with_no_directions_at_all_is_guarded(serve):
    client = serve(of(stump("BRANCH_LT", directions="")))
    assert "has NaN" in client.refusal("predict", instances=[[0, NAN]])


def test_a_tree_inside_a_branch_is_guarded(serve):
    bodies = (
        f"{side}_branch = g () => (float[N, 1] z) {{ z = {stump()} }}" for side in ("then", "else")
    )
    client = serve(f"""(float[N, 2] x) => (float[N, 1] y) <bool on = {{1}}> {{
        y = If<{", ".join(bodies)}>(on)
    }}""")
    assert client.answer("predict", instances=[[0, 1]]) == [[20]]
    assert "has NaN" in client.refusal("predict", instances=[[0, NAN]])


@pytest.mark.parametrize("direction", [0, 1])
def test_the_tree_ensemble_of_opset_5_is_judged_alike(serve, direction):
    model = of(f"""ai.onnx.ml.TreeEnsemble<
        n_targets = 1, tree_roots = [0], nodes_featureids = [1], nodes_modes = uint8[1] {{0}},
        nodes_splits = float[1] {{0.5}}, nodes_truenodeids = [0], nodes_trueleafs = [1],
        nodes_falsenodeids = [1], nodes_falseleafs = [1], leaf_targetids = [0, 0],
        leaf_weights = float[2] {{10, 20}}, nodes_missing_value_tracks_true = [{direction}]
    >(x)""")
    model.opset_import[1].version = 5
    client = serve(model)
    assert client.answer("predict", instances=[[NAN, 1]]) == [[20]]
    reply = client.call("predict", instances=[[0, NAN]])
    assert reply.json() == {"predictions": [[10]]} if direction else reply.status_code == 400


def test_a_signature_that_does_not_run_the_tree_takes_nan(serve):
    graph = (
        f"(float[N, 2] x) => (float[N, 1] y, bool[N, 2] gaps) {{ y = {stump()} gaps = IsNaN(x) }}"
    )
    client = serve(graph, signatures=[{"name": "gaps", "outputs": [{"name": "gaps"}]}])
    assert client.answer("predict", signature_name="gaps", inputs=[[0, NAN]]) == [[False, True]]


def test_of_merged_requests_only_the_one_with_nan_fails(load):
    batcher = load(of(stump())).positional.batcher
    assert batcher.why_not_merged is None
    requests = [[np.array([[0, value]], np.float32)] for value in (0, NAN, 1)]
    low, refusal, high = asyncio.run(batcher.run(requests, [1, 1, 1], 0))
    assert (low[0].tolist(), high[0].tolist()) == ([[10]], [[20]])
    assert "has NaN" in str(refusal)


@pytest.mark.parametrize("encoder", [OrdinalEncoder(encoded_missing_value=7), TargetEncoder()])
def test_a_category_of_nan_that_onnxruntime_would_not_find_is_refused(serve, encoder):
    kinds = np.float32([[0], [1], [NAN]] * 10)
    trained = make_pipeline(encoder, forest()).fit(kinds, [0, 0, 1] * 10)
    client = serve(to_onnx(trained, kinds, target_opset={"": 18, "ai.onnx.ml": 3}))
    assert client.answer("predict", instances=[[1]]) == [[0]]
    assert "has a category for it" in client.refusal("predict", instances=[[1], [NAN]])


def test_from_opset_4_a_category_of_nan_is_found(serve):
    model = of("ai.onnx.ml.LabelEncoder<keys_floats = [0.0], values_floats = [3.0, 4.0]>(x)")
    model.graph.node[0].attribute[0].floats.append(NAN)
    model.opset_import[1].version = 4
    assert serve(model).answer("predict", inputs=[[0, NAN]]) == [[3, 4]]


@pytest.mark.parametrize(("mode", "status"), [(0, 400), (1, 200)], ids=["<=", "<"])
def test_a_tree_ensemble_may_leave_out_directions_unless_it_is_like_scikit_learns(
    serve, mode, status
):
    model = of(f"""ai.onnx.ml.TreeEnsemble<
        n_targets = 1, tree_roots = [0], nodes_featureids = [1], nodes_modes = uint8[1] {{{mode}}},
        nodes_splits = float[1] {{0.5}}, nodes_truenodeids = [0], nodes_trueleafs = [1],
        nodes_falsenodeids = [1], nodes_falseleafs = [1], leaf_targetids = [0, 0],
        leaf_weights = float[2] {{10, 20}}
    >(x)""")
    model.opset_import[1].version = 5
    assert serve(model).call("predict", inputs=[[0, NAN]]).status_code == status
