"""The examples that are exported from PyTorch, against it. `make examples` runs these."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sklearn
from huggingface_hub import hf_hub_download
from PIL import Image

from tests.examples.libraries import PYTHON, TEXTS, original
from tests.support.adapters import as_b64
from tests.support.examples import MINILM_ANSWERS, copy_example
from tests.support.in_process import serve_in_process
from tests.support.models import identity, write_model
from tests.support.server import serving


def exported(name, tmp_path):
    folder = copy_example(name, tmp_path)
    subprocess.run([PYTHON, folder / "export.py"], check=True)
    return serving(tmp_path / "log", folder / "service.yaml")


def assert_same_classes(reply, expected, tolerance):
    for result, classes in zip(reply.json()["results"], expected, strict=True):
        assert result["classes"] == [
            each | {"score": pytest.approx(each["score"], abs=tolerance)} for each in classes
        ]


@pytest.fixture
def photos(tmp_path):
    """The two that scikit-learn ships, and an upright part of one."""
    files = sorted((Path(sklearn.__file__).parent / "datasets/images").glob("*.jpg"))
    Image.open(files[0]).crop((50, 0, 283, 427)).save(tmp_path / "upright.png")
    return [*map(str, files), str(tmp_path / "upright.png")]


def test_sentiment_answers_as_transformers_does(tmp_path):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    with exported("sentiment", tmp_path) as server:
        reply = server.client.post("/v1/serving", json={"items": [{"text": t} for t in TEXTS]})
    assert_same_classes(reply, original("sentiments", name, TEXTS), 1e-5)


def test_resnet_answers_as_transformers_does(tmp_path, photos):
    items = [as_b64(Path(each).read_bytes()) for each in photos]
    with exported("resnet", tmp_path) as server:
        reply = server.client.post("/v1/serving", json={"items": items})
    assert_same_classes(reply, original("picture_classes", "microsoft/resnet-50", photos), 1e-4)


def test_the_recorded_minilm_answers_are_those_of_sentence_transformers():
    recorded = json.loads(MINILM_ANSWERS.read_bytes())
    texts = [each["text"] * each["times"] for each in recorded]
    answers = original("embeddings", "sentence-transformers/all-MiniLM-L6-v2", texts)
    for each, answer in zip(recorded, answers, strict=True):
        assert each["every16th"] == pytest.approx(answer[::16], abs=2e-6)


@pytest.mark.parametrize(
    "name", ["microsoft/resnet-50", "google/vit-base-patch16-224", "facebook/dinov2-small"]
)
def test_pictures_get_the_pixels_that_transformers_gives_them(tmp_path, photos, name):
    write_model(tmp_path, identity("float", "[N, 3, H, W]"))
    for file in ("config.json", "preprocessor_config.json"):
        shutil.copyfile(hf_hub_download(name, file), tmp_path / file)
    client = serve_in_process(tmp_path, adapter={"input": {"image": {}}})
    for photo, expected in zip(photos, original("pixels", name, photos), strict=True):
        reply = client.post("/v1/serving", content=Path(photo).read_bytes())
        np.testing.assert_allclose(reply.json()["outputs"][0][0], expected, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    ["google-bert/bert-base-cased", "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"],
)
def test_texts_get_the_tokens_that_transformers_gives_them(tmp_path, name):
    given = [[each] for each in TEXTS] + [TEXTS[:2], TEXTS[1:]]
    expected = original("token_ids", name, {"folder": str(tmp_path), "texts": given})
    write_model(tmp_path, identity("int64", "[N, T]"))
    text = {"maxTokens": 32, "truncate": True}
    items = [dict(zip(("text", "textPair"), each, strict=False)) for each in given]
    client = serve_in_process(tmp_path, adapter={"input": {"text": text}})
    results = client.post("/v1/serving", json={"items": items}).json()["results"]
    assert [each["outputs"][0][0] for each in results] == expected


def test_a_processor_that_is_saved_whole_gives_its_pixels(tmp_path, photos):
    expected = original("clip_pixels", str(tmp_path), photos)
    write_model(tmp_path, identity("float", "[N, 3, H, W]"))
    client = serve_in_process(tmp_path, adapter={"input": {"image": {}}})
    for photo, pixels in zip(photos, expected, strict=True):
        reply = client.post("/v1/serving", content=Path(photo).read_bytes())
        np.testing.assert_allclose(reply.json()["outputs"][0][0], pixels, atol=1e-5)
