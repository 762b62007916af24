import math
import shutil

import pytest

from tests.support.adapters import write_json, write_sentiment_model, write_text_model
from tests.support.models import TEMPERED, identity, write_model
from tests.support.paths import IRIS

TEXT = {"text": {}}
LABELS = ["cat", "dog", "élan"]


def classes(activation="None", **settings):
    return {"classification": {"activation": activation, **settings}}


def pairs(answer):
    return [(each["label"], each["score"]) for each in answer["classes"]]


@pytest.fixture
def three_scores(tmp_path):
    write_model(tmp_path, identity("float", "[N, 3]"))


@pytest.mark.usefixtures("three_scores")
def test_classes_come_best_first_under_each_activation(serve):
    def ask(row, *activation, **settings):
        client = serve(None, classes(*activation, labels=LABELS, **settings))
        return pairs(client.ask({"inputs": [[row]]}))

    assert ask([1, 3, 2]) == [("dog", 3), ("élan", 2), ("cat", 1)]
    assert ask([0, math.log(3), -1000], "Softmax", topK=2) == [("dog", 0.75), ("cat", 0.25)]
    assert ask([0, 900, 1000], "Sigmoid") == [("élan", 1), ("dog", 1), ("cat", 0.5)]
    assert ask(["NaN", "-Infinity", 1]) == [("élan", 1), ("dog", "-Infinity"), ("cat", "NaN")]


@pytest.mark.usefixtures("three_scores")
@pytest.mark.parametrize(
    "content", ["\ufeffcat\r\ndog\r\nélan\r\n", "cat \ndog\t\nélan\n\n\n", "cat\rdog\rélan"]
)
def test_a_labels_file_as_people_save_it_gives_the_same_labels(serve, tmp_path, content):
    (tmp_path / "labels.txt").write_bytes(content.encode())
    answer = serve(None, classes(labelsFile="labels.txt")).ask({"inputs": [[[3, 2, 1]]]})
    assert [label for label, _ in pairs(answer)] == LABELS


@pytest.mark.usefixtures("three_scores")
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"cat\n\ndog\n", "line 2 of 'labels.txt' is empty"),
        (b"name\ncat\ndog\nelk\n", "4 labels, but the output 'y' has 3"),
        ("cat\ndog\nélan".encode("cp1252"), "Save the file as UTF-8"),
        ("cat\ndog\nelk".encode("utf-16"), "Save the file as UTF-8"),
        ("cat\ndog\nelk".encode("utf-16-le"), "Save the file as UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    ],
)
def test_an_ambiguous_labels_file_stops_the_start(refusal, tmp_path, content, words):
    (tmp_path / "labels.txt").write_bytes(content)
    assert words in refusal(None, classes(labelsFile="labels.txt"))


def test_labels_and_activation_come_from_a_transformers_config(serve, tmp_path):
    write_sentiment_model(tmp_path)
    client = serve(TEXT, {"classification": {}})
    assert pairs(client.ask({"text": "it is"})) == [("long", 0.5), ("short", 0.5)]


def test_labels_may_rename_the_models_own_but_not_reorder_them(serve, refusal, tmp_path):
    write_sentiment_model(tmp_path)
    assert "another order: 'long', 'short'" in refusal(TEXT, classes(labels=["short", "long"]))
    answer = serve(TEXT, classes(labels=["lang", "kurz"])).ask({"text": "a"})
    assert pairs(answer) == [("kurz", 4), ("lang", 3)]


def test_classify_takes_the_same_objects(serve, tmp_path):
    write_sentiment_model(tmp_path)
    client = serve(TEXT, classes(topK=1))
    examples = [{"text": "a"}, {"text": "it is a test"}]
    assert client.answer("classify", examples=examples) == [[["short", 4]], [["long", 6]]]
    paired = client.answer("classify", context={"textPair": "a"}, examples=examples)
    assert paired == [[["long", 5]], [["long", 8]]]
    assert client.refusal("classify", examples=[{"text": "a"}, {}]).startswith("examples[1]: ")


