"""`modelet deploy --to`, up to where the cluster takes over."""

import pytest

from modelet.cli.deploy.kubectl import Kubectl
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import make_plan
from modelet.cli.models import load
from modelet.cli.target import target_of
from modelet.spec import InferenceService
from tests.support.adapters import write_sentiment_model
from tests.support.models import HALF_PLUS_TWO, write_model


def a_file(folder):
    return write_model(folder, HALF_PLUS_TWO)


def a_file_with_a_tokenizer(folder):
    return write_sentiment_model(folder) / "model.onnx"


def versions(folder):
    for version in ("1", "2"):
        write_model(folder / version, HALF_PLUS_TWO)
    return folder


@pytest.mark.parametrize("write", [a_file, a_file_with_a_tokenizer, versions])
def test_the_resource_finds_in_the_bucket_the_bytes_that_it_pins(seaweed, setenv, tmp_path, write):
    setenv(**seaweed.environment)
    options = DeployOptions(to="s3://models/deployed", secret="s3")
    (service,) = make_plan(str(write(tmp_path / "m")), options, tmp_path).services

    service.uploads[0].send(Kubectl(None, None), service.resource)

    resource = InferenceService.parse(service.resource)
    assert resource.spec.model.uri.startswith("s3://models/deployed/")
    assert resource.spec.model.digest
    assert resource.spec.storage.secret_name == "s3"
    served = load(target_of(resource, tmp_path)).first
    assert bool(served.adapter) == (write is a_file_with_a_tokenizer)
