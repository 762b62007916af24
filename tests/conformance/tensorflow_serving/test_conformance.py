"""Cases that were derived from TensorFlow Serving's source, on its own test models."""

import json

import pytest

from tests.support.paths import ROOT
from tests.support.server import serving
from tests.support.skips import skip_without

SHARED = ROOT.parent / "shared"
FILE = SHARED / "conformance/tf-serving-rest.json"
skip_without(FILE)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("conformance") / "log", SHARED / "models") as server:
        yield server.client


@pytest.mark.parametrize("case", json.loads(FILE.read_text()), ids=lambda case: case["name"])
def test_the_answer_is_tensorflow_servings(client, case):
    path = case["path"].replace("{model}", case["model"])
    reply = client.request(case["method"], path, content=case["body"])

    assert reply.status_code == case["status"], reply.text
    assert reply.headers["content-type"] == "application/json"
    if "expect" in case:
        expected = json.dumps(case["expect"]).replace("{model}", case["model"])
        assert reply.json() == json.loads(expected)
    else:
        error = reply.json()["error"].lower()
        assert all(word.lower() in error for word in case["error_contains"]), error
