"""What the errors advise for a model that Modelet cannot build, done as the manual has it."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn

from modelet.advice import OTHER_ARCHITECTURES, PICKLED_WEIGHTS
from tests.examples.libraries import PYTHON
from tests.support.commands import run
from tests.support.formats import TOKENS, write_transformers
from tests.support.in_process import serve_in_process
from tests.support.manual import MANUAL, code_blocks
from tests.support.server import running, serving
from tests.support.stores.fetching import refusal

pytestmark = pytest.mark.hub

NAME = "facebook/dinov2-small"
PHOTO = Path(sklearn.__file__).parent / "datasets/images/china.jpg"
FEATURES = """
import json, sys
from transformers import BitImageProcessorPil, pipeline
# With torchvision, which this environment has, the default processor resizes in another way.
pixels = BitImageProcessorPil.from_pretrained(sys.argv[1])
features = pipeline("image-feature-extraction", sys.argv[1], image_processor=pixels, pool=True)
print(json.dumps(features(sys.argv[2])[0]))
"""
PICKLE = """
import os, safetensors.torch, torch
torch.save(safetensors.torch.load_file("model.safetensors"), "pytorch_model.bin")
os.remove("model.safetensors")
"""


def block(words):
    page = (MANUAL / "models/hugging-face.md").read_text()
    (found,) = (text for _, text in code_blocks(page) if words in text)
    return found


@pytest.fixture(scope="module")
def expected():
    assert OTHER_ARCHITECTURES in refusal("ModelLoadFailed", f"hf://{NAME}")
    return json.loads(run(PYTHON, "-c", FEATURES, NAME, PHOTO).stdout)


def test_a_python_model_serves_another_architecture(expected, tmp_path):
    (tmp_path / "dinov2").mkdir()
    (tmp_path / "dinov2/model.py").write_text(block("class Features"))
    download, serve = block("--entrypoint").splitlines()
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    run("sh", "-c", download, cwd=tmp_path, env=environment)

    command = ["sh", "-c", f"exec {serve} --port 0"]
    with running(tmp_path / "log", command, cwd=tmp_path, env=environment) as server:
        headers = {"content-type": "image/jpeg"}
        reply = server.client.post("/v1/serving", content=PHOTO.read_bytes(), headers=headers)

    np.testing.assert_allclose(reply.json(), expected, atol=1e-4)


def test_so_does_an_export(expected, tmp_path):
    run(PYTHON, "-c", block("torch.onnx.export"), cwd=tmp_path)

    with serving(tmp_path / "log", tmp_path / "exported") as server:
        reply = server.client.post("/v1/serving", content=PHOTO.read_bytes())

    np.testing.assert_allclose(reply.json()["outputs"][1][0], expected, atol=1e-4)


def test_pickled_weights_serve_once_they_are_saved_again(tmp_path):
    run(PYTHON, "-c", PICKLE, cwd=write_transformers(tmp_path / "pickled"))
    assert PICKLED_WEIGHTS in refusal("ModelNotFound", tmp_path / "pickled")

    run(PYTHON, "-c", block('"converted"'), cwd=tmp_path)

    assert serve_in_process(tmp_path / "converted").answer("predict", instances=[TOKENS]) == [[21]]
