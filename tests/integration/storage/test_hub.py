"""hf://, against a stand-in that answers as the Hub's API does."""

import logging

import pytest

from modelet.adapters.folder import ModelFolder
from modelet.advice import OTHER_ARCHITECTURES
from tests.support.stores.fetching import contents, fetch, fetch_as_pod, refusal, with_side_file
from tests.support.stores.hub import Hub
from tests.support.stores.site import Reply

URI = "hf://owner/model"
SMALL = ["config.json", "tokenizer.json", "modules.json", "1_Pooling/config.json"]
SETTINGS = "config_sentence_transformers.json"
UNNEEDED = ["README.md", "vocab.txt", "model.safetensors", "onnx/model_int8.onnx", "x/config.json"]


def downloaded(hub):
    return sorted(path.split("/", 5)[5] for path in hub.site.paths() if "/resolve/" in path)


def test_only_the_plain_model_its_weights_and_the_adapters_files_are_fetched(hub):
    graph, weights = with_side_file("model.onnx_data")
    model = {"onnx/model.onnx": graph, "onnx/model.onnx_data": weights}
    hub.push(*SMALL, *UNNEEDED, "onnx/tokenizer_config.json", **model)

    files = fetch(URI)

    assert files.model.read_bytes() == graph
    needed = sorted([*SMALL, *model, "onnx/tokenizer_config.json"])
    assert sorted(contents(files.root)) == downloaded(hub) == needed


OTHER_WEIGHTS = [
    *("pytorch_model.bin", "tf_model.h5", "flax_model.msgpack", "openvino/openvino_model.xml"),
    *("2_Dense/pytorch_model.bin", "checkpoint-5/model.safetensors", "checkpoint-5/config.json"),
]
SHARDS = {
    "model.safetensors.index.json": b'{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}',
    **dict.fromkeys(("1.safetensors", "2.safetensors"), b"weights"),
}


# The first starts as a pickle does, because its header has 640 bytes.
@pytest.mark.parametrize("weights", [{"model.safetensors": b"\x80\x02" + bytes(6)}, SHARDS])
def test_safetensors_come_with_what_decides_their_answers_and_the_digest_covers_that(hub, weights):
    own = [*SMALL, SETTINGS, "2_Dense/config.json", "2_Dense/model.safetensors"]
    hub.push(*own, *OTHER_WEIGHTS, "README.md", "vocab.txt", "optimizer.pkl", **weights)

    files = fetch(URI)

    assert (files.format, files.model) == ("Transformers", files.root)
    assert sorted(contents(files.root)) == downloaded(hub) == sorted([*own, *weights])
    assert fetch(URI, adapter={"python": {"entrypoint": "a:B"}}).format == "Transformers"


def test_file_picks_the_safetensors_of_a_repository_that_has_an_onnx_file(hub):
    hub.push("onnx/model.onnx", "model.safetensors", "config.json", "vocab.json", "merges.txt")

    assert fetch(URI, file="model.safetensors").format == "Transformers"
    assert downloaded(hub) == ["config.json", "merges.txt", "model.safetensors", "vocab.json"]
    assert fetch(URI).format == "ONNX"


@pytest.mark.parametrize("config", [b'{"model_type": "dinov2"}', b'{"architecture": "dinov2"}'])
def test_another_architecture_is_refused_before_its_weights_are_downloaded(hub, config):
    hub.push("model.safetensors", "tokenizer.json", **{"config.json": config})

    said = refusal("ModelLoadFailed", URI)

    assert "'dinov2'" in said and OTHER_ARCHITECTURES in said
    assert downloaded(hub) == ["config.json"]


def test_an_index_that_names_other_files_than_the_repositorys_is_refused(hub):
    index = "model.safetensors.index.json"
    hub.push("config.json", "1.safetensors", **{index: SHARDS[index]})
    assert "'2.safetensors', which" in refusal("ModelNotFound", URI)

    hub.push("config.json", **{index: b'{"weight_map": {"a": "../1.safetensors"}}'})
    assert "outside its folder" in refusal("ModelLoadFailed", URI)


def test_a_vocabulary_comes_where_there_is_no_tokenizer_and_leaves_the_digest_as_it_was(hub):
    hub.push("model.onnx", "config.json")
    digest = fetch(URI).digest
    hub.push("model.onnx", "config.json", "vocab.txt")

    assert ModelFolder(fetch(URI, digest=digest)).text("vocab.txt") == "vocab.txt"


