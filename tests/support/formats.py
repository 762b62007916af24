"""A sample model of each format, and two made-up formats that the product has never heard of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from modelet.backends.onnx import open_model
from modelet.formats.base import ModelFormat
from tests.support.bigdl import write_bigdl
from tests.support.deeplearning4j import write_deeplearning4j
from tests.support.encoders import write_encoder
from tests.support.models import DENSE, SLOW, write_model
from tests.support.samediff import write_samediff
from tests.support.stores.fetching import with_side_file, write_files
from tests.support.tables import save, save_mlflow


@dataclass(frozen=True)
class Sample:
    write: Callable[[Path], Path]
    """Puts only the model's own files in a folder, and gives the model's file or folder."""
    instances: list
    predictions: list
    write_endless: Callable[[Path], Path] | None = None
    """A model that runs for as many `steps` as it is given, where its files can hold a loop."""
    fields: dict = field(default_factory=dict)
    """Of `spec.model`, without which it does not load."""


def _write_onnx(folder):
    graph, weights = with_side_file("weights.data")
    return write_files(folder, {"net.onnx": graph, "weights.data": weights}) / "net.onnx"


def _write_saved_model(folder):
    from tests.support.savedmodels import half_plus_two  # TensorFlow is slow to import.

    return half_plus_two(folder)


def _write_keras(folder):
    from tests.support.tensorflow_files import write_keras

    return write_keras(folder / "model.keras")


def _write_tfnet(folder):
    from tests.support.tensorflow_files import write_tfnet

    return write_tfnet(folder)


def _write_endless_onnx(folder):
    return write_model(folder, SLOW)


def _write_endless_saved_model(folder):
    import tensorflow as tf

    from tests.support.savedmodels import function_of

    def count(x, steps):
        (done,) = tf.while_loop(lambda n: n < steps, lambda n: [n + 1], [tf.constant(0, tf.int64)])
        return {"y": x + tf.cast(done - steps, tf.float32)}

    return function_of(folder, count, x=tf.TensorSpec([None]), steps=tf.TensorSpec([], tf.int64))


# Each of these predicts 21 for any row.
_ROWS, _TARGET = [[1, 2], [3, 4]], [21, 21]


def _constant():
    from sklearn.tree import DecisionTreeRegressor

    return DecisionTreeRegressor().fit(_ROWS, _TARGET)


def _xgboost():
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=1, n_jobs=1).fit(_ROWS, _TARGET)


def _write_lightgbm(folder):
    from lightgbm import LGBMRegressor

    model = LGBMRegressor(n_estimators=1, n_jobs=1, verbose=-1).fit(_ROWS, _TARGET)
    return save(model, folder / "model.txt")


def _write_catboost(folder):
    from catboost import CatBoostRegressor

    settings = {"allow_const_label": True, "allow_writing_files": False, "thread_count": 1}
    model = CatBoostRegressor(1, verbose=False, **settings).fit(_ROWS, _TARGET)
    return save(model, folder / "model.cbm")


def write_transformers(folder, answer=21, **config):
    """A BERT whose one logit is `answer` for any text."""

    def constant(weights):
        head = {"classifier.weight": 0 * weights["classifier.weight"]}
        return weights | head | {"classifier.bias": np.full(1, answer, np.float32)}

    folder.mkdir(parents=True, exist_ok=True)
    settings = {"id2label": {0: "score"}, **config}
    return write_encoder(folder, "bert", "ForSequenceClassification", edit=constant, **settings)


TOKENS = {"input_ids": [2, 4, 3], "attention_mask": [1, 1, 1], "token_type_ids": [0, 0, 0]}


def _write_link(folder):
    write_model(folder, DENSE, "graph.data")
    return write_files(folder, {"net.link": b"graph.data"}) / "net.link"


def _write_box(folder):
    write_model(folder, DENSE, "contents/graph.data")
    return write_files(folder, {"BOXFILE": b"contents/graph.data"})


def open_link(path):
    return open_model(path.parent / path.read_text())


def open_box(path):
    return open_link(path / "BOXFILE")


# Each only names an ONNX graph: a Link is one file with a side file, and a Box is a folder.
MADE_UP = {
    "Link": ModelFormat(
        name="Link",
        backend=f"{__name__}:open_link",
        runs_code=False,
        suffixes=(".link",),
        side_files=lambda model, uri: [model.read_text()],
        weights=r"[.](link|data)$",
    ),
    "Box": ModelFormat(
        name="Box",
        backend=f"{__name__}:open_box",
        runs_code=False,
        markers=("BOXFILE",),
        parts=("contents/",),
        weights=r"(^|/)(BOXFILE|contents/.*)$",
    ),
}

SAMPLES = {
    "ONNX": Sample(_write_onnx, [[1, 2]], [[21]], _write_endless_onnx),
    "SavedModel": Sample(_write_saved_model, [[2]], [[3]], _write_endless_saved_model),
    "ScikitLearn": Sample(lambda at: save(_constant(), at / "model.skops"), [[1, 2]], [21]),
    "XGBoost": Sample(lambda at: save(_xgboost(), at / "model.json"), [[1, 2]], [21]),
    "LightGBM": Sample(_write_lightgbm, [[1, 2]], [21]),
    "CatBoost": Sample(_write_catboost, [[1, 2]], [21]),
    "MLflow": Sample(
        lambda at: save_mlflow(_xgboost(), at, "xgboost", "model.ubj"), [[1, 2]], [21]
    ),
    "Transformers": Sample(write_transformers, [TOKENS], [[21]]),
    "Keras": Sample(_write_keras, [[1, 2]], [[21]]),
    "GraphDef": Sample(_write_tfnet, [[1, 2]], [[21]]),
    "Deeplearning4j": Sample(lambda at: write_deeplearning4j(at / "model.zip", 7), [[3]], [[21]]),
    "SameDiff": Sample(
        lambda at: write_samediff(at / "model.fb", 7),
        [[3]],
        [[21]],
        fields={"orderedOutputNodes": ["output"]},
    ),
    "BigDL": Sample(lambda at: write_bigdl(at / "net.model", 7, at / "net.bin"), [[3]], [[21]]),
    "Link": Sample(_write_link, [[1, 2]], [[21]]),
    "Box": Sample(_write_box, [[1, 2]], [[21]]),
}
