"""The transformer layer that all the encoders share."""

from collections.abc import Callable
from dataclasses import dataclass

from modelet.backends.onnx.translators.transformers.config import Config
from modelet.backends.onnx.translators.transformers.network import ACTIVATIONS, Network


@dataclass(frozen=True)
class Modules:
    """The names of a layer's modules, within the layer. The defaults are BERT's."""

    qkv: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    """Three, or one that gives all three."""
    attention_output: str = "attention.output.dense"
    attention_norm: str | None = "attention.output.LayerNorm"
    intermediate: str = "intermediate.dense"
    output: str = "output.dense"
    output_norm: str = "output.LayerNorm"


@dataclass(frozen=True)
class Layer:
    size: int
    heads: int
    intermediate_size: int
    activation: str
    epsilon: float
    modules: Modules = Modules()
    norms_first: bool = False
    """Whether each half normalises its input, rather than its sum with that input."""
    is_gated: bool = False
    """Whether the intermediate module gives a gate too, after the values."""
    qkv_bias: bool = True
    attention_output_bias: bool = True
    feed_forward_bias: bool = True
    norm_bias: bool = True

    def add(
        self,
        network: Network,
        x: str,
        name: str,
        *,
        bias: str | None = None,
        rotate: Callable[[str], str] | None = None,
    ) -> str:
        """From [rows, tokens, size] to the same, as the node `<name>.output`.

        `bias` is added to the scores, [rows, heads, tokens, tokens]. `rotate` changes queries and
        keys, [rows, heads, tokens, size of a head].
        """
        graph, modules, size = network.graph, self.modules, self.size

        def norm(x: str, module: str | None, result: str = "") -> str:
            if module is None:
                return x
            return network.layer_norm(
                x,
                f"{name}.{module}",
                size=size,
                epsilon=self.epsilon,
                bias=self.norm_bias,
                name=result,
            )

        def linear(x: str, *modules: str, inputs: int, outputs: int, bias: bool) -> str:
            names = [f"{name}.{each}" for each in modules]
            return network.linear(x, *names, inputs=inputs, outputs=outputs, bias=bias)

        y = norm(x, modules.attention_norm) if self.norms_first else x
        each = 3 * size // len(modules.qkv)
        y = linear(y, *modules.qkv, inputs=size, outputs=each, bias=self.qkv_bias)
        y = graph.node("Reshape", y, [0, 0, 3 * self.heads, size // self.heads])
        query, key, value = graph.split(graph.node("Transpose", y, perm=[0, 2, 1, 3]), 3, axis=1)
        if rotate:
            query, key = rotate(query), rotate(key)
        y = graph.node("MatMul", query, graph.node("Transpose", key, perm=[0, 1, 3, 2]))
        y = graph.node("Mul", y, (size // self.heads) ** -0.5)
        y = graph.node("Softmax", graph.node("Add", y, bias) if bias else y, axis=-1)
        y = graph.node("Transpose", graph.node("MatMul", y, value), perm=[0, 2, 1, 3])
        y = graph.node("Reshape", y, [0, 0, size])
        has_bias = self.attention_output_bias
        y = linear(y, modules.attention_output, inputs=size, outputs=size, bias=has_bias)
        x = graph.node("Add", y, x)
        if self.norms_first:
            y = norm(x, modules.output_norm)
        else:
            x = y = norm(x, modules.attention_norm)

        inner, has_bias = self.intermediate_size, self.feed_forward_bias
        width = 2 * inner if self.is_gated else inner
        y = linear(y, modules.intermediate, inputs=size, outputs=width, bias=has_bias)
        if self.is_gated:
            y, gate = graph.split(y, 2, axis=-1)
            y = graph.node("Mul", network.activation(y, self.activation), gate)
        else:
            y = network.activation(y, self.activation)
        y = linear(y, modules.output, inputs=inner, outputs=size, bias=has_bias)
        if self.norms_first:
            return graph.node("Add", y, x, name=f"{name}.output")
        return norm(graph.node("Add", y, x), modules.output_norm, f"{name}.output")


def head_count(config: Config, key: str, size: int) -> int:
    heads = config.size(key, 12)
    if size % heads:
        raise config.invalid(key, f"a divisor of the hidden size, {size}")
    return heads


def read_layer(config: Config) -> Layer:
    """From the keys that BERT and most of its successors have. `dataclasses.replace` adapts it."""
    size = config.size("hidden_size", 768)
    return Layer(
        size=size,
        heads=head_count(config, "num_attention_heads", size),
        intermediate_size=config.size("intermediate_size", 3072),
        activation=config.choice("hidden_act", ACTIVATIONS, "gelu"),
        epsilon=config.number("layer_norm_eps", 1e-12),
    )
