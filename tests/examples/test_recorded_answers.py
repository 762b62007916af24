"""The answers that the quick tests compare with. RECORD=1 rewrites those of the tiny models."""

import json
import os

import numpy as np
import onnxruntime
import pytest

from modelet.backends.onnx.translators.transformers import translate
from modelet.backends.onnx.translators.transformers.timm import VARIANTS
from tests.examples.libraries import original, originals
from tests.support import vision, vocabularies
from tests.support.examples import MINILM_ANSWERS


def with_floats(document, change):
    return json.loads(json.dumps(document), parse_float=lambda each: change(float(each)))


def assert_recorded(file, **parts):
    if os.environ.get("RECORD"):
        rounded = with_floats(parts, lambda each: round(each, 6))
        file.write_text(json.dumps(rounded, separators=(",", ":")) + "\n")
    close = with_floats(parts, lambda each: pytest.approx(each, abs=1e-5, rel=1e-5))
    assert json.loads(file.read_bytes()) == close


def test_the_tokens_and_entities_are_those_of_transformers(tmp_path):
    cases = vocabularies.TOKENIZERS
    folders = [vocabularies.write_vocabulary(tmp_path / each, each) for each in cases]
    folders.append(vocabularies.write_tagger(tmp_path / "tagger"))
    tokens, entities = original("tokens_and_entities", list(map(str, folders)), vocabularies.TEXTS)
    for each in (entity for texts in entities.values() for text in texts for entity in text):
        each.pop("index", None), each.pop("word")
    tokens = dict(zip(cases, tokens, strict=True))
    assert_recorded(vocabularies.TOKEN_ANSWERS, tokens=tokens, entities=entities)


def test_the_vision_answers_are_those_of_transformers_and_timm(tmp_path):
    models, steps = vision.MODELS, vision.TIMM_PREPROCESSING
    folders = [str(vision.write_vision_model(tmp_path / each, models[each])) for each in models]
    vision.noise().save(picture := str(tmp_path / "noise.png"))
    outputs, pixels = originals(
        ("vision_outputs", folders, [vision.pixels_for(each).tolist() for each in models.values()]),
        ("timm_pixels", picture, list(steps.values())),
    )
    assert_recorded(
        vision.VISION_ANSWERS,
        outputs=dict(zip(models, outputs, strict=True)),
        pixels=dict(zip(steps, pixels, strict=True)),
    )


def test_each_listed_variant_of_resnet_is_built_as_timm_builds_it(tmp_path):
    pixels = np.random.default_rng(0).standard_normal((1, 3, 67, 64), np.float32)
    given = {"names": list(VARIANTS), "pixels": pixels.tolist()}
    for name, logits in zip(VARIANTS, original("timm_variants", str(tmp_path), given), strict=True):
        translate(tmp_path / name, target := tmp_path / name / "model.onnx")
        (built,) = onnxruntime.InferenceSession(target).run(None, {"pixel_values": pixels})
        np.testing.assert_allclose(built, logits, atol=1e-4, err_msg=name)


@pytest.mark.hub
def test_the_recorded_minilm_answers_are_those_of_sentence_transformers():
    recorded = json.loads(MINILM_ANSWERS.read_bytes())
    texts = [each["text"] * each["times"] for each in recorded]
    answers = original("embeddings", "sentence-transformers/all-MiniLM-L6-v2", texts)
    for each, answer in zip(recorded, answers, strict=True):
        assert each["every16th"] == pytest.approx(answer[::16], abs=2e-6)
