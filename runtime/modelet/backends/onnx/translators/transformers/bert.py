"""BERT and RoBERTa, and what the others that normalise after each half take from them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from modelet.backends.onnx.translators.transformers import tokens
from modelet.backends.onnx.translators.transformers.heads import add_hidden_state, add_logits
from modelet.backends.onnx.translators.transformers.layer import Layer, read_layer
from modelet.backends.onnx.translators.transformers.network import Head, Network


class SequenceHead(NamedTuple):
    """Two linear modules on the first token, with an activation between them."""

    dense: str
    activation: str
    output: str


ROBERTA_HEAD = SequenceHead("classifier.dense", "tanh", "classifier.out_proj")
_BERT_HEAD = SequenceHead("pooler.dense", "tanh", "classifier")


def build_bert(network: Network, head: Head) -> None:
    _build(network, head, _BERT_HEAD, words=30522, pad=None)
    network.weights.skip("cls.*")


def build_roberta(network: Network, head: Head) -> None:
    """XLM-RoBERTa differs only in its tokenizer."""
    words = 50265 if network.config.values["model_type"] == "roberta" else 30522
    pad = network.config.size("pad_token_id", 1, least=0)
    _build(network, head, ROBERTA_HEAD, words=words, pad=pad)
    network.weights.skip("lm_head.*")


def _build(
    network: Network, head: Head, sequence_head: SequenceHead, *, words: int, pad: int | None
) -> None:
    config = network.config
    config.choice("position_embedding_type", ["absolute"], "absolute")
    is_long = config.size("max_position_embeddings", 512) > tokens.LONG_TEXT
    layer = replace(read_layer(config), takes_heads_in_turn=is_long)
    x = add_embeddings(
        network, layer, words=words, types=config.size("type_vocab_size", 2), pad=pad
    )
    names = (f"encoder.layer.{index}" for index in range(config.size("num_hidden_layers", 12)))
    add_encoder(network, layer, x, names, tokens.mask_bias(network.graph), head, sequence_head)


def add_embeddings(
    network: Network, layer: Layer, *, words: int, types: int = 0, pad: int | None = None
) -> str:
    """With the inputs. `words` is the default, and `pad` the id that positions count on from."""
    graph, config = network.graph, network.config
    words, positions = config.size("vocab_size", words), config.size("max_position_embeddings", 512)
    if pad is None:
        longest, places, takes_types = positions, tokens.positions(graph), types > 0
    else:
        longest, places = positions - pad - 1, tokens.positions_after_padding(graph, pad)
        takes_types = types > 1  # RoBERTa has a table of one type, and its exports no such input.
    if longest < 1:
        raise config.invalid("max_position_embeddings", "above pad_token_id by 2 or more")
    tokens.add_inputs(graph, words=words, longest=longest, types=types if takes_types else 0)
    tables = {
        "word": (tokens.IDS, words),
        "token_type": (tokens.TYPES if takes_types else graph.node("Identity", 0), types),
        "position": (places, positions),
    }
    parts = [
        network.embedding(ids, f"embeddings.{table}_embeddings", count=count, size=layer.size)
        for table, (ids, count) in tables.items()
        if count
    ]
    network.weights.skip("embeddings.position_ids", "embeddings.token_type_ids")
    return layer.norm(network, graph.node("Sum", *parts), "embeddings.LayerNorm", "embeddings")


def add_encoder(
    network: Network,
    layer: Layer,
    x: str,
    names: Iterable[str],
    bias: str,
    head: Head,
    sequence_head: SequenceHead,
) -> None:
    """The layers of these names, and the head."""
    size = layer.size
    for name in names:
        before, x = x, layer.add(network, x, name, bias=bias)
    x = add_hidden_state(network, x, head, size=size)
    if head == "tokens":
        add_logits(network, x, head, "classifier", size=size)
    elif head == "sequence":
        # The whole last layer stays in the graph, and runs only for a cut that needs it.
        x = layer.add_for_first_token(network, before, name, bias=bias)
        x = network.linear(x, sequence_head.dense, inputs=size, outputs=size)
        x = network.activation(x, sequence_head.activation)
        add_logits(network, x, head, sequence_head.output, size=size)
    elif "pooler.dense.weight" in network.weights:
        x = network.graph.node("Gather", x, 0, axis=1)
        x = network.linear(x, "pooler.dense", inputs=size, outputs=size)
        network.activation(x, "tanh", name="pooler_output")
    network.weights.skip("pooler.dense.*")
