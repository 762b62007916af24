import base64

import pytest

from tests.support.tfserving import (
    assert_refused,
    classify_request,
    example,
    multi_request,
    regress_request,
)

TWO = [{"x": 2.0}, {"x": 4.0}]


def classes(result):
    return [[(each.label, each.score) for each in row.classes] for row in result.classifications]


def values(result):
    return [each.value for each in result.regressions]


def resolved(spec):
    return spec.name, spec.version.value, spec.signature_name


def test_classes_come_in_the_models_order(stubs):
    reply = stubs.Classify(classify_request("tf2:classify_with_labels", [{"x": -8.0}]))
    assert classes(reply.result) == [[("y", -2), ("minus_y", 2)]]
    assert resolved(reply.model_spec) == ("tf2", 1, "classify_with_labels")

    reply = stubs.Classify(classify_request("tf1:classify_x_to_y", TWO))
    assert classes(reply.result) == [[("", 3)], [("", 4)]]


def test_regression_takes_a_column_or_a_vector(stubs):
    reply = stubs.Regress(regress_request("tf1:regress_x_to_y", TWO))
    assert values(reply.result) == [3, 4]
    assert resolved(reply.model_spec) == ("tf1", 123, "regress_x_to_y")
    assert values(stubs.Regress(regress_request("odd:regress_flat", TWO)).result) == [2, 4]


@pytest.mark.parametrize("target", ["tf1:regress_x_to_y", "tf2:regress_x_to_y", "line"])
def test_the_context_fills_in_and_an_examples_own_feature_wins(stubs, target):
    reply = stubs.Regress(regress_request(target, [{}, {"x": 4.0, "other": b"?"}], {"x": 2.0}))
    assert values(reply.result) == [3, 4]


def test_a_saved_model_gets_the_contexts_bytes_and_then_the_examples(stubs):
    context, own = {"x": 1.0}, {"photo": b"\xff\x00"}
    reply = stubs.Classify(classify_request("odd:classify_as_base64", [own], context))

    ((label, score),) = classes(reply.result)[0]
    sent = example(context).SerializeToString() + example(own).SerializeToString()
    assert (base64.urlsafe_b64decode(label + "=="), score) == (sent, 0)


def test_features_and_defaults_feed_a_declared_signature(stubs):
    examples = [{"a": 2.0, "b": 4}, {"a": 2.0, "b": 4.0, "t": 1.0}]
    reply = stubs.Classify(classify_request("tempered:sides", examples))
    assert classes(reply.result) == [[("left", 1), ("right", 2)], [("left", 2), ("right", 4)]]


@pytest.mark.parametrize(
    ("target", "examples", "words"),
    [
        ("tf1:nope", TWO, ["'nope'"]),
        ("tf1:classify_x_to_y", [], ["empty"]),
        ("tf1:classify_x_to_y", [{"x": 1}], ["int64", "float"]),
        ("tf1:classify_x_to_y", [{"y": 1.0}], ["x", "required"]),
        ("tf1:regress_x_to_y", TWO, ["'scores'"]),
        ("tf1", TWO, ["'inputs'"]),
        ("odd:classify_flat", TWO, ["'scores'", "[2, any]", "[2]"]),
        ("odd:classify_short", TWO, ["'scores'", "[2, any]", "[1, 1]"]),
        ("odd:classify_double", TWO, ["float32", "float64"]),
        ("odd:classify_numbers", TWO, ["strings", "int64"]),
        ("odd:classify_uneven", TWO, ["'scores'", "[2, 1]", "[2, 2]"]),
        ("odd:classify_three", TWO, ["one or two"]),
        ("tempered:sides", [{"a": 1.0}], ["lacks", "'b'"]),
        ("tempered:sides", [{"a": 1.0, "b": b"\xff"}], ["'b'", "float32"]),
        ("tempered:sides", [{"a": 1.0, "b": []}], ["'b'", "empty"]),
    ],
)
def test_what_cannot_be_classified_is_refused(stubs, target, examples, words):
    assert_refused(stubs.Classify, classify_request(target, examples), "INVALID_ARGUMENT", *words)


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("tf1:nope", ["'nope'"]),
        ("tf1:classify_x_to_y", ["'outputs'"]),
        ("odd:regress_misnamed", ["'inputs'", "'examples'"]),
        ("odd:regress_wide", ["[2, 1]", "[2, 2]"]),
        ("odd:regress_short", ["[2, 1]", "[1, 1]"]),
        ("odd:regress_deep", ["[2, 1, 1]"]),
        ("odd:regress_double", ["float32", "float64"]),
        ("odd:regress_two", ["exactly one output"]),
    ],
)
def test_what_cannot_be_regressed_is_refused(stubs, target, words):
    assert_refused(stubs.Regress, regress_request(target, TWO), "INVALID_ARGUMENT", *words)


def test_a_context_with_no_examples_is_refused(stubs):
    request = regress_request("tf1:regress_x_to_y", [], {"x": 1.0})
    assert_refused(stubs.Regress, request, "INVALID_ARGUMENT", "empty")


def test_a_context_cannot_be_repeated_without_limit(stubs):
    request = regress_request("tf1:regress_x_to_y", [{}] * 300, {"x": 1.0, "pad": bytes(2**20)})
    assert_refused(stubs.Regress, request, "RESOURCE_EXHAUSTED", "needs at least", "maxQueueMiB")


def test_several_tasks_share_an_input_and_answer_in_order(stubs):
    tasks = [("tf1:regress_x_to_y", "regress"), ("tf1:classify_x_to_y", "classify")]
    first, second = stubs.MultiInference(multi_request(tasks, TWO)).results
    assert values(first.regression_result) == [3, 4]
    assert classes(second.classification_result) == [[("", 3)], [("", 4)]]
    assert resolved(second.model_spec) == ("tf1", 123, "classify_x_to_y")

    tasks = [("tempered:sides", "classify"), ("tempered:sum", "regress")]
    first, second = stubs.MultiInference(multi_request(tasks, [{"a": 2.0}], {"b": 6.0})).results
    assert classes(first.classification_result) == [[("left", 1), ("right", 3)]]
    assert values(second.regression_result) == [4]


@pytest.mark.parametrize(
    ("tasks", "code", "word"),
    [
        ([], "INVALID_ARGUMENT", "no tasks"),
        ([("absent", "regress")], "NOT_FOUND", "'absent'"),
        ([("line:nope", "regress")], "INVALID_ARGUMENT", "'nope'"),
        ([("line", "regress"), ("tf1:regress_x_to_y", "regress")], "INVALID_ARGUMENT", "'tf1'"),
        (
            [("line", "regress"), ("line:serving_default", "regress")],
            "INVALID_ARGUMENT",
            "one task",
        ),
        ([("line", "predict")], "UNIMPLEMENTED", "tensorflow/serving/predict"),
    ],
)
def test_tasks_that_do_not_go_together_are_refused(stubs, tasks, code, word):
    assert_refused(stubs.MultiInference, multi_request(tasks, TWO), code, word)
