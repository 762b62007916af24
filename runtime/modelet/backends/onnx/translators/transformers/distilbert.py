"""DistilBERT, which is BERT under other names, with no token types."""

from modelet.backends.onnx.translators.transformers import tokens
from modelet.backends.onnx.translators.transformers.bert import (
    SequenceHead,
    add_embeddings,
    add_encoder,
)
from modelet.backends.onnx.translators.transformers.layer import Layer, Modules, head_count
from modelet.backends.onnx.translators.transformers.network import ACTIVATIONS, Head, Network

_MODULES = Modules(
    qkv=("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    attention_output="attention.out_lin",
    attention_norm="sa_layer_norm",
    intermediate="ffn.lin1",
    output="ffn.lin2",
    output_norm="output_layer_norm",
)
_HEAD = SequenceHead("pre_classifier", "relu", "classifier")
# Where a file has BERT's key, Transformers takes it for DistilBERT's.
_ALIASES = {"dim": "hidden_size", "n_heads": "num_attention_heads", "n_layers": "num_hidden_layers"}


def build_distilbert(network: Network, head: Head) -> None:
    config = network.config
    key = {own: alias if alias in config.values else own for own, alias in _ALIASES.items()}
    size = config.size(key["dim"], 768)
    layer = Layer(
        size=size,
        heads=head_count(config, key["n_heads"], size),
        intermediate_size=config.size("hidden_dim", 3072),
        activation=config.choice("activation", ACTIVATIONS, "gelu"),
        epsilon=1e-12,
        modules=_MODULES,
    )
    # sinusoidal_pos_embds only says how the stored table was first filled.
    x = add_embeddings(network, layer, words=30522)
    names = (f"transformer.layer.{index}" for index in range(config.size(key["n_layers"], 6)))
    add_encoder(network, layer, x, names, tokens.mask_bias(network.graph), head, _HEAD)
    network.weights.skip("vocab_transform.*", "vocab_layer_norm.*", "vocab_projector.*")