def test_a_scikit_learn_classifier_brings_its_labels_and_scores(serve, tmp_path):
    shutil.copy(IRIS / "model.onnx", tmp_path)
    answer = serve(None, {"classification": {}}).ask({"inputs": [[[6.7, 3.0, 5.2, 2.3]]]})
    assert pairs(answer)[0][0] == "virginica"
    assert sum(score for _, score in pairs(answer)) == pytest.approx(1)


def test_classification_guesses_nothing(refusal, serve, tmp_path):
    write_model(tmp_path, identity("float", "[N, 1]"))
    assert "labels or labelsFile" in refusal(None, classes())
    assert "set activation" in refusal(None, {"classification": {"labels": ["spam"]}})
    assert "always 1" in refusal(None, classes("Softmax", labels=["spam"]))
    two_rows = serve(None, classes(labels=["spam"])).ask({"inputs": [[[1], [2]]]}, 400)
    assert "several items" in two_rows
    write_json(tmp_path, "config.json", {"id2label": {"1": "spam"}})
    assert "from 0" in refusal(None, classes())
    write_model(tmp_path, TEMPERED)
    assert "set node to one of" in refusal(None, classes(labels=["spam"]))
    client = serve(None, classes(labels=["spam"], node="total"))
    assert pairs(client.ask({"inputs": [[[2, 4]], [[2]]]})) == [("spam", 3)]


@pytest.mark.parametrize(
    ("pooling", "expected"),
    [("Mean", [3.4, 0.4]), ("Cls", [2, 0]), ("Max", [5, 1]), ("LastToken", [3, 1])],
)
def test_pooling_leaves_padding_out(serve, tmp_path, pooling, expected):
    write_text_model(tmp_path, pad_token_id=9)
    items = [{"text": "good", "textPair": "bad"}, {"text": "a " * 20}]
    results = serve(TEXT, {"embedding": {"pooling": pooling}}).ask({"items": items})["results"]
    assert results[0] == {"embedding": expected}


def test_pooling_of_tensors_goes_by_their_mask(serve, tmp_path):
    write_text_model(tmp_path)
    client = serve(None, {"embedding": {"pooling": "Mean"}})
    assert client.ask({"inputs": [[[9, 2, 4]], [[0, 1, 1]], [[0, 0, 0]]]}) == {"embedding": [3, 0]}


def test_a_vector_is_normalised_on_request(serve, tmp_path):
    write_model(tmp_path, identity("float", "[N, 2]"))
    assert serve(None, {"embedding": {}}).ask({"inputs": [[[3, 4]]]}) == {"embedding": [3, 4]}
    client = serve(None, {"embedding": {"normalize": True}})
    assert client.ask({"inputs": [[[3, 4]]]}) == {"embedding": [0.6, 0.8]}
    assert client.ask({"inputs": [[[0, 0]]]}) == {"embedding": [0, 0]}


def test_pooling_comes_from_a_sentence_transformers_folder_and_is_never_guessed(
    serve, refusal, tmp_path
):
    write_text_model(tmp_path)
    assert "set pooling" in refusal(TEXT, {"embedding": {}})
    steps = [
        {"type": f"sentence_transformers.models.{name}", "path": f"{index}_{name}"}
        for index, name in enumerate(["Transformer", "Pooling", "Normalize", "Dense"])
    ]
    modes = {"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}
    write_json(tmp_path, "1_Pooling/config.json", modes)
    write_json(tmp_path, "modules.json", steps[:3])
    client = serve(TEXT, {"embedding": {}})
    assert client.ask({"text": "a", "textPair": "a"}) == {"embedding": [1, 0]}
    write_json(tmp_path, "modules.json", steps)
    assert "'Dense'" in refusal(TEXT, {"embedding": {}})
