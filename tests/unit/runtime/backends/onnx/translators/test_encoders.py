import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from modelet.errors import InvalidRequest
from tests.support.encoder_cases import FAMILIES, SEQUENCE, TRANSFORMERS, recorded, tensors_for
from tests.support.encoders import write_encoder
from tests.support.translated import Translated, refusal


@pytest.mark.parametrize("case", TRANSFORMERS)
def test_the_graph_answers_as_transformers_does_and_keeps_its_rows_apart(case, tmp_path):
    model = Translated(TRANSFORMERS[case](tmp_path))
    tensors = tensors_for(tmp_path)

    (output,) = model.run(tensors)

    real = output[tensors["attention_mask"] == 1] if output.ndim == 3 else output
    assert_allclose(real, recorded()[case], atol=1e-5)
    assert model.info.row_dependence is None


@pytest.mark.parametrize("family", FAMILIES)
def test_a_row_of_padding_alone_gives_no_nan_in_a_valid_standard_graph(family, tmp_path):
    model = Translated(write_encoder(tmp_path, family))
    tensors = tensors_for(tmp_path)
    (before,) = model.run(tensors)
    tensors["attention_mask"][1] = 0

    (after,) = model.run(tensors)

    assert np.isfinite(after).all()
    assert_allclose(after[[0, 2]], before[[0, 2]], atol=1e-6)
    onnx.checker.check_model(model.file, full_check=True)
    assert {node.domain for node in onnx.load(model.file).graph.node} == {""}


def test_a_classifier_s_inner_nodes_have_every_token(tmp_path):
    nodes = ("encoder.layer.1.output", "last_hidden_state", "encoder.layer.1.first_token.output")
    model = Translated(write_encoder(tmp_path, "bert", SEQUENCE), *nodes)

    layer, hidden, first = model.run(tensors_for(tmp_path))

    assert layer.shape == (3, 11, 16)
    assert_allclose(hidden, layer)
    assert_allclose(first, layer[:, 0], atol=1e-5)


def test_a_classifier_does_not_run_the_last_layer_for_the_other_tokens(tmp_path, monkeypatch):
    started, start = [], onnxruntime.InferenceSession

    def watch(model, *arguments, **options):
        started.append(model)
        return start(model, *arguments, **options)

    monkeypatch.setattr(onnxruntime, "InferenceSession", watch)

    Translated(write_encoder(tmp_path, "bert", SEQUENCE))

    graphs = [onnx.load_model_from_string(model).graph for model in started]
    nodes = {node.output[0] for graph in graphs for node in graph.node}
    assert "encoder.layer.0.output" in nodes
    assert "encoder.layer.1.output" not in nodes


def test_the_pooler_is_an_inner_node_only_where_it_has_weights(tmp_path):
    model = Translated(write_encoder(tmp_path / "bare"), "pooler.dense", "pooler_output")
    masked = Translated(write_encoder(tmp_path / "masked", "bert", "ForPreTraining"))

    dense, pooled = model.run(tensors_for(tmp_path / "bare"))

    assert_allclose(pooled, np.tanh(dense), atol=1e-6)
    assert [spec.name for spec in masked.info.outputs] == ["last_hidden_state"]
    assert not [node for node in onnx.load(masked.file).graph.node if "pooler" in node.name]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {
        each: Translated(write_encoder(tmp_path_factory.mktemp(each), each)) for each in FAMILIES
    }


def ones(model, tokens=3):
    return {spec.name: np.ones((1, tokens), np.int64) for spec in model.info.inputs}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("input_ids", [[2, -1, 3]], "'input_ids' has the value -1, .* from 0 to 9"),
        ("input_ids", [[2, 10, 3]], "'input_ids' has the value 10, .* from 0 to 9"),
        ("token_type_ids", [[0, 2, 0]], "'token_type_ids' has the value 2, .* from 0 to 1"),
        ("attention_mask", [[1, 2, 1]], "'attention_mask' has the value 2, .* from 0 to 1"),
        ("attention_mask", [[1]], r"same shape: .*'attention_mask' \[1, 1\]"),
    ],
)
def test_a_value_that_the_model_has_no_meaning_for_is_refused(name, value, message, models):
    with pytest.raises(InvalidRequest, match=message):
        models["bert"].run(ones(models["bert"]) | {name: np.array(value)})


