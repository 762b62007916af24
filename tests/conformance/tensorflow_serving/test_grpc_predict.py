import numpy as np
import pytest

from tests.support.savedmodels import tf
from tests.support.tfserving import (
    assert_refused,
    predict_request,
    tensor_proto,
)

BOTH = {"x": [[2, 4]], "t": [[2]]}


def extremes(type_name):
    if type_name == "string":
        return np.array([[b"", b"a\0"], ["é".encode(), b"z" * 300]], object)
    if type_name == "bool":
        return np.array([[True, False], [False, True]])
    if "float" in type_name:
        return np.array([[np.finfo(type_name).max, 0.1], [-np.inf, np.nan]], type_name)
    return np.array([[np.iinfo(type_name).min, 1], [2, np.iinfo(type_name).max]], type_name)


@pytest.mark.parametrize("model", ["onnx-echo", "saved-echo"])
def test_every_type_comes_back_exactly_and_in_typed_fields(stubs, model, type_name):
    whole = extremes(type_name)
    for sent in (whole, whole[0, 0, ...], whole[:0]):
        request = predict_request(f"{model}:{type_name}", {"x": tf.make_tensor_proto(sent)})
        typed = stubs.Predict(request).outputs["y"]
        assert not typed.tensor_content
        np.testing.assert_array_equal(tf.make_ndarray(typed), sent, strict=True)

        again = stubs.Predict(predict_request(f"{model}:{type_name}", {"x": typed}))
        assert again.outputs["y"].SerializeToString() == typed.SerializeToString()


@pytest.mark.parametrize(
    ("target", "resolved", "answer"),
    [
        ({}, 2, 12),
        ({"version": {"value": 1}}, 1, 11),
        ({"version_label": "stable"}, 1, 11),
    ],
)
def test_the_reply_names_the_version_and_signature_that_answered(stubs, target, resolved, answer):
    request = predict_request({"name": "adder", **target}, {"x": [10]})
    reply, call = stubs.Predict.with_call(request, metadata=[("x-request-id", "r1")])

    spec = reply.model_spec
    assert (spec.name, spec.version.value, spec.signature_name) == (
        *("adder", resolved),
        "serving_default",
    )
    assert reply.outputs["y"].float_val == [answer]
    expected = {"modelet-model-version": str(resolved), "x-request-id": "r1"}
    assert dict(call.initial_metadata()) == dict(call.trailing_metadata()) == expected


def test_the_output_filter_picks_outputs(stubs):
    assert stubs.predict("tempered", BOTH) == {"scaled": [[1, 2]], "total": [[3]]}
    assert stubs.predict("tempered", BOTH, output_filter=["total"]) == {"total": [[3]]}


def test_an_omitted_input_takes_its_declared_or_stored_default(stubs):
    assert stubs.predict("tempered:halved", {"x": [[2, 4], [6, 8]]})["total"] == [[3], [7]]
    assert stubs.predict("tempered:halved", {"x": [[2, 4]], "t": [[1]]})["total"] == [[6]]
    assert stubs.predict("tf2") == {"y": [[2]]}
    assert stubs.predict("tf2", {"x": [[4]]}) == {"y": [[4]]}


def test_a_signature_needs_no_inputs(stubs):
    stubs.predict("counter:reset_counter")
    assert stubs.predict("counter:incr_counter") == {"output": 1}
    assert stubs.predict("counter:incr_counter_by", {"delta": 3}) == {"output": 4}
    assert stubs.predict("counter:get_counter") == {"output": 4}


def test_a_short_typed_field_repeats_its_last_value(stubs):
    short = tensor_proto("DT_FLOAT", [3, 1], float_val=[2, 4])
    assert stubs.predict("line", {"x": short}) == {"y": [[3], [4], [4]]}


def test_options_that_change_nothing_are_accepted(stubs):
    options = {"client_id": b"me", "return_all_stoptokens": False}
    assert stubs.predict("line", {"x": [[2]]}, request_options=options) == {"y": [[3]]}


@pytest.mark.parametrize(
    ("arguments", "fields", "code", "words"),
    [
        ((None,), {}, "INVALID_ARGUMENT", ["model_spec"]),
        (("absent",), {}, "NOT_FOUND", ["'absent'"]),
        (({"name": "adder", "version": {}},), {}, "NOT_FOUND", ["version 0"]),
        (({"name": "adder", "version": {"value": 3}},), {}, "NOT_FOUND", ["version 3"]),
        (({"name": "adder", "version_label": "new"},), {}, "INVALID_ARGUMENT", ["'new'"]),
        (({"name": "adder", "version_label": ""},), {}, "INVALID_ARGUMENT", ["label"]),
        (("line:nope",), {}, "FAILED_PRECONDITION", ["'nope'", "'serving_default'"]),
        (("counter",), {}, "FAILED_PRECONDITION", ["'serving_default'"]),
        (("tf1",), {}, "INVALID_ARGUMENT", ["lacks", "'x'"]),
        (("tf2", {"z": [[1]]}), {}, "INVALID_ARGUMENT", ["'z'", "'x'"]),
        (("line", {"x": [[1, 2]]}), {}, "INVALID_ARGUMENT", ["'x'", "[any, 1]", "[1, 2]"]),
        (
            ("tf1", {"x": tensor_proto("DT_DOUBLE", [1], double_val=[1])}),
            *({}, "INVALID_ARGUMENT", ["'x'", "DT_FLOAT", "DT_DOUBLE"]),
        ),
        (("tempered", BOTH), {"output_filter": ["y"]}, "INVALID_ARGUMENT", ["'y'", "'total'"]),
        (("tempered", BOTH), {"output_filter": ["total"] * 2}, "INVALID_ARGUMENT", ["once"]),
        (
            ("tempered", BOTH),
            {"predict_streamed_options": {"request_state": "SPLIT"}},
            *("UNIMPLEMENTED", ["request_state"]),
        ),
        (
            ("tempered", BOTH),
            {"request_options": {"return_stoptokens": [0]}},
            *("UNIMPLEMENTED", ["return_stoptokens"]),
        ),
    ],
)
def test_a_bad_request_gets_the_originals_code(stubs, arguments, fields, code, words):
    assert_refused(stubs.Predict, predict_request(*arguments, **fields), code, *words)


def test_bytes_that_are_no_request_are_the_callers_fault(stubs):
    predict = stubs.channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
    assert_refused(predict, b"\xff\xff", "INVALID_ARGUMENT", "PredictRequest")
