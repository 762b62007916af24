"""Files that Deeplearning4j wrote, against the answers that it stored for them."""

import json
from zipfile import ZipFile

import numpy as np
import pytest
from sklearn.datasets import load_iris

from tests.support.deeplearning4j import Loaded, graph, layer, refusal, vertex, write_zip
from tests.support.paths import OTHER_FORMATS
from tests.support.skips import skip_without

FILES = OTHER_FORMATS / "deeplearning4j"
skip_without(FILES)

ANSWERED = """bilstm-avg birnn-graph-beta4 birnn-graph-beta6 cnn-beta4 cnn-beta6 graves-lstm-beta4
lstm-avg mlp-moon upsampling-alpha vae-beta4""".split()  # noqa: SIM905
# The shapes of an input and of its answer.
UNANSWERED = {
    "050_CNN_1": ((2, 3, 28, 28), (2, 5)),
    "050_MLP_1": ((2, 3), (2, 5)),
    "050_MLP_2": ((2, 3), (2, 5)),
    "071_CG_LSTM_1": ((2, 3, 6), (2, 5, 6)),
    "080_CG_LSTM_1": ((2, 3, 6), (2, 5, 6)),
    "080_CNN_1": ((2, 3, 26, 26), (2, 5)),
    "080_LSTM_1": ((2, 3, 6), (2, 5, 6)),
    "080_MLP_1": ((2, 3), (2, 5)),
    "080_MLP_2": ((2, 3), (2, 5)),
    "cnn1d-graph": ((2, 77, 6), (2, 77, 6)),
}


@pytest.mark.parametrize("name", ANSWERED)
def test_the_stored_answer_is_matched_and_requests_can_be_batched(tmp_path, name):
    model = Loaded(FILES / name / "model.zip", tmp_path)

    (answer,) = model.run(np.load(FILES / name / "input.npy"))

    np.testing.assert_allclose(answer, np.load(FILES / name / "output.npy"), rtol=0, atol=1e-5)
    assert model.info.row_dependence is None


@pytest.mark.parametrize("name", UNANSWERED)
def test_a_file_in_an_old_dialect_loads_and_runs(tmp_path, name):
    given, wanted = UNANSWERED[name]
    model = Loaded(FILES / "structure-only" / f"{name}.zip", tmp_path)

    (answer,) = model.run(np.random.default_rng(0).normal(size=given))

    assert answer.shape == wanted
    assert np.isfinite(answer).all()
    assert model.info.row_dependence is None


@pytest.mark.parametrize("name", ["graph-alpha", "double-beta3", "half-beta6"])
def test_a_custom_layer_is_refused_by_its_name(tmp_path, name):
    why = refusal(FILES / f"custom-{name}" / "model.zip", tmp_path)

    assert "CustomLayer', which Modelet does not implement" in why


@pytest.mark.parametrize(("name", "tolerance"), [("double-beta3", 1e-12), ("half-beta6", 1e-3)])
def test_other_float_types_match_once_the_custom_layer_is_spelled_out(tmp_path, name, tolerance):
    """That layer is dense, with tanh on the first half of its columns and sigmoid on the rest."""
    folder = FILES / f"custom-{name}"
    with ZipFile(folder / "model.zip") as file:
        first, _, last = (
            each["layer"] for each in json.loads(file.read("configuration.json"))["confs"]
        )
        entries = {"coefficients.bin": file.read("coefficients.bin")}
    configuration = graph(
        ["x"],
        first=(first, "x"),
        custom=(layer("DenseLayer", 6, 7, "Identity"), "first"),
        left=(vertex("Subset", **{"from": 0, "to": 2}), "custom"),
        right=(vertex("Subset", **{"from": 3, "to": 6}), "custom"),
        tanh=(layer("ActivationLayer", act="TanH"), "left"),
        sigmoid=(layer("ActivationLayer", act="Sigmoid"), "right"),
        merged=(vertex("Merge"), "tanh", "sigmoid"),
        last=(last, "merged"),
    )
    model = Loaded(write_zip(tmp_path / "model.zip", configuration, entries=entries), tmp_path)

    (answer,) = model.run(np.load(folder / "input.npy"))

    np.testing.assert_allclose(answer, np.load(folder / "output.npy"), rtol=0, atol=tolerance)


def test_the_trained_model_knows_its_flowers(tmp_path):
    flowers, species = load_iris(return_X_y=True)
    model = Loaded(FILES / "trained-iris" / "model.zip", tmp_path)

    (scores,) = model.run((flowers - flowers.mean(0)) / flowers.std(0))

    assert (scores.argmax(1) == species).sum() == 146