@pytest.mark.parametrize(
    ("family", "most"), list(zip(FAMILIES, (64, 64, 62, 62, 62, 64), strict=True))
)
def test_a_row_may_have_as_many_tokens_as_the_model_has_positions(family, most, models):
    model = models[family]

    (output,) = model.run(ones(model, most) | {"input_ids": np.full((1, most), 9)})

    assert output.shape == (1, most, 16)
    for tokens in (0, most + 1):
        with pytest.raises(InvalidRequest, match=f"has {tokens} tokens .* from 1 to {most}"):
            model.run(ones(model, tokens))


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("bert", "model_type", "albert"),
        ("bert", "architectures", ["BertForQuestionAnswering"]),
        ("bert", "architectures", ["BertLMHeadModel"]),
        ("bert", "architectures", ["BertModel", "BertForTokenClassification"]),
        ("bert", "auto_map", {"AutoModel": "code.Model"}),
        ("bert", "quantization_config", {"quant_method": "bitsandbytes"}),
        ("bert", "is_decoder", True),
        ("bert", "is_causal", True),
        ("bert", "add_cross_attention", True),
        ("bert", "pruned_heads", {"0": [1]}),
        ("bert", "per_layer_config", {"0": {"hidden_act": "relu"}}),
        ("bert", "transformers_weights", "other.safetensors"),
        ("bert", "position_embedding_type", "relative_key"),
        ("bert", "hidden_act", "mish"),
        ("distilbert", "activation", ["gelu"]),
        ("roberta", "position_embedding_type", "rotary"),
        ("mpnet", "relative_attention_num_buckets", 64),
        ("modernbert", "rope_scaling", {"rope_type": "yarn"}),
        ("modernbert", "head_dim", 4),
        ("modernbert", "layer_types", ["chunked_attention"] * 4),
        ("modernbert", "classifier_pooling", "max"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(family, key, value, tmp_path):
    message = refusal(write_encoder(tmp_path, family, SEQUENCE, **{key: value}))

    assert message.startswith(f"{key} in config.json is ")
    assert "which Modelet does not implement" in message


@pytest.mark.parametrize(
    ("parameters", "key"),
    [
        ({"full_attention": {"rope_type": "yarn"}}, "rope_type in full_attention"),
        ({"sliding_attention": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor in sliding"),
        ({"rope_theta": 100.0}, "rope_theta in rope_parameters"),
    ],
)
def test_other_rotary_positions_are_refused_by_name(parameters, key, tmp_path):
    assert refusal(write_encoder(tmp_path, "modernbert", rope_parameters=parameters)).startswith(
        key
    )


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("bert", "model_type", None),
        ("bert", "num_attention_heads", 3),
        ("bert", "num_attention_heads", "2"),
        ("bert", "num_hidden_layers", 0),
        ("bert", "layer_norm_eps", None),
        ("bert", "layer_norm_eps", float("nan")),
        ("bert", "layer_norm_eps", 10**400),
        ("bert", "id2label", ["a", "b"]),
        ("roberta", "max_position_embeddings", 2),
        ("modernbert", "num_attention_heads", 16),
        ("modernbert", "norm_bias", "false"),
        ("modernbert", "layer_types", ["full_attention"]),
        ("modernbert", "local_rope_theta", 0),
    ],
)
def test_a_setting_that_makes_no_sense_is_named(family, key, value, tmp_path):
    message = refusal(write_encoder(tmp_path, family, SEQUENCE, **{key: value}))

    assert message.startswith(f"{key} in config.json is ")
    assert "but it must be" in message


def test_a_peft_adapter_is_not_passed_over(tmp_path):
    (write_encoder(tmp_path) / "adapter_config.json").write_text("{}")

    assert "PEFT adapter" in refusal(tmp_path)
