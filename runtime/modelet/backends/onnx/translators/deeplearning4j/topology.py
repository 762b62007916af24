"""Reads which parts a network has, how they connect, and the order of their parameters."""

from collections import Counter, deque
from dataclasses import dataclass

from modelet.backends.onnx.translators.deeplearning4j.dense import WRAPPERS, wrapped
from modelet.backends.onnx.translators.deeplearning4j.keras import moved_axes, row_shape
from modelet.backends.onnx.translators.deeplearning4j.network import is_fit_name, rule_for
from modelet.backends.onnx.translators.deeplearning4j.part import DAMAGED, Part, Refusal
from modelet.backends.onnx.translators.deeplearning4j.preprocessors import (
    COMPOSABLE,
    composed,
    forget_stale_sizes,
)
from modelet.backends.onnx.translators.deeplearning4j.windows import repeats_kernel
from modelet.errors import listed, quoted

_INPUT = "input"
# These take a second rank too.
_USUAL_RANKS = {"cnntofeedforward": 4, "feedforwardtocnn": 2, "rnntofeedforward": 3}
_USUAL_RANKS |= {"dense": 2, "output": 2}
_FORMAT_KEYS = {
    kind: key
    for key, kinds in {
        "cnn2dDataFormat": """Convolution2D ConvolutionLayer DepthwiseConvolution2D Pooling1D
            Pooling2D SeparableConvolution2D Subsampling1DLayer SubsamplingLayer""",
        "dataFormat": "Cropping2D ZeroPaddingLayer",
        "format": "Upsampling2D",
        "outputFormat": "EmbeddingSequenceLayer",
        "rnnDataFormat": "Convolution1D Convolution1DLayer LSTM SimpleRnn",
    }.items()
    for kind in kinds.split()
}


@dataclass(frozen=True)
class Vertex:
    parts: list[Part]
    """Applied one after another."""
    sources: list[str]


@dataclass(frozen=True)
class Topology:
    inputs: list[str]
    outputs: list[str]
    vertices: dict[str, Vertex]
    """In the order of their parameters, in which each comes after its sources."""

    def rank_of(self, name: str) -> int:
        """An input has the rank that is asked for by the first part to ask for one."""
        alike = {name}
        for key, vertex in self.vertices.items():
            if not alike.isdisjoint(vertex.sources):
                if rank := next(filter(None, map(_rank_taken, vertex.parts)), None):
                    return rank
                alike.add(key)
        return 2

    def implied_version(self) -> str | None:
        """The least that can have written it, where a convolution for sequences shows that."""
        parts = (part for vertex in self.vertices.values() for part in vertex.parts)
        return "1.0.0-M2" if any(repeats_kernel(_thawed(part)) for part in parts) else None


def _thawed(part: Part) -> Part:
    return _thawed(wrapped(part)) if part.kind in WRAPPERS else part


def _rank_taken(part: Part) -> int | None:
    part = _thawed(part)
    if part.kind in ("ReshapeVertex", "L2Vertex"):  # What follows them says nothing of their input.
        return 2
    if part.kind == "ReshapePreprocessor":
        return 1 + (len(row_shape(part, "inputShape")[:4]) or 1)
    if part.kind == "PermutePreprocessor":
        return 1 + (len(moved_axes(part)[:4]) or 1)
    if part.kind.startswith("GlobalPooling"):
        return 2 + len(part.sizes("poolingDimensions", default=[2])[:3])
    return _USUAL_RANKS.get(part.kind.lower().removesuffix("preprocessor")) or rule_for(part).rank


def read_topology(configuration: object) -> Topology:
    is_graph = isinstance(configuration, dict) and "vertices" in configuration
    kind = "ComputationGraph" if is_graph else "MultiLayerNetwork"
    network = Part(configuration, "network", "the model", kind)
    topology = _read_graph(network) if is_graph else _read_chain(network)
    _check_formats(topology.vertices)
    return topology


def _check_formats(vertices: dict[str, Vertex]) -> None:
    """From 1.0.0-M1, the library transposes between some neighbours, which it did not before."""
    for vertex in vertices.values():
        if source := vertices.get(vertex.sources[0]):
            pair = source.parts[-1], vertex.parts[0]
            if {_is_channels_last(each) for each in pair} == {True, False}:
                raise pair[1].refusal(
                    f"has its channels on another axis than {pair[0].where}, and versions of "
                    "Deeplearning4j differ in what they then do. Give both the same data format."
                )


def _is_channels_last(layer: Part) -> bool | None:
    key = _FORMAT_KEYS.get(layer.kind)
    return layer.values.get(key) in ("NHWC", "NWC") if key else None


