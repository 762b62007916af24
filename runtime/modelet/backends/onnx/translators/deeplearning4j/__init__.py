"""Builds the graph of a MultiLayerNetwork or a ComputationGraph from the zip that it is saved in.

Where versions of Deeplearning4j differ, a file means what those that have JsonModelServer make
of it.
"""

from functools import partial
from pathlib import Path

from modelet.backends.onnx.translators.deeplearning4j import (  # noqa: F401 - Each adds its rules.
    activations,
    convolutions,
    dense,
    keras,
    pooling,
    preprocessors,
    recurrent,
    vertices,
)
from modelet.backends.onnx.translators.deeplearning4j.archive import Archive, read_archive
from modelet.backends.onnx.translators.deeplearning4j.network import Network
from modelet.backends.onnx.translators.deeplearning4j.normalizer import Normalizer, read_normalizer
from modelet.backends.onnx.translators.deeplearning4j.part import Refusal
from modelet.backends.onnx.translators.deeplearning4j.topology import Topology, read_topology
from modelet.backends.onnx.translators.graph_writer import GraphWriter, build_graph
from modelet.errors import ModelLoadFailed
from modelet.model import TranslationOptions


def translate(source: Path, target: Path, options: TranslationOptions) -> None:
    """Writes `target`, and the weights beside it as `<target>.data`. Raises ModelLoadFailed."""
    try:
        archive = read_archive(source)
        topology = read_topology(archive.configuration)
        normalizer = read_normalizer(archive, topology, options.normalizer)
        build = partial(_build, archive, topology, normalizer)
        build_graph(target, archive.coefficients.dtype, build)
    except Refusal as refusal:
        raise ModelLoadFailed(f"Cannot load {source.name}: {refusal}") from refusal
    except RecursionError as error:
        raise ModelLoadFailed(
            f"Cannot load {source.name}: configuration.json is nested too deeply."
        ) from error


def _build(
    archive: Archive, topology: Topology, normalizer: Normalizer, graph: GraphWriter
) -> None:
    network = Network(graph, archive.coefficients, topology.implied_version() or archive.version)
    values = {
        name: normalizer.transform(network, name, network.input(name, topology.rank_of(name)))
        for name in topology.inputs
    }
    for name, vertex in topology.vertices.items():
        sources = [values[source] for source in vertex.sources]
        for part in vertex.parts:
            sources = [network.apply(part, *sources)]
        label = f"{name}/normalized" if name in normalizer.labels else name
        values[name] = network.named(sources[0], label)
    for name in topology.outputs:
        network.output(name, normalizer.revert(network, name, values[name]))
    network.finish()
