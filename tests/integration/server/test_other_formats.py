"""Other libraries' own files, served together, give the answers that those libraries gave."""

import io
import json
import math
import shlex
import shutil

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

from modelet.errors import ModelLoadFailed
from tests.support.cli import modelet
from tests.support.manual import MANUAL, assert_is_as_shown, code_blocks
from tests.support.paths import OTHER_FORMATS
from tests.support.samediff import SameDiff
from tests.support.server import serving
from tests.support.skips import skip_without

skip_without(OTHER_FORMATS)
FOLDERS = {
    f"{each.parts[-3]}-{each.parts[-2]}".replace(".", "-"): each.parent
    for each in sorted(OTHER_FORMATS.glob("*/*/output.npy"))
}
CUSTOM = [name for name in FOLDERS if "-custom-" in name]
SERVED = [name for name in FOLDERS if name not in CUSTOM]
IRIS = OTHER_FORMATS / "deeplearning4j/trained-iris/model.zip"
GUIDE = code_blocks((MANUAL / "migration/deeplearning4j-and-bigdl.md").read_text())


def shown(language):
    return [text for kind, text in GUIDE if kind == language]


def adapted_iris(folder):
    folder.mkdir()
    shutil.copy(IRIS, folder)
    (folder / "adapter.py").write_text(*shown("python"))
    return yaml.safe_load(*shown("yaml"))["spec"]["model"] | {"name": "adapted"}


def lookup(file):
    graph = SameDiff()
    found = graph.add("gather", [[10.0], [20.0], [30.0]], graph.placeholder("ids", [-1], np.int32))
    graph.add("add", found, graph.placeholder("x", [-1, 1]), name="y")
    file.write_bytes(bytes(graph))
    nodes = {"orderedInputNodes": ["x", "ids"], "orderedOutputNodes": ["y"]}
    return {"name": "lookup", "uri": str(file), **nodes}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other-formats")
    models = {name: {"name": name, "uri": str(FOLDERS[name])} for name in SERVED}
    models["samediff-mlp-moon"]["orderedOutputNodes"] = ["out"]
    models["lookup"] = lookup(folder / "lookup.fb")
    models["iris"] = {"name": "iris", "uri": str(IRIS)}
    models["adapted"] = adapted_iris(folder / "iris")
    service = {
        "apiVersion": "serving.modelet.dev/v1",
        "kind": "InferenceService",
        "metadata": {"name": "other-formats"},
        "spec": {"models": list(models.values())},
    }
    (folder / "service.yaml").write_text(json.dumps(service))
    with serving(folder / "log", folder / "service.yaml") as server:
        yield server.client


def post(client, name, **request):
    reply = client.post(f"/v1/serving/{name}", **request)
    assert reply.status_code == 200, reply.text
    return reply


def as_lists(client, name, x):
    (y,) = post(client, name, json={"inputs": [x.tolist()]}).json()["outputs"]
    return np.array(y)


def as_samples(client, name, x):
    samples = [[{"data": row.ravel().tolist(), "shape": row.shape}] for row in x]
    answers = post(client, name, json={"samples": samples}).json()["samples"]
    return np.array([np.reshape(y["data"], y["shape"]) for (y,) in answers])


def as_npy(client, name, x):
    np.save(body := io.BytesIO(), x)
    return np.load(io.BytesIO(post(client, name, content=body.getvalue()).content))


def stored(name):
    return np.load(FOLDERS[name] / "input.npy"), np.load(FOLDERS[name] / "output.npy")


def test_every_library_has_stored_answers():
    assert {name.partition("-")[0] for name in SERVED} == {
        "bigdl",
        "deeplearning4j",
        "frozen",
        "samediff",
    }
    assert CUSTOM


@pytest.mark.parametrize("ask", [as_lists, as_samples, as_npy])
@pytest.mark.parametrize("name", SERVED)
def test_the_answer_is_the_librarys(client, name, ask):
    x, expected = stored(name)

    for rows in (slice(None), slice(-1, None)):
        y = ask(client, name, x[rows])

        assert y.shape == expected[rows].shape
        assert_allclose(y, expected[rows], rtol=0, atol=1e-5)


@pytest.mark.parametrize("ask", [as_lists, as_samples, as_npy])
@pytest.mark.parametrize("shape", [(784,), (1, 28, 28), (28, 28, 1)])
def test_a_bigdl_model_that_starts_by_reshaping_takes_rows_of_any_shape(client, shape, ask):
    x, expected = stored("bigdl-lenet")

    assert_allclose(ask(client, "bigdl-lenet", x.reshape(-1, *shape)), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("bigdl-lenet", [2, 28, 28]),
        ("bigdl-lenet", [28]),
        ("bigdl-zoo-keras-sequential", [3, 2]),
        ("deeplearning4j-graves-lstm-beta4", [10, 77]),
    ],
)
def test_a_sample_with_other_values_or_swapped_axes_is_refused(client, name, shape):
    sample = [{"data": [0.0] * math.prod(shape), "shape": shape}]

    reply = client.post(f"/v1/serving/{name}", json={"samples": [sample]})

    assert reply.status_code == 400
    assert "the samples stack to" in reply.json()["error"]


def test_samples_give_several_inputs_in_order_and_indices_as_floats(client):
    samples = [
        [{"data": [x], "shape": [1]}, {"data": [n], "shape": []}] for x, n in ((1, 2.0), (2, 0.0))
    ]

    answers = post(client, "lookup", json={"samples": samples}).json()["samples"]

    assert answers == [[{"data": [31], "shape": [1]}], [{"data": [12], "shape": [1]}]]


def test_the_guides_requests_get_the_answers_that_it_shows(client):
    for name, session in zip(("iris", "adapted", "bigdl-mlp-2-4"), shown("console"), strict=True):
        command, answer = session.splitlines()

        assert_is_as_shown(post(client, name, content=shlex.split(command)[-1]).text, answer)


@pytest.mark.parametrize("name", CUSTOM)
def test_a_custom_layer_is_refused_by_its_name(name):
    with pytest.raises(ModelLoadFailed, match="CustomLayer"):
        modelet("serve", FOLDERS[name] / "model.zip", "--port", "0")
