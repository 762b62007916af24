"""Tokenizers that are built from a vocabulary, and the offsets of any tokenizer's tokens."""

import json

import pytest

from modelet.adapters.python_api import Context
from modelet.adapters.text import TextReader
from modelet.errors import InvalidSignature
from modelet.spec.adapter import TextInput
from tests.support.adapters import view_of, write_json, write_text_model
from tests.support.vocabularies import TEXTS, TOKEN_ANSWERS, TOKENIZERS, write_vocabulary


def reader(folder, *, traces=True, **settings):
    view = view_of(folder, {"input_ids": ("int64", None, None)})
    return TextReader(TextInput.parse(settings), view, other_keys=traces)


def read(reader, *texts):
    context = Context(request=dict(zip(("text", "textPair"), texts, strict=False)))
    reader.read(context)
    return context.tokens


def slices(tokens, *texts):
    return [
        span and texts[which][slice(*span)]
        for span, which in zip(tokens.offsets, tokens.sequence_ids, strict=True)
    ]


def with_steps(folder, **steps):
    stored = json.loads((write_text_model(folder) / "tokenizer.json").read_bytes())
    write_json(folder, "tokenizer.json", stored | steps)
    return folder


@pytest.mark.parametrize("case", TOKENIZERS)
def test_a_vocabulary_gives_the_tokens_and_offsets_that_transformers_does(tmp_path, case):
    built = reader(write_vocabulary(tmp_path, case))
    recorded = json.loads(TOKEN_ANSWERS.read_bytes())["tokens"][case]
    for text, (ids, offsets) in zip(TEXTS, recorded, strict=False):
        tokens = read(built, text)
        assert tokens.ids == ids
        for ours, (start, end) in zip(tokens.offsets[1:-1], offsets[1:-1], strict=True):
            if word := text[start:end].strip(" \t\n"):
                assert ours == (first := text.index(word, start), first + len(word))
            else:
                assert ours[0] == ours[1]
    assert read(built, *TEXTS[:2]).ids == recorded[-1][0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer_config.json", {"tokenizer_class": "FunnelTokenizer"}, "kind 'funnel' cannot"),
        ("config.json", {"model_type": "bert", "tokenizer_class": "Other"}, "kind 'other' cannot"),
        ("tokenizer_config.json", {"tokenizer_class": "BertJapaneseTokenizer"}, "Python code"),
        ("special_tokens_map.json", {"unk_token": "<unk>"}, "lacks the token '<unk>'"),
        ("added_tokens.json", {"Gizmo": 99}, "'Gizmo' was saved with the id 99"),
        ("special_tokens_map.json", {"cls_token": {}}, "do not make a Hugging Face tokenizer"),
    ],
)
def test_what_cannot_be_built_exactly_is_refused(tmp_path, name, content, message):
    write_json(write_vocabulary(tmp_path, "no settings"), name, content)
    with pytest.raises(InvalidSignature, match=message):
        reader(tmp_path)


def test_tokenizer_json_counts_before_a_vocabulary(tmp_path):
    write_text_model(write_vocabulary(tmp_path, "no settings"), model_type="bert")
    assert read(reader(tmp_path), "good").ids == [2, 4, 3]


def test_offsets_are_worked_out_only_for_an_output_that_can_read_them(tmp_path):
    assert read(reader(write_text_model(tmp_path), traces=False), "good").offsets is None


def test_offsets_leave_out_the_prompt_and_tell_the_texts_of_a_pair_apart(tmp_path):
    texts = "OD it!?", " İs  BAD"
    tokens = read(reader(write_text_model(tmp_path), promptText="a test: go"), *texts)
    assert slices(tokens, *texts) == [*[None] * 4, "OD", "it", "!?", None, "İs", "BAD", None]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("lengths", [(9000,), (2, 9000), (9000, 1), (30, 20), (20, 30)])
def test_offsets_follow_a_cut(tmp_path, side, lengths):
    write_json(write_text_model(tmp_path), "tokenizer_config.json", {"truncation_side": side})
    words = ["good", "BAD", "it", "is", "a"]
    texts = [" ".join(words[at % 5] for at in range(length)) for length in lengths]

    tokens = read(reader(tmp_path, maxTokens=12, truncate=True), *texts)

    found = [each.lower() for each in slices(tokens, *texts) if each]
    assert found == [each for each in tokens.pieces if each[0] != "["]
    for which, text in enumerate(texts):
        pairs = zip(tokens.offsets, tokens.sequence_ids, strict=True)
        spans = [span for span, each in pairs if each == which]
        assert spans[-1][1] == len(text) if side == "left" else spans[0][0] == 0


def test_offsets_cover_what_a_normaliser_joins_or_spreads(tmp_path):
    pieces = ["<unk>", "▁", "[CLS]", "[SEP]", "▁café", "▁f", "in", "한", "."]
    with_steps(
        tmp_path,
        normalizer={"type": "NFKC"},
        pre_tokenizer={"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
        model={"type": "Unigram", "unk_id": 0, "vocab": [[each, -1.0] for each in pieces]},
    )
    text = "cafe\u0301 ﬁn😴😴\u1112\u1161\u11ab\n…"
    assert slices(read(reader(tmp_path), text), text)[1:-1] == [
        *("cafe\u0301", "ﬁ", "ﬁn", "😴😴", "\u1112\u1161\u11ab", "\n", "…", "…", "…")
    ]


def test_a_vocabulary_needs_no_token_for_the_unknown(tmp_path):
    pieces = [[each, -1.0] for each in ("a", "b", "[CLS]", "[SEP]")]
    model = {"type": "Unigram", "unk_id": None, "vocab": pieces}
    tokens = read(reader(with_steps(tmp_path, pre_tokenizer=None, model=model)), "AB")
    assert slices(tokens, "AB") == [None, "A", "B", None]


def test_tokens_that_cannot_be_traced_have_no_offsets_rather_than_wrong_ones(tmp_path):
    swap = {"type": "Replace", "pattern": {"String": "not bad"}, "content": "good"}
    tokens = read(reader(with_steps(tmp_path, normalizer=swap)), "not bad is it")
    assert (tokens.pieces[1], tokens.offsets) == ("good", None)
