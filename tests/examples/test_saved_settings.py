"""Each saved setting that changes an answer, against the library that reads the same folder."""

import json
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download, snapshot_download

from tests.examples.libraries import TEXTS, original
from tests.support.in_process import serve_in_process
from tests.support.models import identity, write_model

pytestmark = pytest.mark.hub

POOLING, MODEL = "1_Pooling/config.json", "config_sentence_transformers.json"
STEP, TOKENIZER = "sentence_bert_config.json", "tokenizer_config.json"
PROMPTED = {"prompts": {"query": "Find this: ", "other": "x"}, "default_prompt_name": "query"}
GIVEN = [*TEXTS, "ΟΔΟΣ [SEP] 東京 <mask> </s> Gizmo42", " spaced ", "many words here " * 150]

EMBEDDERS = {
    "as published": {},
    "a limit above the tokenizer's": {TOKENIZER: {"model_max_length": 8}},
    "the tokenizer's limit": {STEP: {"max_seq_length": None}, TOKENIZER: {"model_max_length": 9}},
    "a limit for the tokenizer": {STEP: {"tokenizer_args": {"model_max_length": 11}}},
    "a limit for each call": {STEP: {"processing_kwargs": {"text": {"max_length": 12}}}},
    "cut on the left": {TOKENIZER: {"truncation_side": "left"}, STEP: {"max_seq_length": 7}},
    "cased": {TOKENIZER: {"do_lower_case": False}},
    "lowered again": {TOKENIZER: {"do_lower_case": False}, STEP: {"do_lower_case": True}},
    "truncate_dim": {MODEL: {"truncate_dim": 100}},
    "a default prompt": {MODEL: PROMPTED},
    "every flag": {
        POOLING: {
            f"pooling_mode_{flag}": True
            for flag in ("lasttoken", "weightedmean_tokens", "mean_sqrt_len_tokens", "max_tokens")
        }
    },
    "every mode, without the prompt": {
        MODEL: PROMPTED,
        POOLING: {
            "include_prompt": False,
            "pooling_mode": ["weightedmean", "cls", "mean", "mean_sqrt_len_tokens", "max"],
        },
    },
}
ADDED = {"content": "Gizmo42", "normalized": False, "special": False}
TOKENIZERS = [
    ("google-bert/bert-base-cased", {"do_lower_case": True}),
    ("google-bert/bert-base-cased", {"strip_accents": True, "tokenize_chinese_chars": False}),
    ("google-bert/bert-base-cased", {"split_special_tokens": True}),
    ("google-bert/bert-base-cased", {"added_tokens_decoder": {"28996": ADDED}}),
    (
        "google-bert/bert-base-cased",
        {"do_lower_case": True, "tokenizer_class": "TokenizersBackend"},
    ),
    ("FacebookAI/roberta-base", {"add_prefix_space": True}),
    ("FacebookAI/roberta-base", {"add_prefix_space": False}),
    ("FacebookAI/roberta-base", {"add_eos_token": False}),
    ("FacebookAI/xlm-roberta-base", {"add_prefix_space": True}),
    ("google-bert/bert-base-cased", {"additional_special_tokens": ["Gizmo42"]}),
]


def changed_copy(source, folder, changes):
    for file in filter(Path.is_file, Path(source).rglob("*")):
        name = file.relative_to(source).as_posix()
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in changes:
            (folder / name).write_text(json.dumps(json.loads(file.read_bytes()) | changes[name]))
        else:
            (folder / name).symlink_to(file)
    return folder


def results(folder, adapter, items):
    reply = serve_in_process(folder, adapter=adapter).post("/v1/serving", json={"items": items})
    assert reply.status_code == 200, reply.text
    return reply.json()["results"]


def test_embeddings_follow_every_saved_setting(tmp_path):
    patterns = ["*.json", "model.safetensors"]
    source = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=patterns)
    graph = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    folders = [changed_copy(source, tmp_path / name, each) for name, each in EMBEDDERS.items()]
    answers = original("embeddings_of_each", list(map(str, folders)), GIVEN)
    adapter = {"input": {"text": {"truncate": True}}, "output": {"embedding": {}}}

    for folder, expected in zip(folders, answers, strict=True):
        (folder / "model.onnx").symlink_to(graph)
        served = results(folder, adapter, [{"text": each} for each in GIVEN])
        vectors = [each["embedding"] for each in served]
        np.testing.assert_allclose(vectors, expected, atol=1e-5, err_msg=folder.name)


def test_tokens_follow_every_saved_setting(tmp_path):
    folders = [
        changed_copy(
            snapshot_download(name, allow_patterns=["config.json", "tokenizer*.json"]),
            tmp_path / str(index),
            {TOKENIZER: changes},
        )
        for index, (name, changes) in enumerate(TOKENIZERS)
    ]
    answers = original("token_ids_of_each", list(map(str, folders)), GIVEN)

    for folder, expected, case in zip(folders, answers, TOKENIZERS, strict=True):
        write_model(folder, identity("int64", "[N, T]"))
        served = results(folder, {"input": {"text": {}}}, [{"text": each} for each in GIVEN])
        assert [each["outputs"][0][0] for each in served] == expected, case


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid"])
def test_a_reranker_scores_as_its_library_does(tmp_path, activation):
    pairs = [["How many live in Berlin?", each] for each in ("Berlin has 3.5 million.", *TEXTS)]
    given = {"folder": str(tmp_path), "activation": activation, "pairs": pairs}
    expected = original("rerank", "cross-encoder/ms-marco-MiniLM-L6-v2", given)

    adapter = {"input": {"text": {}}, "output": {"classification": {}}}
    served = results(tmp_path, adapter, [{"text": a, "textPair": b} for a, b in pairs])

    scores = [each["classes"][0]["score"] for each in served]
    assert scores == pytest.approx(expected, rel=1e-4)
