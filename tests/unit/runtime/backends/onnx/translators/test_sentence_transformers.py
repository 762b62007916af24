from functools import partial

import pytest
from numpy.testing import assert_allclose

from modelet.errors import InvalidSignature
from tests.support import encoder_cases as cases
from tests.support.adapters import write_json
from tests.support.encoder_cases import dense, normalize, pooling, recorded, write_sentence_model
from tests.support.encoders import SIZE, write_encoder
from tests.support.translated import Translated, refusal


@pytest.mark.parametrize("case", cases.EMBEDDERS)
def test_an_embedding_is_that_of_sentence_transformers(case, tmp_path):
    model = Translated(cases.EMBEDDERS[case](tmp_path))

    vectors = [model.ask(text=text)["embedding"] for text in cases.TEXTS]

    assert_allclose(vectors, recorded()[case], atol=1e-5)
    assert model.info.row_dependence is None


@pytest.mark.parametrize("case", cases.CROSS_ENCODERS)
def test_a_cross_encoder_s_score_is_that_of_sentence_transformers(case, tmp_path):
    model = Translated(cases.CROSS_ENCODERS[case](tmp_path))

    answers = [model.ask(text=text, textPair=other)["classes"] for text, other in cases.PAIRS]

    assert_allclose([only["score"] for (only,) in answers], recorded()[case], atol=1e-5)
    assert model.info.row_dependence is None


def test_padding_on_either_side_changes_no_pooling(tmp_path):
    # Its positions pass over padding.
    roberta = partial(write_encoder, family="roberta")
    steps = (pooling(*cases.MODES), dense(6 * SIZE, 8))
    model = Translated(write_sentence_model(tmp_path, *steps, encoder=roberta), "1_Pooling")
    tensors = cases.tensors_for(tmp_path)

    (together,) = model.run(tensors)

    for row, mask in enumerate(tensors["attention_mask"]):
        (alone,) = model.run({name: each[row, mask == 1][None] for name, each in tensors.items()})
        assert_allclose(together[row], alone[0], atol=1e-5)


def test_a_prompt_that_must_be_left_out_before_a_dense_step_is_refused(tmp_path):
    steps = (pooling("mean", include_prompt=False), dense(SIZE, 8))
    model = Translated(write_sentence_model(tmp_path, *steps, **cases.PROMPTED))

    with pytest.raises(InvalidSignature, match=r"include_prompt is false.*'Dense'.*promptText"):
        model.ask(text="good")


def test_a_classifier_keeps_its_head_beside_the_steps_of_the_embedder_that_it_was(tmp_path):
    classifier = partial(write_encoder, head=cases.SEQUENCE)
    model = Translated(write_sentence_model(tmp_path, pooling("mean"), encoder=classifier))

    assert [spec.name for spec in model.info.outputs] == ["logits"]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([("CNN", {}, {}), pooling("mean")], "has the step 'CNN'"),
        ([pooling("median"), dense(SIZE, 8)], "1_Pooling/config.json has 'median'"),
        (
            [pooling("mean"), dense(8, 8)],
            "in_features in 2_Dense/config.json is 8, but it must be 16",
        ),
        ([pooling("mean"), dense(SIZE, 8, scale=2)], "scale in 2_Dense/config.json is 2"),
        ([pooling("mean"), dense(SIZE, 8, activation_function="own.Act")], '"own.Act"'),
        ([pooling("mean"), (*dense(SIZE, 8)[:2], {})], "needs '2_Dense/model.safetensors'"),
        ([pooling("mean"), (*dense(SIZE, 8, bias=False)[:2], dense(SIZE, 8)[2])], "'linear.bias'"),
        ([dense(SIZE, 8), pooling("mean")], "module_input_name in 1_Dense/config.json"),
        ([dense(SIZE, 8, module_input_name="token_embeddings"), normalize()], "give no"),
    ],
)
def test_a_step_that_cannot_be_taken_is_named(steps, message, tmp_path):
    assert message in refusal(write_sentence_model(tmp_path, *steps))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, '"SparseEncoder"'),
        ("config_sentence_transformers.json", {"model_type": "CrossEncoder"}, "give no 'scores'"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, '"fill-mask"'),
        ("sentence_bert_config.json", {"config_args": {"num_hidden_layers": 1}}, "config_args"),
        (
            "sentence_bert_config.json",
            {"modality_config": {"text": {"method_output_name": "pooler_output"}}},
            '"pooler_output"',
        ),
        ("modules.json", [{"type": "own.Transformer", "path": ""}], "'own.Transformer'"),
        ("modules.json", [{"type": "own.Transformer", "path": "../a"}], "outside its folder"),
        ("modules.json", [3], "a type and a path for each step"),
    ],
)
def test_a_model_that_the_library_would_run_otherwise_is_refused(file, content, message, tmp_path):
    write_json(write_sentence_model(tmp_path, pooling("mean")), file, content)

    assert message in refusal(tmp_path)
