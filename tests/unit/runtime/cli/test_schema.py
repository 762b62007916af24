import json

import pytest
import yaml
from jsonschema import Draft7Validator

from modelet.spec.files import parse_objects
from tests.support.cli import modelet
from tests.support.paths import ROOT
from tests.support.resources import a_service

EXAMPLES = sorted(ROOT.glob("examples/*/service.yaml"))


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(modelet("schema").stdout)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def with_spec(text):
    return a_service("iris") | {"spec": yaml.safe_load(text)}


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.parent.name)
def test_the_examples_are_valid(validator, file):
    for document in parse_objects(file.read_bytes(), file.name):
        validator.validate(document)


@pytest.mark.parametrize(
    "spec",
    [
        "model: {uri: ../model.onnx}",
        "{model: {uri: a}, resources: {limits: {cpu: 2, memory: 1Gi}}}",
        "{models: [{name: a, uri: a}], pod: {env: [{name: A, value: b}]}}",
        "model: {uri: a, signatures: [{name: s, inputs: [{name: x, default: [1]}]}]}",
    ],
)
def test_what_modelet_takes_is_valid(validator, spec):
    validator.validate(with_spec(spec))


@pytest.mark.parametrize(
    "spec",
    [
        "{model: {uri: a}, replica: 2}",
        "model: {uri: a, adapter: {input: {text: {maxToken: 2}}}}",
        "model: {uri: a, format: PyTorch}",
        "model: {uri: a, inference: {workers: 0}}",
        "model: {file: a}",
        "{model: {uri: a}, resources: {limits: {memory: 1GB}}}",
        "{model: {uri: a}, resources: {limits: {cpu: 0.5}}}",
        "{model: {uri: a}, models: [{name: a, uri: a}]}",
        "replicas: 1",
    ],
)
def test_an_unknown_field_or_a_wrong_value_is_not(validator, spec):
    assert not validator.is_valid(with_spec(spec))
