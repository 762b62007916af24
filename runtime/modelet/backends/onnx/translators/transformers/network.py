"""PyTorch's basic modules as ONNX nodes. Each result has the name of the module that made it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from modelet.backends.onnx.translators.graph_writer import GraphWriter
from modelet.backends.onnx.translators.transformers.config import Config
from modelet.backends.onnx.translators.transformers.weights import Weights
from modelet.tensors import Tensor

Head = Literal["none", "sequence", "tokens", "image"]

ROWS = "batch_size"

_TANH_GELUS = ("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate")
# By Transformers' names. Swish is x * Sigmoid(x).
ACTIVATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    **dict.fromkeys(("gelu", "gelu_python"), ("Gelu", {})),
    **dict.fromkeys(_TANH_GELUS, ("Gelu", {"approximate": "tanh"})),
    **dict.fromkeys(("silu", "swish"), ("Swish", {})),
    "relu": ("Relu", {}),
    "tanh": ("Tanh", {}),
    "sigmoid": ("Sigmoid", {}),
    "linear": ("Identity", {}),
}


@dataclass(frozen=True)
class Network:
    """`name` replaces a module's own as that of its result, so a module can be applied twice."""

    graph: GraphWriter
    weights: Weights
    config: Config
    _written: set[str] = field(default_factory=set)

    def weight(self, name: str, *shape: int) -> str:
        """Copies one into the graph as it is."""
        return self._once(name, lambda: self.weights.read_as_stored(name, *shape))

    def linear(
        self, x: str, module: str, *, inputs: int, outputs: int, bias: bool = True, name: str = ""
    ) -> str:
        name, key = name or module, f"{module}.weight"
        matrix = self._once(key, lambda: self.weights.read_as_stored(key, outputs, inputs).T)
        if not bias:
            return self.graph.node("MatMul", x, matrix, name=name)
        x = self.graph.node("MatMul", x, matrix)
        return self.graph.node("Add", x, self.weight(f"{module}.bias", outputs), name=name)

    def layer_norm(
        self, x: str, module: str, *, size: int, epsilon: float, bias: bool = True, name: str = ""
    ) -> str:
        parts = ("weight", "bias") if bias else ("weight",)
        weights = [self.weight(f"{module}.{part}", size) for part in parts]
        return self.graph.node(
            "LayerNormalization", x, *weights, name=name or module, axis=-1, epsilon=epsilon
        )

    def embedding(self, ids: str, module: str, *, count: int, size: int) -> str:
        table = self.weight(f"{module}.weight", count, size)
        return self.graph.node("Gather", table, ids, name=module)

    def activation(self, x: str, kind: str, *, name: str = "") -> str:
        operator, attributes = ACTIVATIONS[kind]
        if operator == "Swish":
            return self.graph.node("Mul", x, self.graph.node("Sigmoid", x), name=name)
        return self.graph.node(operator, x, name=name, **attributes)

    def _once(self, name: str, read: Callable[[], Tensor]) -> str:
        if name not in self._written:
            self._written.add(name)
            self.graph.weight(name, read())
        return name
