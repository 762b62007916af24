"""Fit a scaler and a forest on Fisher's iris data, and save each as a model of its own."""

from pathlib import Path

import skops.io
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import StandardScaler


def train() -> tuple[StandardScaler, RandomForestClassifier]:
    iris = load_iris()
    scaler = StandardScaler().fit(iris.data)
    forest = RandomForestClassifier(n_estimators=20, random_state=0)
    return scaler, forest.fit(scaler.transform(iris.data), iris.target_names[iris.target])


if __name__ == "__main__":
    for name, model in zip(("scaler", "forest"), train(), strict=True):
        skops.io.dump(model, Path(__file__).with_name(f"{name}.skops"))
