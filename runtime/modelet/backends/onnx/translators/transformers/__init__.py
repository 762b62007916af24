"""Builds the graph of a Transformers model from its config.json and safetensors."""

from pathlib import Path

from modelet.backends.onnx.translators.graph_writer import write_graph
from modelet.backends.onnx.translators.transformers.architectures import choose_architecture
from modelet.backends.onnx.translators.transformers.config import read_config
from modelet.backends.onnx.translators.transformers.network import Network
from modelet.backends.onnx.translators.transformers.weights import open_weights


def translate(source: Path, target: Path) -> None:
    """Writes `target`, and the weights beside it as `<target>.data`. Raises ModelLoadFailed."""
    config = read_config(source, "config.json")
    architecture, head = choose_architecture(config)
    with open_weights(source, prefix=architecture.prefix) as weights, write_graph(target) as graph:
        architecture.build(Network(graph, weights, config), head)
        weights.check_all_used()
