"""Finds things in an ONNX graph, and cuts parts out of it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import onnx

from modelet.backends.traversal import upstream
from modelet.errors import InvalidSignature, listed, suggestion
from modelet.model import Cut

_SELECTING = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}
# The positions of the inputs whose values are sizes.
_SIZES = {
    **dict.fromkeys(("ConstantOfShape", "Loop"), slice(0, 1)),
    **dict.fromkeys(("Expand", "Pad", "Reshape", "Split", "Tile", "TopK"), slice(1, 2)),
    "Range": slice(0, 3),
    "Slice": slice(1, 3),
}


class Graph:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model
        graph = model.graph
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self._functions = {
            (each.domain, each.name, each.overload): each for each in model.functions
        }
        constants = {*self.weights, *(sparse.values.name for sparse in graph.sparse_initializer)}
        # Inputs with a default, and the weights that some exporters list in the same way.
        self.defaulted = {value.name: value for value in graph.input if value.name in constants}
        self.whole = Cut(
            inputs=tuple(value.name for value in graph.input if value.name not in constants),
            outputs=tuple(value.name for value in graph.output),
        )

    def check(self, cut: Cut) -> set[str]:
        """The tensors that the cut needs and is not fed."""
        known = {*self.whole.inputs, *self.producers, *self.weights}
        for name in (*cut.inputs, *cut.outputs):
            if name not in known:
                inner = [node for node in self.producers if node not in self.whole.outputs]
                raise InvalidSignature(
                    f"the model has no node {name!r}.{suggestion(name, known)} "
                    f"Its inputs: {listed(self.whole.inputs)}. "
                    f"Its outputs: {listed(self.whole.outputs)}. Its inner nodes: {listed(inner)}."
                )
        needed = self.needed(cut).difference(cut.inputs)
        if unfed := [name for name in self.whole.inputs if name in needed]:
            raise InvalidSignature(
                f"computing {listed(cut.outputs)} needs the model's input {listed(unfed)}. "
                "Add it to the inputs."
            )
        return needed

    def extract(self, cut: Cut) -> onnx.ModelProto:
        """A model with exactly these inputs and outputs, and only the nodes between them."""
        source, fed = self.model.graph, set(cut.inputs)
        computed = self.needed(cut).union(cut.optional) - fed
        declared = {value.name: value for value in source.output}
        part = onnx.ModelProto(
            producer_name=self.model.producer_name,
            ir_version=max(self.model.ir_version, 4),  # From 4, weights need not be inputs.
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        graph = part.graph
        graph.name = source.name
        graph.input.extend(self._input_types((*cut.inputs, *cut.optional)))
        # Where an output has no type, onnxruntime works it out.
        graph.output.extend(
            declared.get(name) or onnx.ValueInfoProto(name=name) for name in cut.outputs
        )
        graph.value_info.extend(value for value in source.value_info if value.name in computed)
        graph.initializer.extend(each for each in source.initializer if each.name in computed)
        graph.sparse_initializer.extend(
            each for each in source.sparse_initializer if each.values.name in computed
        )
        graph.node.extend(node for node in source.node if not computed.isdisjoint(node.output))
        for node in graph.node:
            # A node that stays for one of its outputs must not also write one that is fed.
            node.output[:] = [f"{name}/unused" if name in fed else name for name in node.output]
        return part

    def origin(self, name: str, *, through: Collection[str]) -> tuple[onnx.NodeProto | None, str]:
        """The node that made a tensor, and its name there, looking past some operators."""
        for _ in range(len(self.producers)):  # Bounded, as a damaged graph may hold a cycle.
            node = self.producers.get(name)
            if node is None or node.op_type not in through or not node.input:
                break
            name = node.input[0]
        return self.producers.get(name), name

    def needed(self, cut: Cut) -> set[str]:
        """The tensors that the outputs are computed from."""

        def sources(name: str) -> Iterable[str]:
            is_computed = name not in cut.inputs and name in self.producers
            return reads(self.producers[name]) if is_computed else ()

        return set(upstream(cut.outputs, sources)) - {""}

    def has_spare_nodes(self) -> bool:
        """Whether any is needed by no output."""
        needed = self.needed(self.whole)
        return any(needed.isdisjoint(node.output) for node in self.model.graph.node)

    def within(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """The node, and those of its bodies and of the functions that it calls, at any depth."""
        pending, called = [node], set()
        while pending:
            yield (node := pending.pop())
            for attribute in node.attribute:
                pending.extend(attribute.g.node)
            key = (node.domain, node.op_type, node.overload)
            if key in self._functions and key not in called:
                called.add(key)
                pending.extend(self._functions[key].node)

    def _input_types(self, names: Collection[str]) -> Iterable[onnx.ValueInfoProto]:
        types = {value.name: value for value in self.model.graph.input}
        if not types.keys() >= set(names):
            inferred = onnx.shape_inference.infer_shapes(self.model).graph
            types = {
                value.name: value for value in (*inferred.value_info, *inferred.output)
            } | types
        if untyped := [name for name in names if name not in types]:
            raise InvalidSignature(
                f"The node {listed(untyped)} cannot be fed, as the model does not say what type it "
                "has. Feed another node, or export the model with this one as an input."
            )
        return (types[name] for name in names)


def reads(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and whatever the bodies of If, Loop and Scan take from around them."""
    yield from node.input
    for attribute in node.attribute:
        for body in (attribute.g, *attribute.graphs):
            own = {value.name for value in body.input} | {each.name for each in body.initializer}
            own.update(name for inner in body.node for name in inner.output)
            used = [name for inner in body.node for name in reads(inner)]
            used.extend(value.name for value in body.output)
            yield from (name for name in used if name not in own)


def value_sized(graph: Graph, outputs: Sequence[str], fed: Collection[str]) -> dict[int, str]:
    """Finds the outputs whose first dimension may follow a request's values, as a detector's does.

    By position, with the operator that is the cause. `fed` has the inputs that hold rows.
    """

    def value_sources(name: str) -> Iterable[str]:
        node = graph.producers.get(name)
        return reads(node) if node and node.op_type not in ("Shape", "Size") else ()

    def size_sources(name: str) -> Iterable[str]:
        node = graph.producers.get(name)
        if node and node.op_type.startswith("Scatter"):
            return node.input[:1]
        return (_first_size(node, graph) or reads(node)) if node else ()

    def cause(name: str) -> str | None:
        if not (node := graph.producers.get(name)):
            return None
        sizes = _first_size(node, graph) or node.input[_SIZES.get(node.op_type, slice(0))]
        if any(each in fed for each in upstream(sizes, value_sources)):
            return str(node.op_type)
        return next((n.op_type for n in graph.within(node) if n.op_type in _SELECTING), None)

    causes = (next(filter(None, map(cause, upstream([n], size_sources))), None) for n in outputs)
    return {position: operator for position, operator in enumerate(causes) if operator}


def _first_size(node: onnx.NodeProto, graph: Graph) -> list[str]:
    """The tensor that alone gives a Reshape its first dimension, if the graph computes one."""
    if node.op_type != "Reshape" or len(node.input) < 2:
        return []
    maker, name = graph.origin(node.input[1], through=("Concat", "Cast", "Unsqueeze", "Identity"))
    return [name] if maker and maker.op_type != "Constant" else []
