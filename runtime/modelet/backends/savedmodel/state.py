"""Finds the runs that change something, or that read what another run changes."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from tensorflow.core.framework.node_def_pb2 import NodeDef

from modelet.backends.savedmodel.operations import definition
from modelet.backends.savedmodel.program import FED, Node, Port, Trace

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
        held = {identity(each) for each in (node, *node.inner) if each.op in _HOLDERS}
        uses |= held
        if ops := {each.op for each in (node, *node.inner) if _may_change_something(each.op)}:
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
    pending = []
    for node in trace.nodes.values():
        if node.op in ("Switch", "RefSwitch"):  # The trace does not show what is in such a branch.
            return frozenset()
        for port in node.inputs:
            readers[trace.source(port).node].append(node)
        if node.op == FED or any(
            _may_change_something(each.op) or (each.op in _HOLDERS and identity(each) in written)
            for each in (node, *node.inner)
        ):
            pending.append(node)
    varying: dict[str, Node] = {}
    while pending:
        if (node := pending.pop()).name not in varying:
            varying[node.name] = node
            pending += readers[node.name]

    def names(nodes: Iterable[Node]) -> frozenset[str]:
        return frozenset(
            each.name.rpartition(">")[2] for node in nodes for each in (node, *node.inner)
        )

    return names(trace.nodes.values()) - names(varying.values())


def _may_change_something(op: str) -> bool:
    if op in _HOLDERS or op in _READERS or op in _HARMLESS:
        return False
    if op.startswith("TensorArray"):  # An array lasts for one run.
        return False
    known = definition(op)  # None for an input, and for a function, whose nodes are looked at.
    return bool(known and (known.is_stateful or any(each.is_ref for each in known.input_arg)))


def _behind(ports: Iterable[Port], trace: Trace) -> set[str]:
    """Whatever these may be handles of. Any operation but a reader may pass a handle on."""
    found: set[str] = set()
    seen = set()
    pending = list(ports)
    while pending:
        node = trace.maker(pending.pop())
        if node.name not in seen and node.op not in _READERS:
            seen.add(node.name)
            found |= {identity(each) for each in (node, *node.inner) if each.op in _HOLDERS}
            pending += node.inputs
    return found


def identity(holder: Node | NodeDef) -> str:
    """Nodes with one shared name hold the same thing."""
    shared = holder.attr.get("shared_name")
    return str(shared.s.decode() if shared and shared.s else holder.name.rpartition(">")[2])
