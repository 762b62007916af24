"""Finds the variables and tables that a signature reads, but that starting up left empty."""

from collections.abc import Callable, Collection

import tensorflow as tf
from tensorflow.python.client.session import Session

from modelet.backends.savedmodel.program import Trace
from modelet.backends.savedmodel.state import identity
from modelet.errors import ModelLoadFailed, listed

_IS_FILLED: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "VarHandleOp": lambda handle: tf.raw_ops.VarIsInitializedOp(resource=handle),
    "Variable": lambda ref: tf.raw_ops.IsVariableInitialized(ref=ref),
    "VariableV2": lambda ref: tf.raw_ops.IsVariableInitialized(ref=ref),
}
_FIND = {"HashTable": tf.raw_ops.LookupTableFind, "HashTableV2": tf.raw_ops.LookupTableFindV2}
_FILLERS = {"Assign", "AssignVariableOp", "LookupTableImportV2", "InitializeTableV2"}


def require_filled(session: Session, traces: Collection[Trace], written: Collection[str]) -> bool:
    """False if some are left for a signature to fill. `written` is as in `Effects`."""
    nodes = [node for trace in traces for node in trace.nodes.values()]
    read = {
        trace.source(port).node
        for trace in traces
        for node in trace.nodes.values()
        for port in node.inputs
    }
    holders = {node.name: node for node in nodes if node.name in read}
    operations = [op for op in session.graph.get_operations() if op.name in holders]
    with session.graph.as_default():
        asked = {
            op.name: _IS_FILLED[op.type](op.outputs[0])
            for op in operations
            if op.type in _IS_FILLED
        }
        empty = [name for name, is_filled in session.run(asked).items() if not is_filled]
        empty += [op.name for op in operations if op.type in _FIND and _is_empty(op, session)]
    fills = any(each.op in _FILLERS for node in nodes for each in (node, *node.inner))
    lost = sorted(name for name in empty if not (fills and identity(holders[name]) in written))
    if variables := [name for name in lost if name in asked]:
        raise ModelLoadFailed(
            f"The model cannot answer, as the export restores no value for the variables "
            f"{listed(variables, limit=5)}. Export a Keras 3 model with `model.export(path)`, not "
            "with `tf.saved_model.save`. In any other, make them part of what is saved."
        )
    if lost:
        raise ModelLoadFailed(
            f"The model cannot answer, as the export never fills the tables "
            f"{listed(lost, limit=5)}. Export it with `main_op=tf.compat.v1.tables_initializer()` "
            "in TensorFlow 1, or with the tables as attributes of the saved object."
        )
    return not empty


def _is_empty(table: tf.Operation, session: Session) -> bool:
    """Only a look-up tells a table that was never filled from one that was filled with nothing."""
    keys = tf.zeros([1], table.get_attr("key_dtype"))
    default = tf.zeros([], table.get_attr("value_dtype"))
    try:
        session.run(
            _FIND[table.type](table_handle=table.outputs[0], keys=keys, default_value=default)
        )
    except tf.errors.FailedPreconditionError:
        return True
    return False
