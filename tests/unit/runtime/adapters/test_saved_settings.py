"""What Sentence Transformers and Transformers saved with a model is followed, or refused by name.

`make examples` compares the same settings with those libraries.
"""

import json
import math

import pytest

from tests.support.adapters import (
    counting,
    write_json,
    write_sentiment_model,
    write_steps,
    write_text_model,
)
from tests.support.models import identity, write_model

TEXT, CUT, VECTOR, CLASSES = (
    {"text": {}},
    {"text": {"truncate": True}},
    {"embedding": {}},
    {"classification": {}},
)
MODEL, STEP = "config_sentence_transformers.json", "sentence_bert_config.json"
TOKENIZER = "tokenizer_config.json"
PROMPTS = {"prompts": {"query": "it is ", "document": "a "}, "default_prompt_name": "query"}
BERT = {
    "type": "BertNormalizer",
    "clean_text": True,
    "handle_chinese_chars": True,
    "strip_accents": None,
    "lowercase": False,
}
ONE_LOGIT = """(int64[N, T] input_ids) => (float[N, 1] logits) <int64[1] across = {1}> {
    floats = Cast<to = 1>(input_ids)
    logits = ReduceSum(floats, across)
}"""


def tokens(client, text, **more):
    ((row,),) = client.ask({"text": text, **more})["outputs"]
    return [int(each) for each, _ in row]


def change(folder, name, **settings):
    write_json(folder, name, json.loads((folder / name).read_bytes()) | settings)


def pooled(name, size):
    return f"(float[N, {size}] x) => (float[N, {size}] {name}) {{ {name} = Identity(x) }}"


@pytest.mark.parametrize(
    ("step", "config", "expected"),
    [
        ({}, {}, 8),
        ({"max_seq_length": 16}, {}, 16),
        ({"max_seq_length": 6}, {}, 6),
        ({"max_seq_length": 6.0}, {}, 6),
        ({"max_seq_length": 16}, {"max_position_embeddings": 12}, 12),
        ({"max_seq_length": 16}, {"max_position_embeddings": 12, "model_type": "roberta"}, 10),
        ({"max_seq_length": 16, "tokenizer_args": {"model_max_length": 9}}, {}, 9),
        ({"max_seq_length": 16, "processing_kwargs": {"text": {"max_length": 7}}}, {}, 7),
    ],
)
def test_a_text_is_cut_where_the_library_cuts_it(serve, tmp_path, step, config, expected):
    write_text_model(tmp_path, limit=8, **config)
    write_json(tmp_path, STEP, step)
    assert len(tokens(serve(CUT), "good " * 30)) == expected


def test_the_first_steps_settings_are_found_in_its_folder(serve, tmp_path):
    write_text_model(tmp_path)
    step = {"type": "sentence_transformers.models.Transformer", "path": "0_Transformer"}
    write_json(tmp_path, "modules.json", [step])
    write_json(tmp_path, "0_Transformer/sentence_roberta_config.json", {"max_seq_length": 6})
    assert len(tokens(serve(CUT), "good " * 30)) == 6


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [2, 6, 7, 4, 3]),
        ({"prompt": "document"}, [2, 8, 4, 3]),
        ({"promptText": "test "}, [2, 9, 4, 3]),
        ({"promptText": ""}, [2, 4, 3]),
    ],
)
def test_a_prompt_goes_before_the_text(serve, tmp_path, settings, expected):
    write_json(write_text_model(tmp_path), MODEL, PROMPTS)
    client = serve({"text": settings})
    assert tokens(client, "good") == expected
    assert tokens(client, "good", textPair="bad") == [*expected, 5, 3]


def test_the_default_prompt_may_be_one_that_the_library_takes_for_empty(serve, tmp_path):
    write_json(write_text_model(tmp_path), MODEL, {"prompts": {}, "default_prompt_name": "query"})
    assert tokens(serve(TEXT), "good") == [2, 4, 3]


def test_a_limit_that_is_no_number_is_refused(refusal, tmp_path):
    write_json(write_text_model(tmp_path), STEP, {"max_seq_length": "128"})
    assert "is '128', which is no number" in refusal(TEXT)


def test_a_prompt_that_cannot_be_used_stops_the_start(refusal, tmp_path):
    write_json(write_text_model(tmp_path), MODEL, PROMPTS | {"default_prompt_name": "gone"})
    assert "default_prompt_name in" in refusal(TEXT)
    assert "prompts are 'query', 'document'" in refusal({"text": {"prompt": "passage"}})
    assert "leaves none of the 64 tokens" in refusal({"text": {"promptText": "a " * 62}})


