"""The outputs of a text model."""

from modelet.backends.onnx.translators.transformers.network import ROWS, Head, Network
from modelet.backends.onnx.translators.transformers.tokens import TOKENS

HIDDEN = "last_hidden_state"
LOGITS = "logits"


def add_hidden_state(network: Network, x: str, head: Head, *, size: int) -> str:
    """It is the output of a bare model, and an inner node of any other."""
    if head == "none":
        return network.graph.output(x, HIDDEN, [ROWS, TOKENS, size])
    return network.graph.node("Identity", x, name=HIDDEN)


def add_logits(network: Network, x: str, head: Head, module: str, *, size: int) -> None:
    labels = network.config.label_count()
    x = network.linear(x, module, inputs=size, outputs=labels)
    network.graph.output(x, LOGITS, [ROWS, TOKENS, labels] if head == "tokens" else [ROWS, labels])
