"""Real models, each served by its name alone, against their own libraries.

With `-rP`, pytest shows the largest difference of each.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import list_repo_files

from tests.examples.libraries import TEXTS, original
from tests.support.adapters import as_b64
from tests.support.clients import run_with_clients
from tests.support.examples import EXAMPLES, assert_readme_is_true
from tests.support.manual import code_blocks
from tests.support.server import serving
from tests.support.vocabularies import as_entities

pytestmark = pytest.mark.hub

TOLERANCE = 1e-4
STORY = "Angela Merkel met José Álvarez of Siemens in São Paulo, and it went well. "
FITTING = [*TEXTS[:2], "", " ", "Ça n'était pas très bon… 😴 Cafe\u0301 東京 ΟΔΟΣ", STORY * 4]
# Each fills the model's positions. The route /v1/serving refuses them, and TEI's routes cut them.
TOO_LONG = [STORY * 60, "très " * 700]


@pytest.fixture
def servers(tmp_path):
    """A client for the repository's default, and for the built graph if that is not it."""

    def servers(name):
        has_export = any(file.endswith(".onnx") for file in list_repo_files(name))
        for options in [(), *[("--file", "model.safetensors")] * has_export]:
            with serving(tmp_path / "log", f"hf://{name}", *options) as server:
                yield server.client

    return servers


def post(client, path, **body):
    reply = client.post(path, json=body, timeout=300)
    assert reply.status_code == 200, reply.text
    return reply.json()


def results(client, inputs):
    """Each input is a text or a pair, in a list."""
    items = [dict(zip(("text", "textPair"), each, strict=False)) for each in inputs]
    return post(client, "/v1/serving", items=items)["results"]


def assert_close(ours, theirs):
    assert np.shape(ours) == np.shape(theirs)
    difference = np.abs(np.subtract(ours, theirs)).max()
    print(f"largest difference: {difference:.1e}")
    assert difference <= TOLERANCE


def assert_same_but_for_rounding(ours, theirs):
    """Each has a list of scored things for each input."""

    def unscored(lists):
        return [[each | {"score": None} for each in found] for found in lists]

    assert unscored(ours) == unscored(theirs)
    assert_close(
        *([each["score"] for found in lists for each in found] for lists in (ours, theirs))
    )


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "intfloat/e5-small-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    ],
)
def test_embeddings_are_those_of_sentence_transformers(servers, name):
    expected = original("embeddings", name, FITTING + TOO_LONG)
    for client in servers(name):
        vectors = [each["embedding"] for each in results(client, zip(FITTING, strict=True))]
        is_unit = np.linalg.norm(expected[0]) == pytest.approx(1, abs=1e-3)
        vectors += post(client, "/embed", inputs=TOO_LONG, normalize=bool(is_unit))
        assert_close(vectors, expected)


def test_the_reranker_scores_as_sentence_transformers_does(servers):
    name, query = "cross-encoder/ms-marco-MiniLM-L6-v2", "Whom did Merkel meet in São Paulo?"
    pairs = [*([query, each] for each in FITTING), ["", STORY], ["", ""]]
    expected = original("pair_scores", name, [*pairs, *([query, each] for each in TOO_LONG)])
    for client in servers(name):
        scores = [each["classes"][0]["score"] for each in results(client, pairs)]
        ranked = post(client, "/rerank", query=query, texts=TOO_LONG, raw_scores=True)
        scores += [each["score"] for each in sorted(ranked, key=lambda each: each["index"])]
        assert_close(scores, expected)


def test_sentiments_are_those_of_transformers(servers):
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    fitting = [*([each] for each in FITTING), TEXTS[:2], TEXTS[1:]]
    too_long = [TOO_LONG[:1], TOO_LONG]
    expected = original("sentiments", name, fitting + too_long)
    for client in servers(name):
        classes = [each["classes"] for each in results(client, fitting)]
        assert_same_but_for_rounding(classes + post(client, "/predict", inputs=too_long), expected)


def test_entities_are_those_of_transformers(servers):
    name, texts = "dslim/bert-base-NER", [*FITTING, STORY * 20, "😴 Zoe\u0308\u00a0Müller\nof IBM"]
    answers = original("entities", name, texts)["Simple"]
    expected = [as_entities(*each) for each in zip(answers, texts, strict=True)]
    for client in servers(name):
        found = [each["entities"] for each in results(client, zip(texts, strict=True))]
        assert_same_but_for_rounding(found, expected)
        for refused in ({"text": TOO_LONG[0]}, {"text": STORY, "textPair": STORY}):
            assert client.post("/v1/serving", json=refused).status_code == 400


@pytest.mark.parametrize(
    "name",
    [
        "google/vit-base-patch16-224",
        "microsoft/resnet-50",
        "timm/resnet18.a1_in1k",
        "timm/resnet50.a1_in1k",
    ],
)
def test_pictures_get_the_classes_that_their_library_gives(servers, photos, name):
    expected = original("timm_classes" if "timm" in name else "picture_classes", name, photos)
    items = [as_b64(Path(each).read_bytes()) for each in photos]
    for client in servers(name):
        found = post(client, "/v1/serving", items=items)["results"]
        assert_same_but_for_rounding([each["classes"] for each in found], expected)


def test_the_minilm_example_answers_the_openai_client(tmp_path):
    blocks = code_blocks((EXAMPLES / "minilm/README.md").read_text())
    (script,) = (text for language, text in blocks if language == "python")
    with serving(tmp_path / "log", EXAMPLES / "minilm/service.yaml") as server:
        printed = run_with_clients("-c", script.replace("http://localhost:8080", server.url))
        (direct,) = results(server.client, [["Modelet serves models on Kubernetes."]])
        assert_readme_is_true("minilm", server)
    assert_close(json.loads(printed), direct["embedding"])


def test_the_sentiment_example_answers_as_its_readme_shows(tmp_path):
    with serving(tmp_path / "log", EXAMPLES / "sentiment/service.yaml") as server:
        assert_readme_is_true("sentiment", server)


def test_the_resnet_example_names_what_is_in_a_picture(tmp_path, photos):
    with serving(tmp_path / "log", EXAMPLES / "resnet/service.yaml") as server:
        reply = server.client.post("/v1/serving", content=Path(photos[1]).read_bytes())
    labels = [each["label"] for each in reply.json()["classes"]]
    assert len(labels) == 5 and "daisy" in labels
