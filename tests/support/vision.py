"""Tiny ViTs and ResNets whose weights follow from their names, so only their answers are stored."""

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

from tests.support.adapters import write_json
from tests.support.encoders import linear, norm, random_weights
from tests.support.paths import ROOT

# What Transformers and timm give. `make examples` checks that they still do.
VISION_ANSWERS = ROOT / "tests/examples/vision_answers.json"

_VIT = {
    "model_type": "vit",
    "architectures": ["ViTForImageClassification"],
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": [21, 18],
    "patch_size": 8,
    "num_labels": 3,
}
_RESNET = {
    "model_type": "resnet",
    "architectures": ["ResNetForImageClassification"],
    "embedding_size": 8,
    "hidden_sizes": [8, 12],
    "depths": [2, 2],
    "num_labels": 3,
}


def timm_config(architecture, saved=(), **arguments):
    return {
        "architecture": architecture,
        "num_classes": 3,
        "model_args": {"layers": [2, 1, 1, 1], "channels": [16] * 4, **arguments},
        "pretrained_cfg": {"input_size": [3, 21, 21], **dict(saved)},
    }


MODELS = {
    "vit": _VIT,
    "bare vit": _VIT
    | {
        "architectures": ["ViTModel"],
        "patch_size": [7, 9],
        "num_channels": 1,
        "qkv_bias": False,
        "hidden_act": "relu",
        "layer_norm_eps": 0.1,
    },
    "resnet": _RESNET,
    "resnet that strides early": _RESNET
    | {"downsample_in_bottleneck": True, "downsample_in_first_stage": True, "hidden_act": "silu"},
    "bare basic resnet": _RESNET
    | {"architectures": ["ResNetModel"], "layer_type": "basic", "num_channels": 1},
    "resnet18": timm_config("resnet18", drop_path_rate=0.1),
    "resnet50": timm_config("resnet50", in_chans=1),
    "bare resnet10t": timm_config("resnet10t") | {"num_classes": 0},
    "resnext50d_32x4d": timm_config("resnext50d_32x4d"),
}
# For a picture of 29 by 22, each leaves an odd margin.
TIMM_PREPROCESSING = {
    "defaults": {"input_size": [3, 4, 4]},
    "cropped": {"input_size": [3, 4, 4], "crop_pct": 0.55, "interpolation": "bilinear"},
    "squashed": {
        "input_size": [3, 4, 2],
        "crop_pct": 0.55,
        "crop_mode": "squash",
        "mean": [0.5, 0.4, 0.3],
        "std": [0.1, 0.2, 0.3],
    },
}


def pixels_for(config):
    channels = config.get("num_channels") or config.get("model_args", {}).get("in_chans", 3)
    return np.random.RandomState(0).standard_normal((2, channels, 21, 18)).astype(np.float32)


def noise():
    return Image.fromarray(np.random.RandomState(0).randint(256, size=(22, 29, 3), dtype=np.uint8))


def write_vision_model(folder, config, *, edit=None, **changes):
    """`changes` go into config.json, but leave the weights as they are."""
    shapes = {"vit": _vit, "resnet": _resnet, None: _timm}[config.get("model_type")](config)
    weights = random_weights(shapes)
    for name in [each for each in weights if each.endswith("running_var")]:
        weights[name] = 0.5 + abs(weights[name])
        weights[name.replace("running_var", "num_batches_tracked")] = np.array(7)
    write_json(folder, "config.json", config | changes)
    save_file(edit(weights) if edit else weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def _with_head(config, shapes, prefix, head):
    is_bare = config["architectures"][0].endswith("Model")
    return shapes if is_bare else {prefix + name: shapes[name] for name in shapes} | head


def _vit(config):
    size, inner = config["hidden_size"], config["intermediate_size"]
    patch = np.broadcast_to(config["patch_size"], 2)
    projection = "embeddings.patch_embeddings.projection"
    shapes = {
        "embeddings.cls_token": (1, 1, size),
        "embeddings.position_embeddings": (1, 1 + (config["image_size"] // patch).prod(), size),
        f"{projection}.weight": (size, config.get("num_channels", 3), *patch),
        f"{projection}.bias": (size,),
        **norm("layernorm", size),
    }
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        for name in ("query", "key", "value"):
            has_bias = config.get("qkv_bias", True)
            shapes |= linear(f"{layer}.attention.attention.{name}", size, size, has_bias)
        shapes |= linear(f"{layer}.attention.output.dense", size, size)
        shapes |= linear(f"{layer}.intermediate.dense", size, inner)
        shapes |= linear(f"{layer}.output.dense", inner, size)
        shapes |= norm(f"{layer}.layernorm_before", size) | norm(f"{layer}.layernorm_after", size)
    if config["architectures"] == ["ViTModel"]:
        shapes |= linear("pooler.dense", size, size)
    return _with_head(config, shapes, "vit.", linear("classifier", size, 3))


def _convolution(module, normalization, inputs, outputs, kernel):
    parts = ("weight", "bias", "running_mean", "running_var")
    shapes = {f"{normalization}.{part}": (outputs,) for part in parts}
    return shapes | {f"{module}.weight": (outputs, inputs, kernel, kernel)}


def _resnet(config):
    def convolution(module, *sizes):
        return _convolution(f"{module}.convolution", f"{module}.normalization", *sizes)

    inputs = config["embedding_size"]
    shapes = convolution("embedder.embedder", config.get("num_channels", 3), inputs, 7)
    for stage, size in enumerate(config["hidden_sizes"]):
        if stage or config.get("downsample_in_first_stage"):
            shapes |= convolution(f"encoder.stages.{stage}.layers.0.shortcut", inputs, size, 1)
        for index in range(2):
            steps = [(inputs, size // 4, 1), (size // 4, size // 4, 3), (size // 4, size, 1)]
            if config.get("layer_type") == "basic":
                steps = [(inputs, size, 3), (size, size, 3)]
            for at, step in enumerate(steps):
                shapes |= convolution(f"encoder.stages.{stage}.layers.{index}.layer.{at}", *step)
            inputs = size
    return _with_head(config, shapes, "resnet.", linear("classifier.1", inputs, 3))


def _timm(config):
    name = config["architecture"]
    is_deep = name in ("resnet10t", "resnext50d_32x4d")
    if is_deep:
        first = 24 if name == "resnet10t" else 32
        shapes = _convolution("conv1.0", "conv1.1", 3, first, 3)
        shapes |= _convolution("conv1.3", "conv1.4", first, 32, 3)
        shapes |= _convolution("conv1.6", "bn1", 32, 64, 3)
    else:
        shapes = _convolution("conv1", "bn1", config["model_args"].get("in_chans", 3), 64, 7)
    inputs = 64
    for block in ("layer1.0", "layer1.1", "layer2.0", "layer3.0", "layer4.0"):
        steps = {
            "resnet50": [(inputs, 16, 1), (16, 16, 3), (16, 64, 1)],
            "resnext50d_32x4d": [(inputs, 32, 1), (1, 32, 3), (32, 64, 1)],
        }.get(name, [(inputs, 16, 3), (16, 16, 3)])
        for at, step in enumerate(steps, 1):
            shapes |= _convolution(f"{block}.conv{at}", f"{block}.bn{at}", *step)
        outputs = steps[-1][1]
        if outputs != inputs or not block.startswith("layer1"):
            modules = (f"{block}.downsample.{at + is_deep}" for at in range(2))
            shapes |= _convolution(*modules, inputs, outputs, 1)
        inputs = outputs
    return shapes | (linear("fc", inputs, 3) if config["num_classes"] else {})