def test_the_spec_names_further_files(hub):
    hub.push("onnx/model.onnx", "labels.txt", "classes.txt", *UNNEEDED)

    files = fetch(
        URI,
        file="onnx/model_int8.onnx",
        signatures=[{"name": "s", "method": "Classify", "classLabelsFile": "classes.txt"}],
        adapter={"output": {"classification": {"labelsFile": "labels.txt"}}},
    )

    assert sorted(contents(files.root)) == [
        ".settings/vocab.txt",
        "classes.txt",
        "labels.txt",
        "onnx/model_int8.onnx",
    ]


def test_a_python_adapter_gets_all_but_other_weights(hub):
    hub.push("model.onnx", "adapter.py", "lib/text.py", "other.onnx_data", *UNNEEDED)

    files = fetch(URI, adapter={"python": {"entrypoint": "adapter:Mine"}})

    extras = {"adapter.py", "lib/text.py", "README.md", "vocab.txt", "x/config.json"}
    assert contents(files.root).keys() == {"model.onnx", *extras}


def test_the_only_model_is_found_wherever_it_is(hub):
    hub.push("export/net.onnx", "README.md")

    assert fetch(URI).model.name == "net.onnx"


def test_a_saved_model_comes_with_its_variables(hub):
    parts = ["assets/vocab.txt", "saved_model.pb", "variables/variables.index"]
    hub.push(*parts, "README.md")

    files = fetch(URI)

    assert (files.format, sorted(contents(files.model))) == ("SavedModel", parts)


def test_a_revision_is_honoured_and_a_new_commit_costs_only_what_changed(hub):
    hub.push("model.onnx", **{"config.json": b"one"})
    hub.push(branch="refs/pr/1", **{"model.onnx": b"proposed"})
    assert fetch(f"{URI}:refs/pr/1").model.read_bytes() == b"proposed"
    fetch(URI)
    hub.site.requests.clear()

    hub.push("model.onnx", **{"config.json": b"two"})

    assert contents(fetch(URI).root)["config.json"] == b"two"
    assert downloaded(hub) == ["config.json"]


@pytest.mark.parametrize(
    ("names", "fields", "words"),
    [
        (["pytorch_model.bin", "config.json"], {}, "save_pretrained"),
        (["model.safetensors"], {}, "no model.safetensors with config.json"),
        (["a.onnx", "b.onnx", "model.safetensors", "config.json"], {}, "'b.onnx', 'model.safe"),
        (["encoder.onnx", "decoder.onnx"], {}, "one of 'decoder.onnx', 'encoder.onnx'"),
        (["model.onnx"], {"file": "x.onnx"}, "no file 'x.onnx'"),
        (["README.md"], {}, "no ONNX file"),
    ],
)
def test_without_one_clear_model_nothing_is_downloaded(hub, names, fields, words):
    hub.push(*names)

    assert words in refusal("ModelNotFound", URI, **fields)
    assert not downloaded(hub)


def test_weights_with_other_bytes_than_listed_are_refused(hub):
    hub.push(**{"model.onnx": b"graph"})
    hub.site.respond = lambda asked: Reply(200, b"other") if "resolve" in asked.path else hub(asked)

    assert "its store lists sha256:" in refusal("FetchFailed", URI)


def test_three_failures_have_three_messages_and_none_shows_a_secret(hub, setenv, nowhere, caplog):
    caplog.set_level(logging.INFO, "modelet")
    hub.push("model.onnx")
    hub.token = "hf_right"
    assert "or is private" in refusal("ModelNotFound", URI)

    setenv(HF_TOKEN="hf_right\n")
    assert fetch(URI).model.name == "model.onnx"
    missing = refusal("ModelNotFound", "hf://owner/absent") + refusal("ModelNotFound", f"{URI}:v9")
    setenv(HF_TOKEN="hf_wrong")
    denied = refusal("AccessDenied", URI)
    setenv(HF_ENDPOINT=f"http://{nowhere}")
    unreachable = refusal("StoreUnreachable", URI)

    assert "Check its name" in missing and "branch, tag or commit" in missing
    assert "HF_TOKEN" in denied and "Connection refused" in unreachable
    assert "hf_" not in f"{missing}{denied}{unreachable}{caplog.text}"


