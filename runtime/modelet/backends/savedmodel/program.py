"""The operations that a run executes, with function calls written out in place."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from modelet.backends.savedmodel.operations import definition

FED = "_Fed"
_CALLS = {"PartitionedCall", "StatefulPartitionedCall"}


class Port(NamedTuple):
    node: str
    output: int

    @classmethod
    def of(cls, tensor: str) -> "Port":
        node, _, output = tensor.partition(":")
        return cls(node, int(output or 0))


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: Sequence[Port] = ()
    attr: Mapping[str, Any] = field(default_factory=dict)
    inner: Sequence[NodeDef] = ()
    """All that is in the functions of a loop, a branch or the like."""


@dataclass
class Trace:
    nodes: dict[str, Node] = field(default_factory=dict)
    results: dict[Port, Port] = field(default_factory=dict)
    """What stands for a tensor that is fed, or that a call returns."""

    def source(self, port: Port) -> Port:
        while port in self.results:
            port = self.results[port]
        return port

    def maker(self, port: Port) -> Node:
        return self.nodes[self.source(port).node]


class Program:
    def __init__(self, graph: GraphDef) -> None:
        self._nodes = {node.name: node for node in graph.node}
        self._functions = {each.signature.name: each for each in graph.library.function}

    def ops(self) -> set[str]:
        """Leaves out functions that nothing calls, such as those kept for training."""
        nodes = [*self._nodes.values(), *self._inner(self._nodes.values())]
        return {node.op for node in nodes} - self._functions.keys()

    def upstream(self, fed: Collection[str], wanted: Iterable[str]) -> list[NodeDef]:
        """The nodes of the top level that must run."""
        ports = set(map(Port.of, fed))
        found: dict[str, NodeDef] = {}
        pending = list(wanted)
        while pending:
            edge = pending.pop()
            port = Port.of(edge.lstrip("^"))
            node = self._nodes[port.node]
            # To wait for a node is to run it, even if it is fed. Only a placeholder is replaced.
            replaced = port in ports and (edge[0] != "^" or node.op.startswith("Placeholder"))
            if not replaced and port.node not in found:
                found[port.node] = node
                pending += node.input
        return list(found.values())

    def trace(self, fed: Collection[str], wanted: Iterable[str]) -> Trace:
        trace = Trace()
        for node in self.upstream(fed, wanted):
            inputs = [Port.of(edge) for edge in node.input if edge[0] != "^"]
            self._add(trace, node, node.name, inputs)
        for tensor in fed:
            trace.nodes[f"<{tensor}>"] = Node(f"<{tensor}>", FED)
            trace.results[Port.of(tensor)] = Port(f"<{tensor}>", 0)
        return trace

    def _add(self, trace: Trace, node: NodeDef, name: str, inputs: list[Port]) -> None:
        if node.op not in _CALLS:
            trace.nodes[name] = Node(name, node.op, inputs, node.attr, self._inner([node]))
            return
        function = self._functions[node.attr["f"].func.name]
        names = (argument.name for argument in function.signature.input_arg)
        arguments = dict(zip(names, inputs, strict=True))
        makers = {each.name: each for each in function.node_def}

        def port(edge: str) -> Port:
            if edge in arguments:
                return arguments[edge]
            producer, output, index = edge.split(":")
            return Port(f"{name}>{producer}", self._position(makers[producer], output) + int(index))

        for each in function.node_def:
            ports = [port(edge) for edge in each.input if edge[0] != "^"]
            self._add(trace, each, f"{name}>{each.name}", ports)
        for index, result in enumerate(function.signature.output_arg):
            trace.results[Port(name, index)] = port(function.ret[result.name])

    def _position(self, node: NodeDef, output: str) -> int:
        """Of the first tensor of this output. Those before it may be lists."""
        function = self._functions.get(node.op)
        signature = function.signature if function else definition(node.op)
        assert signature
        position = 0
        for each in takewhile(lambda each: each.name != output, signature.output_arg):
            length = node.attr.get(each.number_attr or each.type_list_attr)
            position += (length.i or len(length.list.type)) if length else 1
        return position

    def _inner(self, nodes: Iterable[NodeDef]) -> list[NodeDef]:
        inner: list[NodeDef] = []
        seen = set()
        pending = list(nodes)
        while pending:
            for name in _named_functions(pending.pop()):
                if name in self._functions and name not in seen:
                    seen.add(name)
                    inner += self._functions[name].node_def
                    pending += self._functions[name].node_def
        return inner


def _named_functions(node: NodeDef) -> Iterator[str]:
    yield node.op  # TensorFlow 1 calls a function by using its name as an operation.
    for value in node.attr.values():
        if value.HasField("func"):
            yield value.func.name
        elif value.HasField("list"):
            yield from (each.name for each in value.list.func)
