"""The Vision Transformer."""

from dataclasses import replace

import numpy as np

from modelet.backends.onnx.translators.transformers.config import Config
from modelet.backends.onnx.translators.transformers.layer import Modules, read_layer
from modelet.backends.onnx.translators.transformers.network import ROWS, Head, Network

_SAVED_MODULES = Modules(
    qkv=tuple(f"attention.attention.{each}" for each in ("query", "key", "value")),
    attention_norm="layernorm_before",
    output_norm="layernorm_after",
)
# Transformers 5 renames them as it loads, and can be told to save them so.
_RENAMED_MODULES = replace(
    _SAVED_MODULES,
    qkv=tuple(f"attention.{each}_proj" for each in "qkv"),
    attention_output="attention.o_proj",
    intermediate="mlp.fc1",
    output="mlp.fc2",
)


def build_vit(network: Network, head: Head) -> None:
    graph, config = network.graph, network.config
    is_renamed = "layers.0.mlp.fc1.weight" in network.weights
    stack, modules = (
        ("layers", _RENAMED_MODULES) if is_renamed else ("encoder.layer", _SAVED_MODULES)
    )
    layer = replace(
        read_layer(config),
        norms_first=True,
        qkv_bias=config.flag("qkv_bias", True),
        modules=modules,
    )
    size = layer.size
    if config.size("head_dim", size // layer.heads) != size // layer.heads:
        raise config.refusal("head_dim")
    x, tokens = _embeddings(network, size)
    for index in range(config.size("num_hidden_layers", 12)):
        before, name = x, f"{stack}.{index}"
        x = layer.add(network, x, name)
    x = layer.norm(network, x, "layernorm")
    network.weights.skip("pooler.dense.*", "embeddings.mask_token")
    if head == "none":
        graph.output(x, "last_hidden_state", [ROWS, tokens, size])
        return
    # The whole last layer stays in the graph, and runs only for a cut that needs it.
    x = layer.add_for_first_token(network, before, name)
    x = layer.norm(network, x, "layernorm", "layernorm.first_token")
    labels = config.label_count()
    x = network.linear(x, "classifier", inputs=size, outputs=labels)
    graph.output(x, "logits", [ROWS, labels])


def _embeddings(network: Network, size: int) -> tuple[str, int]:
    """The class token and the patches, and how many they are."""
    graph, config, weights = network.graph, network.config, network.weights
    picture, patch = _sides(config, "image_size", 224), _sides(config, "patch_size", 16)
    patches = (picture[0] // patch[0]) * (picture[1] // patch[1])
    if not patches:
        raise config.invalid("patch_size", "at most image_size")
    channels = config.size("num_channels", 3)
    x = graph.input("pixel_values", np.float32, [ROWS, channels, *picture])
    module = "embeddings.patch_embeddings.projection"
    kernel = network.weight(f"{module}.weight", size, channels, *patch)
    x = graph.node("Conv", x, kernel, network.weight(f"{module}.bias", size), strides=patch)
    x = graph.node("Transpose", graph.node("Reshape", x, [0, size, patches]), perm=[0, 2, 1])
    # The class token is the same for every picture, so it is added with its position.
    x = graph.node("Pad", x, [0, 1, 0, 0, 0, 0])
    positions = weights.read("embeddings.position_embeddings", 1, patches + 1, size).copy()
    positions[:, :1] += weights.read("embeddings.cls_token", 1, 1, size)
    offsets = graph.weight("embeddings.position_embeddings", positions[0])
    return graph.node("Add", x, offsets, name="embeddings"), patches + 1


def _sides(config: Config, key: str, default: int) -> list[int]:
    """The height and the width."""
    if not isinstance(config.values.get(key), list):
        return [config.size(key, default)] * 2
    if len(sides := config.sizes(key, ())) != 2:
        raise config.invalid(key, "one size, or a height and a width")
    return sides
