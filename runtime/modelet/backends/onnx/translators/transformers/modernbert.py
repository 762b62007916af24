"""ModernBERT: rotary positions, gated layers, and attention that is local in most of them."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from onnx import TensorProto

from modelet.backends.onnx.translators.graph_writer import GraphWriter
from modelet.backends.onnx.translators.transformers import tokens
from modelet.backends.onnx.translators.transformers.config import Config
from modelet.backends.onnx.translators.transformers.heads import add_hidden_state, add_logits
from modelet.backends.onnx.translators.transformers.layer import Layer, Modules, head_count
from modelet.backends.onnx.translators.transformers.network import ACTIVATIONS, Head, Network
from modelet.backends.onnx.translators.transformers.pooling import pool

_MODULES = Modules(("attn.Wqkv",), "attn.Wo", "attn_norm", "mlp.Wi", "mlp.Wo", "mlp_norm")
_GLOBAL, _LOCAL = "full_attention", "sliding_attention"
# The key that each kind's base had before Transformers 5, and its default.
_THETAS = {_GLOBAL: ("global_rope_theta", 160_000), _LOCAL: ("local_rope_theta", 10_000)}


def build_modernbert(network: Network, head: Head) -> None:
    graph, config = network.graph, network.config
    words, longest = config.size("vocab_size", 50368), config.size("max_position_embeddings", 8192)
    layer = replace(_read_layer(config), takes_heads_in_turn=longest > tokens.LONG_TEXT)
    size = layer.size
    tokens.add_inputs(graph, words=words, longest=longest)
    x = network.embedding(tokens.IDS, "embeddings.tok_embeddings", count=words, size=size)
    x = layer.norm(network, x, "embeddings.norm", "embeddings")

    biases = {_GLOBAL: tokens.mask_bias(graph)}
    is_near = graph.node("LessOrEqual", graph.node("Abs", tokens.distances(graph)), _reach(config))
    biases[_LOCAL] = graph.node("Where", is_near, biases[_GLOBAL], tokens.MASKED)
    rotations = {kind: _rotary(graph, _theta(config, kind), size // layer.heads) for kind in biases}
    first = replace(layer, modules=replace(_MODULES, attention_norm=None))
    for index, kind in enumerate(_layer_kinds(config)):
        name, each = f"layers.{index}", layer if index else first
        x = each.add(network, x, name, bias=biases[kind], rotate=rotations[kind])
    x = add_hidden_state(network, layer.norm(network, x, "final_norm"), head, size=size)

    if head == "none":
        network.weights.skip("head.*", "decoder.*")
        return
    if head == "sequence":
        is_mean = config.choice("classifier_pooling", ["cls", "mean"], "cls") == "mean"
        x = pool(graph, x, "mean") if is_mean else graph.node("Gather", x, 0, axis=1)
    has_bias = config.flag("classifier_bias", False)
    x = network.linear(x, "head.dense", inputs=size, outputs=size, bias=has_bias)
    x = network.activation(x, config.choice("classifier_activation", ACTIVATIONS, "gelu"))
    add_logits(network, layer.norm(network, x, "head.norm", "head"), head, "classifier", size=size)


def _read_layer(config: Config) -> Layer:
    size = config.size("hidden_size", 768)
    heads = head_count(config, "num_attention_heads", size)
    if size // heads % 2:
        raise config.invalid("num_attention_heads", "one that gives each head an even size")
    if config.values.get("head_dim") not in (None, size // heads):
        raise config.refusal("head_dim", [str(size // heads)])
    return Layer(
        size=size,
        heads=heads,
        intermediate_size=config.size("intermediate_size", 1152),
        activation=config.choice("hidden_activation", ACTIVATIONS, "gelu"),
        epsilon=config.number("norm_eps", 1e-5),
        modules=_MODULES,
        norms_first=True,
        is_gated=True,
        qkv_bias=config.flag("attention_bias", False),
        attention_output_bias=config.flag("attention_bias", False),
        feed_forward_bias=config.flag("mlp_bias", False),
        norm_bias=config.flag("norm_bias", False),
    )


def _layer_kinds(config: Config) -> Iterator[str]:
    count, kinds = config.size("num_hidden_layers", 22), config.values.get("layer_types")
    if kinds is None:
        every = config.size("global_attn_every_n_layers", 3)
        return (_LOCAL if index % every else _GLOBAL for index in range(count))
    if not isinstance(kinds, list) or len(kinds) != count:
        raise config.invalid("layer_types", f"a list of {count}, one for each layer")
    if any(kind not in (_GLOBAL, _LOCAL) for kind in kinds):
        raise config.refusal("layer_types", _THETAS)
    return iter(kinds)


def _reach(config: Config) -> int:
    """How far a local layer looks, to each side."""
    if "sliding_window" in config.values:
        return config.size("sliding_window")
    return config.size("local_attention", 128) // 2


def _theta(config: Config, kind: str) -> float:
    config.refuse_if_set("rope_scaling")
    parameters = config.section("rope_parameters")
    parameters.refuse_others(*_THETAS)
    own = parameters.section(kind)
    own.choice("rope_type", ["default"], "default")
    own.refuse_others("rope_type", "rope_theta")
    source, (key, default) = config, _THETAS[kind]
    if "rope_theta" in own.values:
        source, key = own, "rope_theta"
    if (theta := source.number(key, default)) < 1:
        raise source.invalid(key, "1 or more")
    return theta


def _rotary(graph: GraphWriter, theta: float, size: int) -> Callable[[str], str]:
    """Angles are rounded to float32 where Transformers rounds them, which shows in long texts."""
    exponents = np.arange(0, size, 2, dtype=np.float32) / size
    frequencies = 1 / (theta ** exponents.astype(np.float64)).astype(np.float32)
    positions = graph.node("Cast", tokens.positions(graph), to=TensorProto.FLOAT)
    # The first half's angles are negative, which gives its sines the sign that a rotation needs.
    signed = np.concatenate([-frequencies, frequencies])
    angles = graph.node("Mul", graph.node("Unsqueeze", positions, [1]), signed)
    cosines, sines = graph.node("Cos", angles), graph.node("Sin", angles)

    def rotate(x: str) -> str:
        swapped = graph.node("Concat", *reversed(graph.split(x, 2, axis=-1)), axis=-1)
        return graph.node("Add", graph.node("Mul", x, cosines), graph.node("Mul", swapped, sines))

    return rotate
