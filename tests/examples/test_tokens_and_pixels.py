"""Real models' tokens and pixels, against those of Transformers."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from tests.examples.libraries import TEXTS, original
from tests.support.in_process import serve_in_process
from tests.support.models import identity, write_model

pytestmark = pytest.mark.hub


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
