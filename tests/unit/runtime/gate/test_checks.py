import json

import pytest

from modelet.errors import CheckFailed, InvalidSpec
from modelet.gate import before_serving
from modelet.gate.compare import first_difference
from modelet.loading.versions.manager import ModelManager
from modelet.spec.checks import Check, Tolerance
from modelet.spec.tensorflow import TensorflowServing
from tests.support.adapters import write_sentiment_model
from tests.support.in_process import sources_at
from tests.support.models import HALF_PLUS_TWO, constant, identity, write_model
from tests.support.paths import IRIS
from tests.support.waiting import eventually

FLOWERS = {"examples": [{"X": [5.1, 3.5, 1.4, 0.2]}, {"X": [6.7, 3.0, 5.2, 2.3]}]}


def start(path, *checks, **fields):
    manager = ModelManager(gpu=None, before_serving=before_serving(TensorflowServing()))
    manager.apply(sources_at(path, checks=list(checks), **fields))
    return manager


def failure(path, *checks, kind=CheckFailed, **fields):
    with pytest.raises(kind) as caught:
        start(path, *checks, **fields)
    return str(caught.value)


def check(request, name="c", **expect):
    return {"name": name, "request": request, "expect": expect}


def adds(number):
    return check({"instances": [1]}, "adds", response={"predictions": [1 + number]})


def test_a_model_that_loads_and_gets_an_example_wrong_does_not_start():
    start(IRIS / "model.onnx", check(FLOWERS, topLabels=["setosa", "virginica"]))
    assert failure(IRIS / "model.onnx", check(FLOWERS, "two", topLabels=["setosa"] * 2)) == (
        "Check 'two' of model 'm' failed: expected \"setosa\" at topLabels[1], but got "
        '"virginica". If the new answers are right, update the checks.'
    )


@pytest.mark.parametrize(
    ("fields", "request_", "response"),
    [
        ({}, {"instances": [[2]]}, {"predictions": [[3]]}),
        ({}, '{"inputs": [[2.0]]}', '{"outputs": [[3.0]]}'),
        ({"method": "Regress"}, {"examples": [{"x": 2}]}, {"results": [3]}),
        ({"method": "Serving"}, {"inputs": [[[2]]]}, {"outputs": [[[3]]]}),
        ({"signature": "other"}, {"instances": [{"renamed": [2]}]}, {"predictions": [[3]]}),
    ],
)
def test_each_route_can_be_checked(tmp_path, fields, request_, response):
    signatures = [{"name": "other", "inputs": [{"name": "renamed", "node": "x"}]}]
    passing = check(request_, response=response) | fields
    start(write_model(tmp_path, HALF_PLUS_TWO), passing, signatures=signatures)
    other = write_model(tmp_path, HALF_PLUS_TWO.replace("{2}", "{2.5}"))
    message = failure(other, passing, signatures=signatures)
    assert "expected 3" in message
    assert "but got 3.5." in message


def test_numbers_in_json_mean_what_they_do_in_a_callers_request(tmp_path):
    write_model(tmp_path, "(float[N] x) => (float[N] y) { y = Reciprocal(x) }")
    signed = check('{"instances": [-0]}', response='{"predictions": [-Infinity]}')
    start(tmp_path, signed)
    beyond = check({"instances": [1e39]}, response={"predictions": [0]})
    assert "range of float32" in failure(tmp_path, beyond)
    (tmp_path / "checks.json").write_text(json.dumps([beyond]).replace("1e+39", "1e999"))
    assert "1e999 is too large" in failure(tmp_path, kind=InvalidSpec, checksFile="checks.json")


def test_an_adapters_objects_can_be_checked(tmp_path):
    adapter = {"input": {"text": {}}, "output": {"classification": {}}}
    items = {"items": [{"text": "a"}, {"text": "it is a test"}]}
    folder = write_sentiment_model(tmp_path)
    start(folder, check(items, topLabels=["short", "long"]), adapter=adapter)
    assert '"short"' in failure(folder, check({"text": "a"}, topLabels=["long"]), adapter=adapter)


def test_a_request_that_is_refused_or_scores_that_are_not_finite_fail_the_check(tmp_path):
    model = write_model(tmp_path, identity("float", "[N, 2]"))
    assert "not answered. Input 'x' must be" in failure(model, adds(0))
    signatures = [{"name": "serving_default", "method": "Classify", "classLabels": ["a", "b"]}]
    not_a_number = check('{"examples": [{"x": [NaN, NaN]}]}', topLabels=["a"])
    assert "finite" in failure(model, not_a_number, signatures=signatures)


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        (1000, 1000.05, True),
        (1000, 1000.2, False),
        (0, 5e-6, True),
        (100_000, 100_001, False),
        (1, True, False),
        ("1", 1, False),
        ("NaN", float("nan"), True),
        (1, float("nan"), False),
        ("Infinity", 1e300, False),
        ("Infinity", float("inf"), True),
        ([1], [1, 1], False),
        ([], [1], False),
        ({"a": 1}, {"a": 1, "b": 2}, True),
        ({"a": 1}, {"b": 1}, False),
        ({"a": 1}, b"binary", False),
    ],
)
def test_only_floats_have_a_tolerance(expected, actual, same):
    assert (first_difference(expected, actual, Tolerance(), "it") is None) == same


def test_a_tolerance_can_be_set(tmp_path):
    near = adds(2.4)
    near["expect"]["tolerance"] = {"absolute": 0.5}
    start(write_model(tmp_path, constant(2)), near)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"expect": {}}, "exactly one"),
        ({"expect": {"response": {"predictions": {}}}}, "could never fail"),
        ({"expect": {"topLabels": ["a"]}}, "needs the method Classify"),
        ({"expect": {"topLabels": ["a"], "tolerance": {}}}, "no effect"),
        ({"request": "instances"}, "must be JSON"),
        ({"method": "Serving", "signature": "s"}, "no effect"),
    ],
)
def test_a_check_that_could_mislead_is_refused(fields, words):
    with pytest.raises(InvalidSpec, match=words):
        Check.parse(adds(1) | fields)


@pytest.mark.parametrize("name", ["checks.json", "checks.yaml"])
def test_checks_may_lie_beside_the_model(tmp_path, name):
    write_model(tmp_path, constant(2))
    assert f"no file {name!r}" in failure(tmp_path, checksFile=name, kind=InvalidSpec)
    (tmp_path / name).write_text("\ufeff" + json.dumps([adds(2)]))
    start(tmp_path, checksFile=name)
    (tmp_path / name).write_text(json.dumps([adds(3)]))
    assert "Check 'adds'" in failure(tmp_path, checksFile=name)
    for content in ("[]", json.dumps(adds(2)), "[{"):
        (tmp_path / name).write_text(content)
        message = failure(tmp_path, checksFile=name, kind=InvalidSpec)
        assert "checksFile" in message
        assert name in message
        assert ("is not valid" if content == "[{" else "must hold a list of checks") in message


def test_a_polled_version_that_fails_a_check_never_takes_traffic(tmp_path):
    write_model(tmp_path / "1", constant(2))
    manager = start(tmp_path, adds(2), versions={"pollSeconds": 0.1})
    with manager.polling():
        write_model(tmp_path / "2", constant(3))
        eventually(lambda: manager.catalog.statuses("m")[0].reason == "CheckFailed")
        assert manager.catalog.first.version == 1
        write_model(tmp_path / "3", constant(2))
        eventually(lambda: manager.catalog.first.version == 3)
