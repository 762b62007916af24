"""MPNet, which is RoBERTa with a bias for how far apart two tokens are."""

from dataclasses import replace

from modelet.backends.onnx.translators.transformers import tokens
from modelet.backends.onnx.translators.transformers.bert import (
    ROBERTA_HEAD,
    add_embeddings,
    add_encoder,
)
from modelet.backends.onnx.translators.transformers.layer import Modules, read_layer
from modelet.backends.onnx.translators.transformers.network import Head, Network

_MODULES = Modules(
    qkv=("attention.attn.q", "attention.attn.k", "attention.attn.v"),
    attention_output="attention.attn.o",
    attention_norm="attention.LayerNorm",
)
_BIAS = "encoder.relative_attention_bias"
# Transformers has these three built in, whatever the config says.
_PAD = 1
_BUCKETS = 32
_FARTHEST = 128


def build_mpnet(network: Network, head: Head) -> None:
    graph, config = network.graph, network.config
    if config.size("relative_attention_num_buckets", _BUCKETS) != _BUCKETS:
        raise config.refusal("relative_attention_num_buckets", [str(_BUCKETS)])
    layer = replace(read_layer(config), modules=_MODULES)
    x = add_embeddings(network, layer, words=30527, pad=_PAD)

    by_bucket = network.weights.read(f"{_BIAS}.weight", _BUCKETS, layer.heads)
    buckets = [_bucket(distance) for distance in range(-_FARTHEST, _FARTHEST + 1)]
    by_distance = graph.weight(f"{_BIAS}.by_distance", by_bucket[buckets].T)
    distances = graph.node("Clip", tokens.distances(graph), -_FARTHEST, _FARTHEST)
    bias = graph.node("Gather", by_distance, graph.node("Add", distances, _FARTHEST), axis=1)
    bias = graph.node("Add", bias, tokens.mask_bias(graph))

    names = (f"encoder.layer.{index}" for index in range(config.size("num_hidden_layers", 12)))
    add_encoder(network, layer, x, names, bias, head, ROBERTA_HEAD)
    network.weights.skip("lm_head.*")


def _bucket(distance: int) -> int:
    """Each direction has one for each distance below 8, and then two for each doubling."""
    far = abs(distance)
    return 16 * (distance > 0) + (far if far < 8 else min((far * far).bit_length() + 1, 15))
