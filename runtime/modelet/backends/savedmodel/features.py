"""The features that a signature parses from `tf.Example`s. Only the graph names them."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from modelet.backends.savedmodel.graph import Graph
from modelet.backends.savedmodel.program import Node, Port, Trace
from modelet.model import Cut
from modelet.tensors import STRING, TensorSpec

# By TensorFlow's numbers for the three types that a feature can have.
_DTYPES: dict[int, np.dtype[Any]] = {1: np.dtype(np.float32), 7: STRING, 9: np.dtype(np.int64)}


def parsed_features(graph: Graph, nodes: Cut) -> list[TensorSpec]:
    """Empty unless the only input takes serialised examples."""
    if [graph.spec(name, name).dtype for name in nodes.inputs] != [STRING]:
        return []
    trace = graph.program.trace(nodes.inputs, nodes.outputs)
    return [each for node in trace.nodes.values() for each in _features(node, trace)]


def _features(node: Node, trace: Trace) -> Iterator[TensorSpec]:
    def constants(ports: Sequence[Port]) -> list[bytes]:
        sources = map(trace.maker, ports)
        values = (each.attr["value"].tensor for each in sources if each.op == "Const")
        return [key for value in values for key in value.string_val]

    attr = node.attr
    match node.op:
        case "ParseExample":
            keys = constants(node.inputs[2 : 2 + attr["Nsparse"].i + attr["Ndense"].i])
        case "ParseExampleV2":
            keys = constants(node.inputs[2:4])
        case "ParseSingleExample":
            keys = [*attr["sparse_keys"].list.s, *attr["dense_keys"].list.s]
        case _:
            return
    sparse, dense = attr["sparse_types"].list.type, attr["Tdense"].list.type
    sizes = (math.prod(abs(d.size) for d in each.dim) for each in attr["dense_shapes"].list.shape)
    counts = [*[1] * len(sparse), *sizes]
    if len(keys) == len(counts):
        for key, kind, count in zip(keys, [*sparse, *dense], counts, strict=True):
            yield TensorSpec(key.decode(errors="replace"), _DTYPES[kind], (count,))