def test_a_gated_model_says_to_accept_its_terms(hub):
    hub.site.respond = lambda request: Reply(401, b"", {"X-Error-Code": "GatedRepo"})

    assert "Accept its terms" in refusal("AccessDenied", URI)


def test_a_later_pod_gets_the_first_ones_commit_after_the_branch_has_moved(hub, tmp_path):
    hub.push(**{"model.onnx": b"old"})
    fetch_as_pod(URI, tmp_path, locator := {})
    hub.commits[locator["commit"]] = hub.commits["main"]
    hub.push(**{"model.onnx": b"new"})

    assert fetch_as_pod(URI, tmp_path, dict(locator)) == {"model.onnx": b"old"}
    del hub.commits[locator["commit"]]
    assert fetch_as_pod(URI, tmp_path, locator) == {"model.onnx": b"new"}


def test_further_settings_are_read_but_leave_the_digest_as_it_was(hub):
    hub.push("onnx/model.onnx", *SMALL)
    digest = fetch(URI).digest
    further = {SETTINGS: b"top", "processor_config.json": b"top", f"onnx/{SETTINGS}": b"beside"}
    hub.push("onnx/model.onnx", "2_Dense/config.json", "2_Dense/weights.bin", *SMALL, **further)

    folder = ModelFolder(fetch(URI, digest=digest))

    assert [folder.text(each) for each in (SETTINGS, "processor_config.json")] == ["beside", "top"]
    assert folder.find("2_Dense/config.json")
    assert "2_Dense/weights.bin" not in downloaded(hub)


@pytest.fixture
def original(hub):
    hub.push("onnx/model.onnx", "tokenizer.json")
    hub.about = {"cardData": {"base_model": "maker/original"}}
    hub.other = original = Hub("maker/original")
    settings = {"sentence_bert_config.json": b"256", "tokenizer.json": b"other"}
    original.push("modules.json", "1_Pooling/config.json", "model.safetensors", **settings)
    return original


@pytest.mark.parametrize("named", ["maker/original", ["maker/original"]])
def test_a_copy_takes_the_settings_of_its_base_model(hub, original, named):
    hub.about = {}
    digest = fetch(URI).digest
    hub.about = {"cardData": {"base_model": named}}

    folder = ModelFolder(fetch(URI, digest=digest))

    assert folder.text("sentence_bert_config.json") == "256"
    assert folder.find("1_Pooling/config.json")
    assert folder.text("tokenizer.json") == "tokenizer.json"
    assert "model.safetensors" not in downloaded(hub)


@pytest.mark.parametrize(
    ("files", "card", "about"),
    [
        (["model.safetensors"], {}, {}),
        (["onnx/modules.json"], {}, {}),
        ([], {"base_model_relation": "finetune"}, {}),
        ([], {"base_model": ["maker/original", "maker/second"]}, {}),
        ([], {"base_model": "maker/original/../original"}, {}),
        ([], {}, {"config": {"architectures": ["BertForTokenClassification"]}}),
    ],
)
def test_a_model_that_may_be_no_copy_takes_nothing(hub, original, files, card, about):
    hub.push("onnx/model.onnx", "tokenizer.json", *files)
    hub.about = {"cardData": hub.about["cardData"] | card, **about}

    assert ModelFolder(fetch(URI)).find("sentence_bert_config.json") is None


def test_a_later_pod_gets_the_base_models_settings_as_the_first_did(hub, original, tmp_path):
    first = fetch_as_pod(URI, tmp_path, locator := {})
    hub.commits[locator["commit"]] = hub.commits["main"]
    original.commits[locator["baseCommit"]] = original.commits["main"]
    original.push("modules.json", **{"sentence_bert_config.json": b"128"})

    assert fetch_as_pod(URI, tmp_path, dict(locator)) == first
    assert b"128" in fetch_as_pod(URI, tmp_path, {}).values()
    without = fetch_as_pod(URI, tmp_path, {"commit": locator["commit"]})
    assert without.keys() == {"onnx/model.onnx", "tokenizer.json"}


def test_a_copy_is_served_without_a_base_model_that_is_closed_to_it(hub, original, caplog):
    hub.other = lambda request: Reply(401, b"", {"X-Error-Code": "GatedRepo"})

    assert ModelFolder(fetch(URI)).find("modules.json") is None
    assert "hf://maker/original is gated" in caplog.text
