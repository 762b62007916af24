import json

import numpy as np
import onnx
import onnxruntime
import pytest

from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.rows import row_dependence
from modelet.backends.onnx.translators.transformers import translate
from modelet.errors import ModelLoadFailed
from tests.support.translated import Translated
from tests.support.vision import (
    MODELS,
    VISION_ANSWERS,
    pixels_for,
    timm_config,
    write_vision_model,
)


def run(folder, pixels):
    translate(folder, target := folder / "model.onnx")
    session = onnxruntime.InferenceSession(target, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, {"pixel_values": pixels}), strict=True))


def assert_recorded(outputs, case):
    recorded = json.loads(VISION_ANSWERS.read_bytes())["outputs"][case]
    assert outputs.keys() == recorded.keys()
    for name, expected in recorded.items():
        np.testing.assert_allclose(outputs[name].ravel(), expected, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("case", MODELS)
def test_it_answers_as_its_library_does_and_its_rows_can_share_a_batch(tmp_path, case):
    write_vision_model(tmp_path, MODELS[case])
    assert_recorded(outputs := run(tmp_path, pixels_for(MODELS[case])), case)
    graph = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    assert row_dependence(graph, row_inputs=["pixel_values"], outputs=list(outputs)) is None


@pytest.mark.parametrize("qkv_bias", [True, False])
def test_vit_classifies_from_one_token_and_its_inner_nodes_have_them_all(tmp_path, qkv_bias):
    config = MODELS["vit"] | {"qkv_bias": qkv_bias}
    model = Translated(write_vision_model(tmp_path, config), "layernorm", "layernorm.first_token")

    every, first = model.run({"pixel_values": pixels_for(config)})

    assert every.shape == (2, 5, 8)
    np.testing.assert_allclose(first, every[:, 0], atol=1e-5)
    graph = Graph(onnx.load(model.file, load_external_data=False))
    needed = graph.needed(graph.whole)
    assert "encoder.layer.0.output" in needed
    assert "encoder.layer.1.output" not in needed


def test_vit_may_be_saved_with_the_names_that_transformers_5_has_inside(tmp_path):
    def renamed(name):
        for old, new in {
            "encoder.layer.": "layers.",
            "attention.query": "q_proj",
            "attention.key": "k_proj",
            "attention.value": "v_proj",
            "attention.output.dense": "attention.o_proj",
            "intermediate.dense": "mlp.fc1",
            "output.dense": "mlp.fc2",
        }.items():
            name = name.replace(old, new)
        return name

    write_vision_model(tmp_path, MODELS["vit"], edit=lambda w: {renamed(n): w[n] for n in w})
    assert_recorded(run(tmp_path, pixels_for(MODELS["vit"])), "vit")


def test_timms_model_may_be_saved_by_transformers(tmp_path):
    write_vision_model(
        tmp_path,
        MODELS["resnet18"],
        edit=lambda weights: {f"timm_model.{name}": weights[name] for name in weights},
        model_type="timm_wrapper",
        architectures=["TimmWrapperForImageClassification"],
    )
    assert_recorded(run(tmp_path, pixels_for(MODELS["resnet18"])), "resnet18")


def test_a_resnet_takes_a_picture_of_one_pixel(tmp_path):
    write_vision_model(tmp_path, MODELS["resnext50d_32x4d"])
    assert np.isfinite(run(tmp_path, np.ones((1, 3, 1, 1), np.float32))["logits"]).all()


@pytest.mark.parametrize(
    ("case", "changes", "message"),
    [
        ("vit", {"head_dim": 2}, "head_dim in config.json is 2, which Modelet does not"),
        ("vit", {"architectures": ["ViTForMaskedImageModeling"]}, "ViTForMaskedImageModeling"),
        ("vit", {"patch_size": 32}, "at most image_size"),
        ("vit", {"image_size": [8]}, "a height and a width"),
        ("vit", {"num_hidden_layers": 1}, "no use for .*layer.1"),
        ("resnet", {"layer_type": "preactivation"}, "layer_type"),
        ("resnet", {"architectures": ["ResNetBackbone"]}, "ResNetBackbone"),
        ("resnet", {"depths": [2]}, "as long as hidden_sizes"),
        ("resnet", {"depths": [2, 0]}, "whole numbers from 1"),
        *(
            ("resnet50", {"architecture": name}, f'architecture in config.json is "{name}"')
            for name in ("resnetaa50", "resnetblur50", "resnetv2_50", "seresnet50", "resnet50_gn")
        ),
        ("resnet50", {"architecture": "resnet50d"}, "'conv1.1.weight' is not in"),
        ("resnet18", timm_config("resnet18", output_stride=8), "output_stride in model_args"),
        ("resnet18", timm_config("resnet18", act_layer="gelu"), "act_layer in model_args"),
        ("resnet18", timm_config("resnet18", {"label_offset": 1}), "label_offset"),
        ("resnet18", {"global_pool": "max"}, "global_pool"),
        ("resnet18", {"pretrained_cfg": None}, "pretrained_cfg"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(tmp_path, case, changes, message):
    write_vision_model(tmp_path, MODELS[case], **changes)
    with pytest.raises(ModelLoadFailed, match=message):
        translate(tmp_path, tmp_path / "model.onnx")