@pytest.mark.parametrize(
    ("file", "settings", "expected"),
    [
        (TOKENIZER, {}, [1, 1]),
        (TOKENIZER, {"do_lower_case": True}, [4, 6]),
        (TOKENIZER, {"do_lower_case": True, "tokenizer_class": "TokenizersBackend"}, [1, 1]),
        (TOKENIZER, {"strip_accents": True}, [1, 6]),
        (TOKENIZER, {"added_tokens_decoder": {"10": {"content": "Good"}}}, [10, 1]),
        (TOKENIZER, {"additional_special_tokens": ["Good"]}, [10, 1]),
        (STEP, {"do_lower_case": True}, [4, 1]),
        (STEP, {"processor_kwargs": {"do_lower_case": True}}, [4, 6]),
    ],
)
def test_settings_overrule_the_tokenizers_own_file(serve, tmp_path, file, settings, expected):
    change(write_text_model(tmp_path), "tokenizer.json", normalizer=BERT)
    write_json(tmp_path, file, settings)
    assert tokens(serve(TEXT), "Good ít") == [2, *expected, 3]


def test_a_prefix_space_that_contradicts_the_tokenizer_is_refused(refusal, tmp_path):
    spaces = {"type": "Metaspace", "replacement": "_", "prepend_scheme": "always", "split": True}
    change(write_text_model(tmp_path, model_type="albert"), "tokenizer.json", pre_tokenizer=spaces)
    change(tmp_path, TOKENIZER, add_prefix_space=False)
    assert "add_prefix_space" in refusal(TEXT)


def test_the_side_to_cut_is_the_tokenizers_unless_its_settings_name_one(serve, tmp_path):
    left = {"direction": "Left", "max_length": 5, "strategy": "LongestFirst", "stride": 0}
    change(write_text_model(tmp_path, limit=4), "tokenizer.json", truncation=left)
    assert tokens(serve(CUT), "it is a test") == [2, 8, 9, 3]
    change(tmp_path, TOKENIZER, truncation_side="right")
    assert tokens(serve(CUT), "it is a test") == [2, 6, 7, 3]


@pytest.mark.parametrize(
    "settings", [{"model_input_names": ["input_ids"]}, {"tokenizer_class": "TokenizersBackend"}]
)
def test_a_tokenizer_that_gives_no_token_types_leaves_them_zero(serve, tmp_path, settings):
    change(write_text_model(tmp_path), TOKENIZER, **settings)
    ((row,),) = serve(TEXT).ask({"text": "good", "textPair": "bad"})["outputs"]
    assert [kind for _, kind in row] == [0] * 5


@pytest.mark.parametrize(
    ("file", "settings", "named"),
    [
        (STEP, {"query_length": 32}, "query_length"),
        (STEP, {"tokenizer_name_or_path": "other/model"}, "tokenizer_name_or_path"),
        (STEP, {"processing_kwargs": {"common": {"add_special_tokens": False}}}, "add_special"),
        (STEP, {"modality_config": {"message": {"method": "forward"}}}, "modality_config.message"),
        (TOKENIZER, {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}}, "auto_map"),
        (TOKENIZER, {"tokenizer_class": "BertJapaneseTokenizer"}, "tokenizer_class"),
        ("modules.json", [{"type": "sentence_transformers.StaticEmbedding", "path": ""}], "Static"),
        ("modules.json", [{"type": "own.Transformer", "path": ""}], "own.Transformer"),
    ],
)
def test_other_ways_to_make_tokens_are_refused_by_name(refusal, tmp_path, file, settings, named):
    write_json(write_text_model(tmp_path), file, settings)
    assert named in refusal({"text": {"maxTokens": 9}})


