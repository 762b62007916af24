"""The parts that Transformers' ResNet and timm's share."""

from dataclasses import dataclass, replace

import numpy as np

from modelet.backends.onnx.translators.transformers.network import ROWS, Network
from modelet.errors import ModelLoadFailed, quoted

_EPSILON = 1e-5  # PyTorch's, which neither library changes.


@dataclass(frozen=True)
class Maps:
    """A value of the shape [rows, channels, height, width]."""

    network: Network
    name: str
    channels: int

    def convolve(
        self, module: str, norm: str, channels: int, kernel: int, stride: int = 1, groups: int = 1
    ) -> "Maps":
        """A convolution with the batch norm after it folded in. The result has the norm's name."""
        graph, weights = self.network.graph, self.network.weights
        scale, shift, mean, variance = (
            weights.read(f"{norm}.{part}", channels).astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        if (variance < 0).any():
            raise ModelLoadFailed(
                f"The weight {quoted(f'{norm}.running_var')} is negative, so it is damaged. Copy "
                "the model again."
            )
        weights.skip(f"{norm}.num_batches_tracked")
        scale /= np.sqrt(variance + _EPSILON)
        filters = weights.read(
            f"{module}.weight", channels, self.channels // groups, kernel, kernel
        )
        name = graph.node(
            "Conv",
            self.name,
            graph.weight(
                f"{module}.weight", filters * scale.astype(np.float32)[:, None, None, None]
            ),
            graph.weight(f"{module}.bias", shift - mean * scale),
            name=norm,
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
            group=groups,
        )
        return Maps(self.network, name, channels)

    def activate(self, kind: str = "relu", *, name: str = "") -> "Maps":
        return replace(self, name=self.network.activation(self.name, kind, name=name))

    def add(self, other: "Maps") -> "Maps":
        return replace(self, name=self.network.graph.node("Add", self.name, other.name))

    def max_pool(self, *, name: str) -> "Maps":
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        return replace(
            self, name=self.network.graph.node("MaxPool", self.name, name=name, **window)
        )

    def average_pool(self) -> "Maps":
        """Halves each side, rounding up."""
        window = {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER"}
        return replace(
            self, name=self.network.graph.node("AveragePool", self.name, name="", **window)
        )

    def finish(self, classifier: str, labels: int) -> None:
        """With no labels, the graph gives the maps and their means."""
        graph = self.network.graph
        x = graph.node("Flatten", graph.node("GlobalAveragePool", self.name), name="pooler_output")
        if labels:
            x = self.network.linear(x, classifier, inputs=self.channels, outputs=labels)
            graph.output(x, "logits", [ROWS, labels])
            return
        sides = ("output_height", "output_width")
        graph.output(self.name, "last_hidden_state", [ROWS, self.channels, *sides])
        graph.output(x, "pooler_output", [ROWS, self.channels])


def add_pixels(network: Network, channels: int) -> Maps:
    name = network.graph.input("pixel_values", np.float32, [ROWS, channels, "height", "width"])
    return Maps(network, name, channels)
