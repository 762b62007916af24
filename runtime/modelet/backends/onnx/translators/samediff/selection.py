"""Picks the part of a graph to translate. A file has all that training needed, and no outputs."""

from collections.abc import Collection, Iterable
from graphlib import CycleError, TopologicalSorter

from modelet.backends.onnx.translators.samediff.flatbuffer import Damaged
from modelet.backends.onnx.translators.samediff.stored import StoredGraph


def needed_for(graph: StoredGraph, outputs: Iterable[str], cut: Collection[str]) -> list[str]:
    """The variables that lead to `outputs`, without what comes before `cut`."""
    found = dict.fromkeys(outputs)
    waiting = list(found)
    while waiting:
        for name in _sources(graph, waiting.pop(), cut):
            if name not in found:
                found[name] = None
                waiting.append(name)
    return list(found)


def in_order(graph: StoredGraph, names: Iterable[str], cut: Collection[str]) -> list[str]:
    sorter = TopologicalSorter({name: _sources(graph, name, cut) for name in names})
    try:
        return list(sorter.static_order())
    except CycleError:
        raise Damaged("an operation depends on its own result") from None


def likely_outputs(graph: StoredGraph) -> list[str]:
    """What the losses compare with labels, and the results that nothing else uses."""
    operations = {id(each): each for each in graph.producers.values()}.values()
    used = {name for operation in operations for name in operation.inputs}
    losses: list[str] = []
    ends: list[str] = []
    for operation in operations:
        if "loss" in operation.name or not graph.losses.isdisjoint(operation.outputs):
            losses += operation.outputs
        elif used.isdisjoint(operation.outputs):
            ends += operation.outputs
    return [*_predictions(graph, losses), *ends]


def _predictions(graph: StoredGraph, losses: list[str]) -> list[str]:
    """The last trained results before the labels come in."""
    try:
        names = in_order(graph, needed_for(graph, losses, ()), ())
    except Damaged:  # It has a loop.
        return []
    # Bit 0 stands for any trained variable, and each further bit for a placeholder.
    reads: dict[str, int] = {}
    placeholders = 0
    for name in names:
        variable = graph.variables[name]
        placeholders += variable.is_placeholder
        reads[name] = 1 << min(placeholders, 64) if variable.is_placeholder else variable.is_trained
        for source in _sources(graph, name, ()):
            reads[name] |= reads[source]
    everything = max((reads[name] >> 1 for name in losses), default=0)
    unlabelled = {name for name in names if 0 < reads[name] >> 1 != everything}
    last = unlabelled.intersection(needed_for(graph, losses, unlabelled))
    return [name for name in graph.producers if name in last and reads[name] & 1]


def _sources(graph: StoredGraph, name: str, cut: Collection[str]) -> Iterable[str]:
    return graph.producers[name].inputs if name in graph.producers and name not in cut else ()
