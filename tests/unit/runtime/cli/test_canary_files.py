"""What `deploy`, `serve` and `inspect` make of a file with a canary."""

import json
from pathlib import Path

import pytest
import yaml

from modelet.errors import CheckFailed
from modelet.spec import InferenceService
from modelet.spec.files import dump_yaml
from modelet.spec.revision import revision_of
from modelet.storage.digest import digest_of
from tests.support.cli import modelet
from tests.support.models import constant, padded, write_model
from tests.support.resources import a_service
from tests.support.server import serving

SMALL, LARGE = 10, 2**20
ADDS_ONE = {
    "name": "one",
    "request": {"instances": [1]},
    "expect": {"response": {"predictions": [2]}},
}


def written(*, adds=None, size=SMALL, stable_size=SMALL, uri="stable/model.onnx", **spec):
    """The stable model adds 1, and the canary, if there is one, `adds`."""
    write_model(Path("stable"), padded(constant(1), stable_size))
    if adds:
        write_model(Path("next"), padded(constant(adds), size))
        spec["canary"] = {"percent": 10, "model": {"uri": "next/model.onnx"}}
    Path("service.yaml").write_text(dump_yaml([a_service(uri=uri, **spec)]))
    return "service.yaml"


def planned(file, *flags):
    result = modelet("deploy", "--dry-run", file, *flags)
    return InferenceService.parse(yaml.safe_load(result.stdout)), result.stderr


@pytest.mark.parametrize("stable_size", [SMALL, LARGE])
@pytest.mark.parametrize(("size", "scheme"), [(SMALL, "configmap"), (LARGE, "pvc")])
def test_a_canary_is_uploaded_and_leaves_the_stable_revision_alone(stable_size, size, scheme):
    alone, _ = planned(written(stable_size=stable_size))

    service, said = planned(written(adds=2, size=size, stable_size=stable_size))

    canary = service.spec.canary.model
    assert revision_of(service) == revision_of(alone)
    assert canary.uri.startswith(f"{scheme}://")
    assert canary.uri != service.spec.model.uri
    assert canary.digest == digest_of(Path("next/model.onnx"))
    assert ("ReadWriteMany" in said) == (size == LARGE and stable_size == SMALL)


def test_a_promoted_canary_keeps_its_upload():
    canary = planned(written(adds=2, size=LARGE))[0].spec.canary.model

    assert planned(written(uri="next/model.onnx"))[0].spec.model.uri == canary.uri


def test_a_canary_goes_to_a_bucket_beside_a_stable_model_that_is_there():
    service, _ = planned(written(adds=2, uri="s3://models/1"), "--to", "s3://models/next")

    assert service.spec.model.uri == "s3://models/1"
    assert service.spec.canary.model.uri.startswith("s3://models/next/")


def test_a_canary_that_fails_the_checks_that_it_inherits_is_not_uploaded():
    with pytest.raises(CheckFailed, match=r"The canary is refused.*Check 'one'"):
        planned(written(adds=2, model={"checks": [ADDS_ONE]}))


def test_a_stable_upload_that_holds_the_file_itself_gets_a_warning():
    assert "restarts the stable pods" not in planned(written(adds=2, uri="stable"))[1]
    whole = written(adds=2, uri=".", model={"file": "stable/model.onnx"})
    assert "restarts the stable pods" in planned(whole, "--no-load")[1]


def test_serve_answers_with_the_stable_model_and_says_so(tmp_path):
    with serving(tmp_path / "log", written(adds=2)) as server:
        reply = server.client.post("/v1/models/iris:predict", json={"instances": [1]})

        assert reply.json() == {"predictions": [2]}
        assert "Only a cluster runs spec.canary" in server.log.read_text()


def test_inspect_shows_the_stable_model_and_says_so_beside_its_json():
    result = modelet("inspect", written(adds=2), "--json")

    (model,) = json.loads(result.stdout)["models"]
    assert model["versions"][0]["digest"] == digest_of(Path("stable/model.onnx"))
    assert "Only a cluster runs spec.canary" in result.stderr
    assert "canary" not in modelet("inspect", written()).stderr
