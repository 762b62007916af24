"""A real server with pipelines: every protocol, and the example."""

import runpy

import grpc
import numpy as np
import pytest
import yaml

from modelet.spec.files import dump_yaml
from tests.support import wire
from tests.support.examples import assert_readme_is_true, copy_example
from tests.support.models import constant, write_model
from tests.support.pipelines import chain
from tests.support.server import serving


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = copy_example("pipeline", tmp_path_factory.mktemp("example"))
    return folder, runpy.run_path(str(folder / "train.py"), run_name="__main__")["train"]()


@pytest.fixture(scope="module")
def server(example):
    """The example's, with a pipeline of two graphs added."""
    folder, _ = example
    service = yaml.safe_load((folder / "service.yaml").read_text())
    for name, number in (("one", 1), ("ten", 10)):
        path = write_model(folder / name, constant(number))
        service["spec"]["models"].append({"name": name, "uri": str(path)})
    service["spec"]["pipelines"].append(chain("one", "ten"))
    (folder / "more.yaml").write_text(dump_yaml([service]))
    with serving(folder / "log", folder / "more.yaml") as server:
        yield server


@pytest.mark.parametrize("send", wire.EVERY_WAY)
def test_a_pipeline_is_called_in_every_way_that_a_model_is(server, send):
    with grpc.insecure_channel(server.grpc_address) as channel:
        assert send(server, channel, "p", np.array([1, 2], np.float32)).tolist() == [12, 13]


def test_the_example_answers_as_scikit_learn_does(server, example):
    scaler, forest = example[1]
    rows = np.random.default_rng(0).uniform(0, 8, (200, 4))

    reply = server.client.post("/v1/models/species:predict", json={"instances": rows.tolist()})

    assert reply.json()["predictions"] == forest.predict_proba(scaler.transform(rows)).tolist()
    assert_readme_is_true("pipeline", server)
