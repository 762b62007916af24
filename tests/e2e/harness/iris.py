"""Two iris classifiers that disagree, and scikit-learn's own answers to check replies against."""

import base64
import hashlib
import secrets
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression

from examples.iris.train import export, train
from modelet.protos import message
from tests.e2e.harness.caller import Reply, assert_all_answered
from tests.support.paths import IRIS

DATA = load_iris()
# One of each species.
FLOWERS = DATA.data[::50]
REQUEST = {"instances": FLOWERS.tolist()}
CHECK = {
    "name": "a-setosa",
    "request": {"examples": [{"X": FLOWERS[0].tolist()}]},
    "expect": {"topLabels": ["setosa"]},
}
SLEEPY = {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 2}


@dataclass(frozen=True)
class Classifier:
    estimator: LogisticRegression
    onnx: bytes

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.onnx).hexdigest()}"

    def assert_gave(self, reply: Reply, flowers=FLOWERS):
        if isinstance(encoded := reply.json(), str):
            response = message("inference.ModelInferResponse").FromString(base64.b64decode(encoded))
            scores = np.frombuffer(response.raw_output_contents[0], np.float32)
            self.assert_scored(scores.reshape(len(flowers), -1), flowers)
            return
        predictions = reply.json()["predictions"]
        labels = [each["output_label"] for each in predictions]
        assert labels == self.estimator.predict(flowers).tolist()
        self.assert_scored([each["output_probability"] for each in predictions], flowers)

    def assert_scored(self, scores, flowers=FLOWERS):
        np.testing.assert_allclose(scores, self.estimator.predict_proba(flowers), atol=1e-4)


EXAMPLE = Classifier(train(), (IRIS / "model.onnx").read_bytes())

_timid = clone(EXAMPLE.estimator).set_params(C=0.01).fit(DATA.data, DATA.target_names[DATA.target])
RETRAINED = Classifier(_timid, export(_timid))
# It loads and has the same contract, but takes each setosa for a virginica.
_swapped = clone(EXAMPLE.estimator).fit(DATA.data, DATA.target_names[2 - DATA.target])
SWAPPED = Classifier(_swapped, export(_swapped))


def a_model(key):
    return {"uri": f"configmap://models/{key}", "checks": [CHECK]}


def predict_url(service: str) -> str:
    return f"http://{service}/v1/models/{service}:predict"


def calls(service: str = "iris") -> list[tuple[str, object]]:
    """The URL and body of the same question over HTTP and gRPC."""
    request = message("inference.ModelInferRequest")(
        model_name=service,
        inputs=[{"name": "X", "datatype": "FP32", "shape": FLOWERS.shape}],
        outputs=[{"name": "output_probability"}],
        raw_input_contents=[FLOWERS.astype(np.float32).tobytes()],
    )
    method = f"grpc://{service}:8081/inference.GRPCInferenceService/ModelInfer"
    encoded = base64.b64encode(request.SerializeToString()).decode()
    return [(predict_url(service), REQUEST), (method, encoded)]


@contextmanager
def under_load(namespace, revisions: dict[str, Classifier], *, once=None):
    """Calls the service 'iris' over HTTP and gRPC throughout the block, which may add revisions.

    Each must answer, and rightly, and no other may. The calls begin as soon as `once` returns.
    """
    caller, signal = namespace.caller, once and secrets.token_hex(4)
    first, second = calls()
    with caller.load(*first, on=signal) as http, caller.load(*second, on=signal) as rpc:
        if once:
            once()
            caller.give(signal)
        yield
    assert_all_answered(http + rpc, revisions)
