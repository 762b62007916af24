"""Two iris classifiers that disagree, and scikit-learn's own answers to check replies against."""

import hashlib
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

from examples.iris.train import export, train
from tests.e2e.harness.caller import Reply
from tests.support.paths import IRIS

DATA = load_iris()
# One of each species.
FLOWERS = DATA.data[::50]
REQUEST = {"instances": FLOWERS.tolist()}


@dataclass(frozen=True)
class Classifier:
    estimator: LogisticRegression
    onnx: bytes

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.onnx).hexdigest()}"

    def assert_gave(self, reply: Reply, flowers=FLOWERS):
        predictions = reply.json()["predictions"]
        labels = [each["output_label"] for each in predictions]
        assert labels == self.estimator.predict(flowers).tolist()
        self.assert_scored([each["output_probability"] for each in predictions], flowers)

    def assert_scored(self, scores, flowers=FLOWERS):
        np.testing.assert_allclose(scores, self.estimator.predict_proba(flowers), atol=1e-4)


EXAMPLE = Classifier(train(), (IRIS / "model.onnx").read_bytes())

_timid = clone(EXAMPLE.estimator).set_params(C=0.01).fit(DATA.data, DATA.target_names[DATA.target])
RETRAINED = Classifier(_timid, export(_timid))


def predict_url(service: str) -> str:
    return f"http://{service}/v1/models/{service}:predict"
