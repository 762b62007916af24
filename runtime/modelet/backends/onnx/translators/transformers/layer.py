"""The transformer layer that all the encoders share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from modelet.backends.onnx.translators.graph_writer import GraphWriter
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
    takes_heads_in_turn: bool = False
    """Slower for short texts, but it holds only one head's scores at a time."""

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
        graph, size = network.graph, self.size
        y = self._before_attention(network, x, name, name)
        by_head = [0, 0, self.heads, size // self.heads]
        query, key, value = (
            graph.node("Transpose", graph.node("Reshape", each, by_head), perm=[0, 2, 1, 3])
            for each in self._project(network, y, name)
        )
        if rotate:
            query, key = rotate(query), rotate(key)
        if self.takes_heads_in_turn:
            parts = (graph.split(each, self.heads, axis=1) for each in (query, key, value))
            heads = [self._attend(graph, *each, bias=bias) for each in zip(*parts, strict=True)]
            y = graph.node("Concat", *heads, axis=1)
        else:
            y = self._attend(graph, query, key, value, bias=bias)
        y = graph.node("Reshape", graph.node("Transpose", y, perm=[0, 2, 1, 3]), [0, 0, size])
        return self._after_attention(network, y, x, name, name)

    def add_for_first_token(
        self, network: Network, x: str, name: str, *, bias: str | None = None
    ) -> str:
        """What `add` gives for the first token, as `<name>.first_token.output`, at little cost.

        With one query, no token needs a key or a value. The keys' matrix goes on the query, and the
        values' on the weighted sum of the tokens. The keys' bias is the same in every score.
        """
        graph, size, result = network.graph, self.size, f"{name}.first_token"
        query, key, value = (f"{name}.{each}" for each in self.modules.qkv)
        by_head = (self.heads, size // self.heads, size)
        keys, values = (
            network.weights.read(f"{each}.weight", size, size).reshape(by_head)
            for each in (key, value)
        )
        tokens = self._before_attention(network, x, name, result)
        y, node = graph.node("Gather", tokens, 0, axis=1), f"{result}.query"
        y = network.linear(y, query, inputs=size, outputs=size, bias=self.qkv_bias, name=node)
        y = graph.node("Reshape", y, [0, self.heads, 1, size // self.heads])
        y = graph.node("MatMul", y, graph.weight(f"{result}.key.weight", keys))
        # The heads now stand where queries do, as they all look at the same tokens.
        swap = partial(graph.node, "Transpose", perm=[0, 2, 1, 3])
        tokens = graph.node("Unsqueeze", tokens, [1])
        bias = bias and graph.node("Slice", swap(bias), [0], [1], [1])
        y = swap(self._attend(graph, swap(y), tokens, tokens, bias=bias))
        y = graph.node("MatMul", y, graph.weight(f"{result}.value.weight", values.swapaxes(1, 2)))
        y = graph.node("Flatten", y)
        if self.qkv_bias:
            y = graph.node("Add", y, network.weight(f"{value}.bias", size))
        return self._after_attention(network, y, graph.node("Gather", x, 0, axis=1), name, result)

    def norm(self, network: Network, x: str, module: str, name: str = "") -> str:
        return network.layer_norm(
            x, module, size=self.size, epsilon=self.epsilon, bias=self.norm_bias, name=name
        )

    def _before_attention(self, network: Network, x: str, name: str, result: str) -> str:
        if self.norms_first and (module := self.modules.attention_norm):
            return self.norm(network, x, f"{name}.{module}", f"{result}.{module}")
        return x

    def _project(self, network: Network, x: str, name: str) -> list[str]:
        """Three products are quicker than one, whose result must be copied apart."""
        linear = partial(network.linear, x, inputs=self.size, bias=self.qkv_bias)
        modules = [f"{name}.{each}" for each in self.modules.qkv]
        if len(modules) == 1:
            return network.graph.split(linear(modules[0], outputs=3 * self.size), 3, axis=-1)
        return [linear(module, outputs=self.size) for module in modules]

    def _attend(
        self, graph: GraphWriter, query: str, key: str, value: str, *, bias: str | None
    ) -> str:
        y = graph.node("MatMul", query, graph.node("Transpose", key, perm=[0, 1, 3, 2]))
        y = graph.node("Mul", y, (self.size // self.heads) ** -0.5)
        y = graph.node("Softmax", graph.node("Add", y, bias) if bias else y, axis=-1)
        return graph.node("MatMul", y, value)

    def _after_attention(self, network: Network, y: str, x: str, name: str, result: str) -> str:
        """`x` is the layer's input. `name` starts the names of weights, and `result` of nodes."""
        graph, modules, size, inner = network.graph, self.modules, self.size, self.intermediate_size

        def norm(x: str, module: str | None, node: str = "") -> str:
            return self.norm(network, x, f"{name}.{module}", f"{result}.{node or module}")

        def linear(x: str, module: str, inputs: int, outputs: int, bias: bool) -> str:
            weights, node = f"{name}.{module}", f"{result}.{module}"
            return network.linear(x, weights, inputs=inputs, outputs=outputs, bias=bias, name=node)

        y = linear(y, modules.attention_output, size, size, self.attention_output_bias)
        # Not Add, which onnxruntime fuses with the norm into a kernel that is four times as slow.
        x = graph.node("Sum", y, x)
        if self.norms_first:
            y = norm(x, modules.output_norm)
        else:
            x = y = norm(x, modules.attention_norm)
        width = 2 * inner if self.is_gated else inner
        y = linear(y, modules.intermediate, size, width, self.feed_forward_bias)
        if self.is_gated:
            y, gate = graph.split(y, 2, axis=-1)
            y = graph.node("Mul", network.activation(y, self.activation), gate)
        else:
            y = network.activation(y, self.activation)
        y = linear(y, modules.output, inner, size, self.feed_forward_bias)
        if self.norms_first:
            return graph.node("Sum", y, x, name=f"{result}.output")
        return norm(graph.node("Sum", y, x), modules.output_norm, "output")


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