def _read_chain(network: Part) -> Topology:
    configurations = network.get("confs")
    if not configurations or not isinstance(configurations, list):
        raise network.invalid("confs", "a list of layers")
    layers = [_layer_of(each, f"layer {at}") for at, each in enumerate(configurations)]
    preprocessors = network.mapping("inputPreProcessors")
    if stray := preprocessors.keys() - map(str, range(len(layers))):
        raise Refusal(f"the preprocessors of {listed(sorted(stray))} have no layer. {DAMAGED}")
    vertices, last = {}, _INPUT
    for at, (name, layer) in enumerate(zip(_names(layers), layers, strict=True)):
        layer.where = f"the layer {quoted(name)}"
        vertices[name] = Vertex(_with_preprocessor(layer, preprocessors.get(str(at))), [last])
        last = name
    return Topology([_INPUT], [last], vertices)


def _names(layers: list[Part]) -> list[str]:
    """A layer keeps its own unless another node has that too."""
    numbered = [f"layer{at}" for at in range(len(layers))]
    own = [name if is_fit_name(name := each.get("layerName")) else "" for each in layers]
    uses = Counter([_INPUT, "", *numbered, *own])
    return [name if uses[name] == 1 else other for name, other in zip(own, numbered, strict=True)]


def _read_graph(network: Part) -> Topology:
    inputs, outputs = network.names("networkInputs"), network.names("networkOutputs")
    edges = Part(network.mapping("vertexInputs"), "network", "the model", "vertexInputs")
    vertices = {
        name: Vertex(_parts(Part(each, "vertex", f"the vertex {quoted(name)}")), edges.names(name))
        for name, each in network.mapping("vertices").items()
    }
    if len({*inputs, *vertices}) < len(inputs) + len(vertices) or not all(map(is_fit_name, inputs)):
        raise network.invalid("networkInputs", "names that no other node has")
    if len(vertices.keys() & outputs) < len(outputs):
        raise network.invalid("networkOutputs", "the names of different vertices")
    stored = network.get("topologicalOrderStr") and network.get("topologicalOrder")
    order = network.names("topologicalOrderStr") if stored else _sorted(inputs, vertices)
    ordered: dict[str, Vertex] = {}
    ready = set(inputs)
    for name in order:
        if name in vertices and ready.issuperset(vertices[name].sources):
            ordered[name] = vertices[name]
            ready.add(name)
    if stuck := [name for name in vertices if name not in ordered]:
        raise Refusal(f"the inputs of {listed(stuck)} are missing, or come too late. {DAMAGED}")
    return Topology(inputs, outputs, ordered)


def _sorted(inputs: list[str], vertices: dict[str, Vertex]) -> list[str]:
    """The order that Deeplearning4j works out for a file that stores none."""
    names = [*inputs, *vertices]
    waiting = {name: set(vertex.sources) for name, vertex in vertices.items()}
    readers: dict[str, list[int]] = {}
    for number, name in enumerate(names):
        for source in waiting.get(name, ()):
            readers.setdefault(source, []).append(number)
    order, queue = [], deque(inputs)
    while queue:
        order.append(name := queue.popleft())
        for number in _as_hash_set(readers.get(name, [])):
            waiting[names[number]].remove(name)
            if not waiting[names[number]]:
                queue.append(names[number])
    return order


def _as_hash_set(numbers: list[int]) -> list[int]:
    """In the order in which Java's HashSet gives them back."""
    buckets = 16
    while len(numbers) > 0.75 * buckets:
        buckets *= 2
    return sorted(numbers, key=lambda number: number % buckets)


def _parts(vertex: Part) -> list[Part]:
    match vertex.kind:
        case "LayerVertex":
            vertex.skip("outputVertex")
            layer = _layer_of(vertex.get("layerConf"), vertex.where)
            parts = _with_preprocessor(layer, vertex.get("preProcessor"))
        case "PreprocessorVertex":
            vertex.skip("outputType")
            parts = _preprocessors(vertex.part("preProcessor", "preprocessor"))
        case "FrozenVertex":
            parts = _parts(vertex.part("underlying", "vertex"))
        case _:
            return [vertex]
    vertex.check_all_read()
    return parts


def _layer_of(configuration: object, where: str) -> Part:
    """The other fields of a layer's configuration are for the optimiser."""
    return Part(configuration, "layer", where, "NeuralNetConfiguration").part("layer", "layer")


def _with_preprocessor(layer: Part, preprocessor: object) -> list[Part]:
    if preprocessor is None:
        return [layer]
    parts = _preprocessors(Part(preprocessor, "preprocessor", layer.where))
    forget_stale_sizes(parts[-1], layer)
    return [*parts, layer]


def _preprocessors(part: Part) -> list[Part]:
    if part.kind not in COMPOSABLE:
        return [part]
    return [inner for each in composed(part) for inner in _preprocessors(each)]
