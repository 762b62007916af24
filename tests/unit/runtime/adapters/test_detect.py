from dataclasses import replace

import pytest

from modelet.loading.versions.manager import ModelManager
from tests.support.adapters import (
    ECHO,
    write_json,
    write_sentiment_model,
    write_steps,
    write_text_model,
)
from tests.support.documents import try_openapi
from tests.support.in_process import manage, sources_at
from tests.support.models import DENSE, identity, write_model

VIT = {"image_processor_type": "ViTImageProcessor", "size": 4, "image_mean": 0.5, "image_std": 0.5}


def suggested(folder):
    manager = ModelManager(gpu=None)
    manager.apply([replace(each, suggests_adapter=True) for each in sources_at(folder)])
    return manager.catalog.first


def write_picture_model(folder):
    write_model(folder, identity("float", "[N, 3, H, W]"))
    write_json(folder, "preprocessor_config.json", VIT)


def write_embedder(folder):
    return write_steps(write_text_model(folder), "Normalize", pooling_mode="cls")


def test_a_classifier_gets_its_labels_and_activation(tmp_path):
    adapter = suggested(write_sentiment_model(tmp_path)).adapter
    assert adapter.spec.as_written() == {
        "input": {"text": {"maxTokens": 64, "truncate": False}},
        "output": {"classification": {"activation": "Softmax", "labels": ["long", "short"]}},
    }


def test_an_encoder_embeds_only_once_its_folder_states_a_pooling(tmp_path, caplog):
    bare = suggested(write_text_model(tmp_path))
    assert bare.adapter is None
    assert "set pooling" in bare.adapter_hint and bare.adapter_hint in caplog.text

    adapter = suggested(write_embedder(tmp_path)).adapter
    assert adapter.spec.output.embedding.as_written() == {"pooling": "Cls", "normalize": True}


def test_the_logits_of_tokens_are_never_pooled(tmp_path):
    write_model(write_embedder(tmp_path), ECHO.replace("last_hidden_state", "logits"))
    assert suggested(tmp_path).adapter.spec.output is None


def test_a_resource_gets_no_adapter_that_it_does_not_name(tmp_path):
    assert manage(write_text_model(tmp_path)).catalog.first.adapter is None


def test_a_folder_that_says_too_little_is_served_with_tensors(tmp_path):
    write_model(tmp_path, DENSE)
    assert (suggested(tmp_path).adapter, suggested(tmp_path).adapter_hint) == (None, None)
    write_picture_model(tmp_path)
    write_json(tmp_path, "preprocessor_config.json", {"size": 4})
    assert suggested(tmp_path).adapter is None
    assert "'mean', 'std'" in suggested(tmp_path).adapter_hint


@pytest.mark.parametrize("write", [write_sentiment_model, write_embedder, write_picture_model])
def test_a_suggestion_loads_as_written_and_its_examples_work(serve, tmp_path, write):
    write(tmp_path)
    written = suggested(tmp_path).adapter.spec.as_written()
    client = serve(**written)
    assert client.manager.catalog.first.adapter.spec.as_written() == written
    assert {"/v1/serving", "/v1/models/m:predict"} <= try_openapi(client).keys()
