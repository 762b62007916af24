"""The features that a SavedModel parses from `tf.Example`s. Only its graph names them."""

import math
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from modelet.backends.base import STRING, TensorSpec
from modelet.errors import ModelLoadFailed
from modelet.serving.model import ServedModel

if TYPE_CHECKING:
    from modelet.backends.savedmodel.program import Node, Port, Trace

# By TensorFlow's numbers for the three types that a feature can have.
_DTYPES: dict[int, np.dtype[Any]] = {1: np.dtype(np.float32), 7: STRING, 9: np.dtype(np.int64)}

# By input node, and then by feature, with the number of values as the shape.
Parsers = dict[str, dict[str, TensorSpec]]

_found: WeakKeyDictionary[ServedModel, Parsers] = WeakKeyDictionary()
_reading = threading.Lock()


def parsed_features(model: ServedModel, node: TensorSpec) -> Sequence[TensorSpec]:
    """Empty unless `node` takes serialised examples. The first call for a model may block."""
    if model.files.format != "SavedModel" or node.dtype != STRING:
        return ()
    with _reading:
        if model not in _found:
            _found[model] = _find(model)
        return list(_found[model].get(node.name, {}).values())


def _find(model: ServedModel) -> Parsers:
    # TensorFlow is an extra, so it is imported only once a SavedModel is known to be loaded.
    from modelet.backends.savedmodel.export import read_meta_graph
    from modelet.backends.savedmodel.program import Program

    try:
        program = Program(read_meta_graph(model.files.model).graph_def)
    except (OSError, ModelLoadFailed):
        return {}  # A loaded version may outlive its files.
    parsers: Parsers = {}
    for signature in model.signatures.values():
        fed = [entry.spec.name for entry in signature.inputs]
        if signature.own and len(fed) == 1:
            trace = program.trace(fed, [spec.name for spec in signature.outputs.values()])
            found = (each for node in trace.nodes.values() for each in _features(node, trace))
            parsers.setdefault(fed[0], {}).update({each.name: each for each in found})
    return parsers


def _features(node: "Node", trace: "Trace") -> Iterator[TensorSpec]:
    def constants(ports: Sequence["Port"]) -> list[bytes]:
        sources = (trace.nodes[trace.source(port).node] for port in ports)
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