# With the prompt, the tokens of "good" are 2, 6, 7, 4 and 3.
@pytest.mark.parametrize(
    ("pooling", "expected"),
    [
        ({"pooling_mode": "mean"}, [22 / 5]),
        ({"pooling_mode": "weightedmean"}, [(2 + 12 + 21 + 16 + 15) / 15]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, [22 / math.sqrt(5)]),
        ({"pooling_mode": ["lasttoken", "max"]}, [3, 7]),
        ({"pooling_mode_lasttoken": True, "pooling_mode_cls_token": True}, [2, 3]),
        ({"pooling_mode": ["mean", "weightedmean"], "include_prompt": False}, [3.5, 31 / 9]),
    ],
)
def test_every_pooling_of_the_library_is_followed(serve, tmp_path, pooling, expected):
    write_steps(write_text_model(tmp_path), **pooling)
    write_json(tmp_path, MODEL, PROMPTS)
    client = serve(TEXT, VECTOR)
    again = serve(**client.manager.catalog.first.adapter.spec.as_written())
    for each in (client, again):
        assert each.ask({"text": "good"})["embedding"][::2] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "expected"), [({}, [0.6]), ({"normalize": True}, [1]), ({"normalize": False}, [3])]
)
def test_truncate_dim_cuts_after_the_models_own_normalising(serve, tmp_path, settings, expected):
    write_model(tmp_path, pooled("sentence_embedding", 2))
    write_steps(tmp_path, "Normalize", pooling_mode="mean")
    write_json(tmp_path, MODEL, {"truncate_dim": 1})
    client = serve(None, {"embedding": settings})
    again = serve(**client.manager.catalog.first.adapter.spec.as_written())
    for each in (client, again):
        assert each.ask({"inputs": [[[3, 4]]]})["embedding"] == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings", [{}, {"pooling": "Mean"}, {"pooling": "Cls", "normalize": True}]
)
@pytest.mark.parametrize("steps", [["Dense"], ["Normalize", "Dense"], ["LayerNorm", "Normalize"]])
def test_no_step_is_dropped_whatever_the_resource_sets(refusal, tmp_path, settings, steps):
    write_steps(write_text_model(tmp_path), *steps, pooling_mode="mean")
    (further,) = set(steps) - {"Normalize"}
    assert f"{further!r}, which this adapter cannot take" in refusal(TEXT, {"embedding": settings})


@pytest.mark.parametrize(
    ("name", "size", "is_whole"),
    [("sentence_embedding", 4, True), ("vector", 2, True), ("vector", 4, False)],
)
def test_a_pooled_output_must_show_that_it_has_been_through_a_dense_step(
    serve, refusal, tmp_path, name, size, is_whole
):
    write_model(tmp_path, pooled(name, size))
    write_steps(tmp_path, "Dense", pooling_mode="mean")
    write_json(tmp_path, "2_Dense/config.json", {"in_features": 4, "out_features": 2})
    if is_whole:
        assert serve(None, VECTOR).ask({"inputs": [[[1] * size]]})["embedding"] == [1] * size
    else:
        assert "'Dense'" in refusal(None, {"embedding": {"pooling": "None"}})


def test_a_pooled_output_that_is_not_the_librarys_answer_is_refused(refusal, tmp_path):
    write_model(tmp_path, pooled("pooler_output", 2))
    write_steps(tmp_path, pooling_mode="mean", include_prompt=False)
    assert "'pooler_output' is not the result" in refusal(None, VECTOR)

    write_text_model(tmp_path, ONE_LOGIT.replace("logits", "sentence_embedding"))
    write_json(tmp_path, MODEL, PROMPTS)
    assert "include_prompt" in refusal(TEXT, VECTOR)


