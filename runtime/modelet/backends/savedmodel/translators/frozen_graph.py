"""Wraps a frozen GraphDef in a SavedModel. All its nodes stay, so that any can be cut at."""

import json
from collections.abc import Sequence
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.meta_graph_pb2 import TensorInfo
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from modelet.backends.savedmodel.graph import Graph
from modelet.backends.savedmodel.translators.default_signature import store_default
from modelet.errors import InvalidSignature, ModelLoadFailed, listed, prefixed
from modelet.model import Cut, TranslationOptions

_META = "graph_meta.json"
_LARGEST_META = 2**24
_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
# What `tables_initializer` calls its operation, which freezing keeps if it is asked to.
_FILL_TABLES = "init_all_tables"


def translate(source: Path, target: Path, options: TranslationOptions) -> None:
    saved = SavedModel(saved_model_schema_version=1)
    meta = saved.meta_graphs.add()
    meta.meta_info_def.tags.append("serve")
    try:
        meta.graph_def.ParseFromString(source.read_bytes())
    except DecodeError as error:
        raise ModelLoadFailed(
            f"{source.name} is a GraphDef that is damaged or cut short. Copy it again."
        ) from error
    graph, cut = Graph(meta), _named_nodes(source, options)
    if cut.outputs:
        with prefixed(f"In {source.name}, ", InvalidSignature):
            cut = cut if cut.inputs else cut._replace(inputs=_only_input(graph, cut))
            nodes = graph.resolve(cut)
        _require_frozen(source, graph, nodes)
        store_default(meta, _infos(graph, nodes.inputs), _infos(graph, nodes.outputs))
    elif not options.further_outputs:
        raise InvalidSignature(_ask_for_nodes(source, meta.graph_def))
    if any(node.name == _FILL_TABLES for node in meta.graph_def.node):
        meta.collection_def["saved_model_main_op"].node_list.value.append(_FILL_TABLES)
    target.mkdir()
    (target / "saved_model.pb").write_bytes(saved.SerializeToString())


def _named_nodes(source: Path, options: TranslationOptions) -> Cut:
    """The ordered nodes, and for a side that has none, those that Analytics Zoo recorded."""
    file = source.with_name(_META)
    if (options.inputs and options.outputs) or not file.is_file():
        return Cut(options.inputs, options.outputs)
    try:
        with file.open("rb") as stream:
            recorded = json.loads(stream.read(_LARGEST_META))
        sides = [recorded["input_names"], recorded["output_names"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        sides = [None]
    if not all(isinstance(s, list) and all(isinstance(name, str) for name in s) for s in sides):
        raise ModelLoadFailed(
            f"{_META} must be JSON with the lists input_names and output_names. Copy it again, or "
            "set spec.model.orderedInputNodes and orderedOutputNodes."
        )
    return Cut(options.inputs or tuple(sides[0]), options.outputs or tuple(sides[1]))


def _only_input(graph: Graph, cut: Cut) -> tuple[str, ...]:
    """The order of a graph's nodes means nothing, so that of several inputs must be given."""
    outputs = graph.resolve(Cut(cut.outputs, ())).inputs
    needed = graph.program.upstream((), outputs)
    inputs = sorted(node.name for node in needed if node.op in _PLACEHOLDERS)
    if len(inputs) > 1:
        raise InvalidSignature(
            f"the outputs need the inputs {listed(inputs)}. Put them in order, in "
            "spec.model.orderedInputNodes."
        )
    return tuple(inputs)


def _require_frozen(source: Path, graph: Graph, nodes: Cut) -> None:
    needed = graph.program.upstream(nodes.inputs, nodes.outputs)
    if variables := sorted(node.name for node in needed if node.op in _VARIABLES):
        raise ModelLoadFailed(
            f"{source.name} is not frozen: it has no values for the variables "
            f"{listed(variables, limit=5)}. Restore its checkpoint, and freeze it with "
            "`tf.compat.v1.graph_util.convert_variables_to_constants`, or export a SavedModel."
        )


def _infos(graph: Graph, names: Sequence[str]) -> dict[str, TensorInfo]:
    tensors = map(graph.imported.get_tensor_by_name, names)
    return {
        each.name.removesuffix(":0"): TensorInfo(
            name=each.name,
            dtype=each.dtype.base_dtype.as_datatype_enum,
            tensor_shape=each.shape.as_proto(),
        )
        for each in tensors
    }


def _ask_for_nodes(source: Path, definition: GraphDef) -> str:
    read = {name.lstrip("^").partition(":")[0] for node in definition.node for name in node.input}
    inputs = [node.name for node in definition.node if node.op in _PLACEHOLDERS]
    ends = [n.name for n in definition.node if n.input and n.name not in read and n.op != "NoOp"]
    return (
        f"{source.name} is a GraphDef, which does not say what to serve. Set "
        f"spec.model.orderedInputNodes and orderedOutputNodes, or put {_META} beside it. Its "
        f"placeholders are {listed(inputs)}, and it ends in {listed(ends)}."
    )
