"""Builds the graph of a Transformers model from its config.json and safetensors."""

from pathlib import Path

from modelet.advice import PEFT_ADAPTER
from modelet.backends.onnx.translators.graph_writer import write_graph
from modelet.backends.onnx.translators.transformers.architectures import choose_architecture
from modelet.backends.onnx.translators.transformers.config import read_config
from modelet.backends.onnx.translators.transformers.network import Network
from modelet.backends.onnx.translators.transformers.sentence_transformers import SentenceModel
from modelet.backends.onnx.translators.transformers.weights import open_weights
from modelet.errors import ModelLoadFailed


def translate(source: Path, target: Path, _options: object = None) -> None:
    """Writes `target`, and the weights beside it as `<target>.data`. Raises ModelLoadFailed."""
    config = read_config(source, "config.json")
    architecture, head = choose_architecture(config)
    if (source / "adapter_config.json").exists():
        raise ModelLoadFailed(
            "The folder has adapter_config.json, so Transformers would add a PEFT adapter to the "
            f"model, which Modelet does not implement. {PEFT_ADAPTER}"
        )
    sentences = SentenceModel(source) if "sequence" in architecture.heads.values() else None
    with open_weights(source, prefix=architecture.prefix) as weights, write_graph(target) as graph:
        head = sentences.choose_head(head, weights) if sentences else head
        architecture.build(Network(graph, weights, config), head)
        weights.check_all_used()
        if sentences and head == "none":
            sentences.add_steps(graph)
