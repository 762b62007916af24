"""TensorFlow Serving's gRPC API, under settings that need a server of their own."""

import numpy as np

from tests.support.models import HALF_PLUS_TWO, SLOW
from tests.support.savedmodels import tf
from tests.support.tfserving import (
    assert_refused,
    classify_request,
    connected,
    predict_request,
)


def test_the_resource_can_pack_tensors_and_check_method_names(start, service_file):
    options = {"tensorEncoding": "Content", "checkMethodName": True}
    with connected(start(service_file(HALF_PLUS_TWO, tensorflowServing=options))) as stubs:
        packed = stubs.Predict(predict_request("m", {"x": [[2], [4]]})).outputs["y"]
        assert (packed.tensor_content, packed.float_val) == (np.float32([3, 4]).tobytes(), [])

        request = classify_request("m", [{"x": 1.0}])
        assert_refused(stubs.Classify, request, "INVALID_ARGUMENT", "tensorflow/serving/classify")


def test_overload_gets_the_originals_codes(start, service_file):
    inference = {"maxQueueSize": 5, "timeoutSeconds": 3, "workers": 1}
    endless = predict_request("m", {"x": [1], "steps": tf.make_tensor_proto(np.int64(2**62))})
    with connected(start(service_file(SLOW, model={"inference": inference}))) as stubs:
        # The queue lets one go each second, and a busy machine may be slow to read them.
        calls = [stubs.Predict.future(endless) for _ in range(32)]
        codes = {call.code().name for call in calls}

    assert codes == {"DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "UNAVAILABLE"}
