"""Finds the runs that change something, or that read what another run changes."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tensorflow.core.framework.node_def_pb2 import NodeDef

from modelet.backends.savedmodel.operations import definition
from modelet.backends.savedmodel.program import FED, Node, Port, Trace
from modelet.backends.traversal import upstream

_HOLDERS = {
    *("VarHandleOp", "Variable", "VariableV2", "HashTable", "HashTableV2"),
    *(
        f"Mutable{kind}{version}"
        for kind in ("HashTable", "HashTableOfTensors", "DenseHashTable")
        for version in ("", "V2")
    ),
}
_READERS = {
    *("ReadVariableOp", "ResourceGather", "ResourceGatherNd", "VariableShape"),
    *("VarIsInitializedOp", "IsVariableInitialized", "DisableCopyOnRead"),
    *(f"LookupTable{verb}{v}" for verb in ("Find", "Size", "Export") for v in ("", "V2")),
}
# TensorFlow marks these as stateful, but nothing that they do themselves outlasts the run.
_HARMLESS = {
    *("Assert", "Print", "PrintV2", "CheckNumerics", "CheckNumericsV2"),
    *("While", "If", "Case", "StatefulPartitionedCall"),
    *("RefIdentity", "RefSwitch", "RefEnter"),
}
_WRITE_ONLY_THEIR_FIRST = ("Assign", "Scatter", "ResourceScatter", "LookupTable")
# What these change ends with the session, and unlike a queue's operations they never wait.
_STAY_INSIDE = (*_WRITE_ONLY_THEIR_FIRST, "Random", "Rng", "Stateful", "Multinomial", "Truncated")


@dataclass(frozen=True)
class Effects:
    """The sets name variables and tables."""

    changes_something: bool
    stays_inside: bool
    """Whether a new session undoes all of it."""
    uses: frozenset[str]
    writes: frozenset[str]


def effects_of(trace: Trace) -> Effects:
    uses: set[str] = set()
    writes: set[str] = set()
    written: list[Port] = []
    changers: set[str] = set()
    for node in trace.nodes.values():
        held = _held(node)
        uses |= held
        if ops := _changers(node):
            changers |= ops
            writes |= held
            written += (
                node.inputs[:1] if node.op.startswith(_WRITE_ONLY_THEIR_FIRST) else node.inputs
            )
    return Effects(
        changes_something=bool(changers),
        stays_inside=all(op.startswith(_STAY_INSIDE) for op in changers),
        uses=frozenset(uses),
        writes=frozenset(writes | _behind(written, trace)),
    )


def unvarying(trace: Trace, written: Collection[str]) -> frozenset[str]:
    """The nodes that do the same in every run, by the names that TensorFlow's errors give."""
    readers = defaultdict(list)
    changing = []
    for node in trace.nodes.values():
        if node.op in ("Switch", "RefSwitch"):  # The trace does not show what is in such a branch.
            return frozenset()
        for port in node.inputs:
            readers[trace.source(port).node].append(node.name)
        if node.op == FED or _changers(node) or not _held(node).isdisjoint(written):
            changing.append(node.name)

    def in_errors(names: Iterable[str]) -> frozenset[str]:
        nodes = (trace.nodes[name] for name in names)
        return frozenset(
            each.name.rpartition(">")[2] for node in nodes for each in (node, *node.inner)
        )

    # The edges are reversed, so this walks on to all that read them.
    return in_errors(trace.nodes) - in_errors(upstream(changing, lambda name: readers[name]))


def _held(node: Node) -> set[str]:
    return {identity(each) for each in (node, *node.inner) if each.op in _HOLDERS}


def _changers(node: Node) -> set[str]:
    return {each.op for each in (node, *node.inner) if _may_change_something(each.op)}


def _may_change_something(op: str) -> bool:
    if op in _HOLDERS or op in _READERS or op in _HARMLESS:
        return False
    if op.startswith("TensorArray"):  # An array lasts for one run.
        return False
    known = definition(op)  # None for an input, and for a function, whose nodes are looked at.
    return bool(known and (known.is_stateful or any(each.is_ref for each in known.input_arg)))


def _behind(ports: Iterable[Port], trace: Trace) -> set[str]:
    """Whatever these may be handles of. Any operation but a reader may pass a handle on."""

    def makers(inputs: Iterable[Port]) -> list[str]:
        return [node.name for node in map(trace.maker, inputs) if node.op not in _READERS]

    names = upstream(makers(ports), lambda name: makers(trace.nodes[name].inputs))
    return {held for name in names for held in _held(trace.nodes[name])}


def identity(holder: Node | NodeDef) -> str:
    """Nodes with one shared name hold the same thing."""
    shared = holder.attr.get("shared_name")
    return str(shared.s.decode() if shared and shared.s else holder.name.rpartition(">")[2])
