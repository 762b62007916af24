"""Train a classifier on Fisher's iris data, which scikit-learn ships, and write model.onnx."""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression


def train() -> LogisticRegression:
    iris = load_iris()
    # The default solver stops early, at a point that differs from one processor to the next.
    classifier = LogisticRegression(solver="newton-cg", tol=1e-10)
    return classifier.fit(iris.data, iris.target_names[iris.target])


def export(classifier: LogisticRegression) -> bytes:
    one_row = np.zeros((1, 4), np.float32)
    model: bytes = to_onnx(classifier, one_row).SerializeToString()
    return model


if __name__ == "__main__":
    Path(__file__).with_name("model.onnx").write_bytes(export(train()))
