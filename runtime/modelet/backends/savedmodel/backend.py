"""The SavedModel implementation of `Backend`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from modelet.backends.savedmodel.assets import refuse_unwritten
from modelet.backends.savedmodel.export import read_meta_graph, start_up_steps
from modelet.backends.savedmodel.graph import Graph
from modelet.backends.savedmodel.operations import require_cpu_kernels
from modelet.backends.savedmodel.rows import row_dependence, steady_nodes
from modelet.backends.savedmodel.runner import SavedModelRunner
from modelet.backends.savedmodel.session import Calls, start_session
from modelet.backends.savedmodel.signatures import StoredSignatures
from modelet.backends.savedmodel.state import effects_of, unvarying
from modelet.backends.savedmodel.unfilled import require_filled
from modelet.backends.savedmodel.value_sizes import value_sized
from modelet.model import Cut, Hardware, Runner


class SavedModelBackend:
    classifier = None
    side_files = ()
    uses_threads = True
    can_reset = False

    def __init__(self, path: Path) -> None:
        meta = read_meta_graph(path)
        self._graph = Graph(meta)
        restore = meta.saver_def.restore_op_name
        saved = bool(restore and effects_of(self._graph.program.trace((), [restore])).uses)
        self._steps = start_up_steps(path, meta, has_saved_state=saved)
        for step in self._steps:
            refuse_unwritten(self._graph.program, step)
        self.stored_signatures = StoredSignatures(meta.signature_def, self._graph)
        cuts = {
            each.name: each.cut for each in self.stored_signatures.callable if not each.left_out
        }
        self.whole = cuts.get("serving_default")

    def check(self, cut: Cut) -> None:
        self._graph.resolve(cut)

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> dict[Cut, Runner]:
        graph = self._graph
        stored = [each.cut for each in self.stored_signatures.callable]
        nodes = {cut: graph.resolve(cut) for cut in dict.fromkeys([*cuts, *stored])}
        traces = {
            cut: graph.program.trace(each.inputs, each.outputs) for cut, each in nodes.items()
        }
        require_cpu_kernels(node.op for cut in cuts for node in traces[cut].nodes.values())
        effects = {cut: effects_of(trace) for cut, trace in traces.items()}
        written = {name for each in effects.values() for name in each.writes}

        calls = self._calls = Calls(partial(start_session, graph.imported, self._steps, hardware))
        is_filled = require_filled(calls.session, [traces[cut] for cut in cuts], written)
        self.can_reset = is_filled and all(effects[cut].stays_inside for cut in cuts)
        self._runners: dict[Cut, SavedModelRunner] = {}
        for cut in dict.fromkeys(cuts):
            inputs = list(map(graph.spec, cut.inputs, nodes[cut].inputs))
            has_state = effects[cut].changes_something or bool(effects[cut].uses & written)
            self._runners[cut] = runner = SavedModelRunner(
                calls,
                nodes[cut],
                inputs=inputs,
                outputs=list(map(graph.spec, cut.outputs, nodes[cut].outputs)),
                has_state=has_state,
                row_dependence="The model has state"
                if has_state
                else row_dependence(traces[cut], nodes[cut], inputs),
                unvarying=unvarying(traces[cut], written),
                steady=() if has_state else steady_nodes(traces[cut], nodes[cut], inputs),
                value_sized=value_sized(traces[cut], nodes[cut], inputs),
            )
            runner.prepare()
        return dict(self._runners)

    def reset(self) -> None:
        for runner in self._runners.values():
            runner.release()
        self._calls.restart()
        for runner in self._runners.values():
            runner.prepare()
