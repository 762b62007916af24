"""BERT."""

from modelet.backends.onnx.translators.transformers import tokens
from modelet.backends.onnx.translators.transformers.layer import read_layer
from modelet.backends.onnx.translators.transformers.network import ROWS, Head, Network
from modelet.backends.onnx.translators.transformers.tokens import HIDDEN, IDS, TOKENS


def build_bert(network: Network, head: Head) -> None:
    graph, config = network.graph, network.config
    config.choice("position_embedding_type", ["absolute"], "absolute")
    layer = read_layer(config)
    size = layer.size
    words, types = config.size("vocab_size", 30522), config.size("type_vocab_size", 2)
    longest = config.size("max_position_embeddings", 512)
    tokens.add_inputs(graph, words=words, longest=longest, types=types)
    x = network.embedding(IDS, "embeddings.word_embeddings", count=words, size=size)
    for ids, table, count in (
        ("token_type_ids", "token_type", types),
        (tokens.positions(graph), "position", longest),
    ):
        y = network.embedding(ids, f"embeddings.{table}_embeddings", count=count, size=size)
        x = graph.node("Add", x, y)
    x = network.layer_norm(
        x, "embeddings.LayerNorm", size=size, epsilon=layer.epsilon, name="embeddings"
    )
    bias = tokens.mask_bias(graph)
    for index in range(config.size("num_hidden_layers", 12)):
        x = layer.add(network, x, f"encoder.layer.{index}", bias=bias)
    network.weights.skip("embeddings.position_ids", "pooler.dense.*", "cls.*")
    if head == "none":
        graph.output(x, HIDDEN, [ROWS, TOKENS, size])
        return
    if head == "sequence":
        x = graph.node("Gather", x, 0, axis=1)
        x = graph.node("Tanh", network.linear(x, "pooler.dense", inputs=size, outputs=size))
    labels = config.label_count()
    x = network.linear(x, "classifier", inputs=size, outputs=labels)
    graph.output(x, "logits", [ROWS, labels] if head == "sequence" else [ROWS, TOKENS, labels])