@pytest.mark.parametrize(
    ("file", "settings", "named"),
    [
        (MODEL, {"model_type": "SparseEncoder"}, "SparseEncoder"),
        (MODEL, {"truncate_dim": "64"}, "truncate_dim"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("1_Pooling/config.json", {"pooling_mode_attention": True}, "pooling_mode_attention"),
        (STEP, {"modality_config": {"text": {"method_output_name": "hidden"}}}, "modality_config"),
    ],
)
def test_other_ways_to_embed_are_refused_by_name(refusal, tmp_path, file, settings, named):
    write_steps(write_text_model(tmp_path), pooling_mode="mean")
    write_json(tmp_path, file, settings)
    assert named in refusal(TEXT, {"embedding": {"pooling": "Mean"}})


IDENTITY, SIGMOID = "torch.nn.modules.linear.Identity", "torch.nn.modules.activation.Sigmoid"
SQUASHED = 1 / (1 + math.exp(-9))


def write_reranker(folder, model=None, **config):
    head = {"architectures": ["BertForSequenceClassification"], "id2label": {"0": "LABEL_0"}}
    write_text_model(folder, ONE_LOGIT, **head, **config)
    if model is not None:
        write_json(folder, MODEL, {"model_type": "CrossEncoder", **model})


@pytest.mark.parametrize(
    ("model", "config", "expected"),
    [
        (None, {}, SQUASHED),
        (None, {"problem_type": "single_label_classification"}, SQUASHED),
        (None, {"sbert_ce_default_activation_function": IDENTITY}, 9),
        (None, {"sentence_transformers": {"activation_fn": IDENTITY}}, 9),
        ({"activation_fn": IDENTITY}, {"sentence_transformers": {"activation_fn": SIGMOID}}, 9),
        ({"activation_fn": SIGMOID}, {"problem_type": "regression"}, SQUASHED),
    ],
)
def test_a_cross_encoder_has_the_activation_that_it_states(
    serve, tmp_path, model, config, expected
):
    write_reranker(tmp_path, model, **config)
    (only,) = serve(TEXT, CLASSES).ask({"text": "good"})["classes"]
    assert only["score"] == pytest.approx(expected)


@pytest.mark.parametrize("stated", ["torch.nn.modules.activation.Tanh", "own.Sigmoid"])
def test_another_activation_is_refused_by_name(refusal, tmp_path, stated):
    write_reranker(tmp_path, {"activation_fn": stated})
    assert stated in refusal(TEXT, CLASSES)


def test_a_cross_encoders_further_step_is_refused_whatever_the_activation(refusal, tmp_path):
    write_reranker(tmp_path, {})
    write_steps(tmp_path, "Dense", pooling_mode="cls")
    assert "'Dense'" in refusal(TEXT, {"classification": {"activation": "None"}})


def test_a_classifier_ignores_the_files_of_the_embedder_that_it_was_trained_from(serve, tmp_path):
    write_steps(write_sentiment_model(tmp_path), "Normalize", pooling_mode="mean")
    write_json(tmp_path, MODEL, PROMPTS)
    answer = serve(TEXT, {"classification": {"activation": "None"}}).ask({"text": "good"})
    assert answer["classes"][1] == {"label": "long", "score": 3}


@pytest.mark.parametrize(
    ("config", "expected"),
    [({}, ["LABEL_1", "LABEL_0"]), ({"label_names": ["long", "short"]}, ["short", "long"])],
)
def test_a_config_without_id2label_has_the_librarys_labels(serve, tmp_path, config, expected):
    write_text_model(tmp_path, counting(), architectures=["XForSequenceClassification"], **config)
    answer = serve(TEXT, CLASSES).ask({"text": "good"})
    assert [each["label"] for each in answer["classes"]] == expected


VIT = {"image_processor_type": "ViTImageProcessor", "size": 4, "image_mean": 0.5, "image_std": 0.5}


@pytest.fixture
def picture_settings(serve, tmp_path):
    write_model(tmp_path, identity("float", "[N, 3, H, W]"))
    return lambda **own: serve({"image": own}).manager.catalog.first.adapter.spec.input.image


def test_a_whole_processors_file_overrules_the_image_processors(picture_settings, tmp_path):
    write_json(tmp_path, "preprocessor_config.json", VIT)
    write_json(tmp_path, "processor_config.json", {"processor_class": "CLIPProcessor"})
    assert picture_settings().mean == [0.5]
    write_json(tmp_path, "processor_config.json", {"image_processor": VIT | {"image_mean": 0.25}})
    assert picture_settings().mean == [0.25]


def test_a_processors_class_fills_in_what_its_file_leaves_out(picture_settings, tmp_path):
    def settled(kind, **own):
        write_json(tmp_path, "preprocessor_config.json", VIT | {"image_processor_type": kind})
        return picture_settings(**own)

    assert settled("ConvNextImageProcessor").interpolation == "Bicubic"
    own = {"size": {"height": 4, "width": 4}, "resize": "Stretch"}
    assert settled("MobileViTImageProcessor", **own).channel_order == "BGR"


CLIP = {"image_processor_type": "CLIPImageProcessor", "crop_size": 4}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (CLIP, {"resize": "CenterCrop"}),
        (CLIP | {"use_square_size": True}, {"resize": "Stretch"}),
        (CLIP | {"default_to_square": True}, {"resize": "Stretch"}),
        ({"do_normalize": None}, {"mean": [0], "std": [1]}),
        ({"do_flip_channel_order": True}, {"channelOrder": "RGB"}),
    ],
)
def test_a_processors_keys_mean_what_they_do_to_its_class(
    picture_settings, tmp_path, settings, expected
):
    write_json(tmp_path, "preprocessor_config.json", VIT | settings)
    assert picture_settings().as_written().items() >= expected.items()


@pytest.mark.usefixtures("picture_settings")
@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"resample": 5}, "set 'interpolation'"),
        ({"do_pad": True}, "do_pad is True"),
        ({"do_resize": False}, "do_resize is False"),
        ({"default_to_square": False}, "size is 4"),
        ({"image_processor_type": "convnext", "do_center_crop": True}, "do_center_crop is True"),
        ({"do_grayscale": True}, "'do_grayscale'"),
        ({"image_processor_type": "Own"}, "image_processor_type is 'Own'"),
    ],
)
def test_other_ways_to_prepare_a_picture_are_refused_by_name(refusal, tmp_path, settings, named):
    write_json(tmp_path, "preprocessor_config.json", VIT | settings)
    assert named in refusal({"image": {}})
