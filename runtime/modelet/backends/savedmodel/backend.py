"""The SavedModel implementation of `Backend`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

import tensorflow as tf
from tensorflow.python.client.session import Session

from modelet.backends.savedmodel.assets import refuse_unwritten
from modelet.backends.savedmodel.export import read_meta_graph, start_up_steps
from modelet.backends.savedmodel.graph import Graph
from modelet.backends.savedmodel.operations import require_cpu_kernels
from modelet.backends.savedmodel.program import Trace
from modelet.backends.savedmodel.rows import row_dependence, steady_nodes
from modelet.backends.savedmodel.runner import SavedModelRunner
from modelet.backends.savedmodel.session import Calls, start_session
from modelet.backends.savedmodel.signatures import in_order, read_signatures
from modelet.backends.savedmodel.state import effects_of, identity, unvarying
from modelet.backends.savedmodel.value_sizes import value_sized
from modelet.errors import ModelLoadFailed, listed
from modelet.model import Cut, CutInfo, Hardware, Interrupt, ModelInfo
from modelet.tensors import Tensor, TensorSpec

_IS_FILLED: dict[str, Callable[[tf.Tensor], tf.Tensor]] = {
    "VarHandleOp": lambda handle: tf.raw_ops.VarIsInitializedOp(resource=handle),
    "Variable": lambda ref: tf.raw_ops.IsVariableInitialized(ref=ref),
    "VariableV2": lambda ref: tf.raw_ops.IsVariableInitialized(ref=ref),
}
_FIND = {"HashTable": tf.raw_ops.LookupTableFind, "HashTableV2": tf.raw_ops.LookupTableFindV2}
_FILLERS = {"Assign", "AssignVariableOp", "LookupTableImportV2", "InitializeTableV2"}


class SavedModelBackend:
    def __init__(self, path: Path) -> None:
        meta = read_meta_graph(path)
        self._graph = Graph(meta)
        restore = meta.saver_def.restore_op_name
        saved = bool(restore and effects_of(self._graph.program.trace((), [restore])).uses)
        self._steps = start_up_steps(path, meta, has_saved_state=saved)
        for step in self._steps:
            refuse_unwritten(self._graph.program, step)
        stored = meta.signature_def
        signatures, unusable = read_signatures(stored, self._graph)
        default = signatures.get("serving_default")
        self._info = ModelInfo(
            whole=in_order(default, meta) if default and not default.left_out else None,
            uses_threads=True,
            signatures=signatures,
            unusable_signatures=unusable,
            definitions={name: stored[name].SerializeToString() for name in sorted(stored)},
        )

    def describe(self) -> ModelInfo:
        return self._info

    def check(self, cut: Cut) -> frozenset[str]:
        self._graph.resolve(cut)
        return frozenset()

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> "SavedModel":
        graph = self._graph
        stored = [each.cut for each in self._info.signatures.values()]
        nodes = {cut: graph.resolve(cut) for cut in dict.fromkeys([*cuts, *stored])}
        traces = {
            cut: graph.program.trace(each.inputs, each.outputs) for cut, each in nodes.items()
        }
        require_cpu_kernels(node.op for cut in cuts for node in traces[cut].nodes.values())
        effects = {cut: effects_of(trace) for cut, trace in traces.items()}
        written = {name for each in effects.values() for name in each.writes}

        calls = Calls(partial(start_session, graph.imported, self._steps, hardware))
        is_filled = require_filled(calls.session, [traces[cut] for cut in cuts], written)
        runners = {}
        for cut in dict.fromkeys(cuts):
            trace, inputs = traces[cut], list(map(graph.spec, cut.inputs, nodes[cut].inputs))
            has_state = effects[cut].changes_something or bool(effects[cut].uses & written)
            info = CutInfo(
                inputs=inputs,
                outputs=list(map(graph.spec, cut.outputs, nodes[cut].outputs)),
                has_state=has_state,
                row_dependence="The model has state"
                if has_state
                else row_dependence(trace, nodes[cut], inputs),
                value_sized=value_sized(trace, nodes[cut], inputs),
            )
            steady = () if has_state else steady_nodes(trace, nodes[cut], inputs)
            runners[cut] = SavedModelRunner(
                calls, nodes[cut], info, unvarying(trace, written), steady
            )
            runners[cut].prepare()
        specs = {n: graph.spec(n, n) for cut in stored for n in (*cut.inputs, *cut.outputs)}
        can_reset = is_filled and all(effects[cut].stays_inside for cut in cuts)
        return SavedModel(calls, runners, specs, can_reset=can_reset)


class SavedModel:
    def __init__(
        self,
        calls: Calls,
        runners: dict[Cut, SavedModelRunner],
        specs: Mapping[str, TensorSpec],
        *,
        can_reset: bool,
    ) -> None:
        """`specs` has the nodes of the stored signatures, which go by the graph's full names."""
        self.cuts = {cut: runner.info for cut, runner in runners.items()}
        self.can_reset = can_reset
        self._calls = calls
        self._runners = runners
        self._specs = specs

    def run(
        self, cut: Cut, tensors: Sequence[Tensor], worker: int, interrupt: Interrupt | None = None
    ) -> list[Tensor]:
        """TensorFlow could stop a run only by closing the session, so nothing interrupts it."""
        if runner := self._runners.get(cut):
            return runner.run(tensors)
        info = CutInfo.of_unloaded(cut, self._specs)
        return SavedModelRunner(self._calls, cut, info).run(tensors)

    def reset(self) -> None:
        for runner in self._runners.values():
            runner.release()
        self._calls.restart()
        for runner in self._runners.values():
            runner.prepare()


def require_filled(session: Session, traces: Collection[Trace], written: Collection[str]) -> bool:
    """Finds the variables and tables that a signature reads, but that starting up left empty.

    False if some are left for a signature to fill. `written` is as in `Effects`.
    """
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
