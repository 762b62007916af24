"""Finds the names and shapes of a model's inputs and outputs.

Only Keras-style models state their inputs' shapes. For the others, inputs with 2, 3, 4, 5 and 1
axes are tried in turn, and the layers fill in the sizes that they need.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from modelet.backends.onnx.input_limits import (
    declare_any_row_shape,
    declare_example_length,
    declare_id_ranges,
    declare_lengths,
)
from modelet.backends.onnx.translators.bigdl.layers.containers import first_layer, inner_graph
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import LAYERS, Network, check_intact
from modelet.backends.onnx.translators.bigdl.values import (
    Learned,
    Misfit,
    Open,
    Origin,
    Size,
    Sizes,
    Value,
    leaves,
)
from modelet.backends.onnx.translators.graph_writer import Dimensions, GraphWriter
from modelet.errors import ModelLoadFailed

_MOST_INPUTS = 256
_TRIALS_FOR_AN_INPUT = 32
_USUAL_LENGTHS = (8, 28, 32, 224, 227, 299, 64, 96, 100, 128, 200, 256, 500, *range(1, 51))
_NEXT_LENGTH = {1: 2, 2: 3, 3: 4, 4: 0}

Shapes = tuple[Sizes, ...]


@dataclass(frozen=True)
class Ports:
    model: Module
    shapes: Shapes
    trial: Network
    output_count: int
    example_length: int

    def write(self, graph: GraphWriter) -> None:
        # A name that several layers have would be ambiguous, and "/" starts the graph's own.
        layers = {name for name, n in self.trial.names.items() if n == 1 and name[0] != "/"}
        starts, ends = _own_names(self.model, layers)
        inputs = starts if len(starts) == len(self.shapes) else []
        outputs = ends if len(ends) == self.output_count and not set(ends) & set(inputs) else []
        inputs = inputs or _new_names("input", len(self.shapes), layers)
        outputs = outputs or _new_names("output", self.output_count, layers)
        for number, (name, sizes) in enumerate(zip(inputs, self.shapes, strict=True)):
            graph.input(name, graph.float_type, _dimensions(name, sizes))
            declare_id_ranges(declared := graph.graph.input[-1], self.trial.id_ranges[number])
            declare_example_length(declared, self.example_length)
            for axis, size in enumerate(sizes, 1):
                if isinstance(size, Open):  # onnxruntime crashes on a sequence with no steps.
                    declare_lengths(declared, axis, 1, None)
        network = Network(graph, layers.difference(inputs))
        results = _run(network, self.model, inputs, self.shapes)
        for name, value in zip(outputs, results, strict=True):
            graph.output(
                name if name in layers else value.name, name, _dimensions(name, value.sizes)
            )
        for each in graph.graph.input:
            if _is_only_reshaped(graph, each.name, network.reshaped):
                declare_any_row_shape(each)


def _is_only_reshaped(graph: GraphWriter, name: str, reshaped: set[str]) -> bool:
    """Its callers may then have sent [28, 28, 1] as well as [784]."""
    copies = {name}
    for node in graph.graph.node:
        if copies.isdisjoint(node.input):
            continue
        if node.op_type == "Identity":
            copies.add(node.output[0])
        elif node.output[0] not in reshaped:
            return False
    return copies.isdisjoint(each.name for each in graph.graph.output)


def plan_ports(model: Module) -> Ports:
    stated = _stated_shapes(model)
    number = len(stated) or _count_inputs(model)
    if not 0 < number <= _MOST_INPUTS:
        raise model.unsupported(f"has {number} inputs")
    pending = deque([stated or tuple(_open(each, 1) for each in range(number))])
    tried, furthest, why = set[Shapes](), -1, "its layers do not agree on them"
    while pending and len(tried) < _TRIALS_FOR_AN_INPUT * number:
        if (shapes := pending.popleft()) in tried:
            continue
        tried.add(shapes)
        trial = Network()
        try:
            results = _run(trial, model, [""] * number, shapes)
        except Learned as learned:
            pending.extendleft(_filled(shapes, learned))
        except Misfit as misfit:
            if trial.passed > furthest:
                culprit = trial.trail[-1] if trial.trail else model
                furthest, why = trial.passed, f"{culprit} {misfit}, given {misfit.given}"
            for each in () if stated else sorted(misfit.inputs):
                if (length := _NEXT_LENGTH.get(len(shapes[each]))) is not None:
                    pending.append(_with(shapes, each, _open(each, length)))
        else:
            return Ports(model, shapes, trial, len(results), _example_length(model, shapes))
    raise ModelLoadFailed(
        f"Modelet finds no shapes for a batch of this model's inputs: {why}. Every layer must "
        "keep the rows on its first dimension."
    )


def _example_length(model: Module, shapes: Shapes) -> int:
    """A size for the open axes that fits the layers, so that warm-up can run the model."""
    for length in _USUAL_LENGTHS:
        closed = tuple(tuple(length if isinstance(n, Open) else n for n in each) for each in shapes)
        with suppress(Misfit, ModelLoadFailed):
            if closed != shapes:
                _run(Network(), model, [""] * len(shapes), closed)
            return length
    return _USUAL_LENGTHS[0]


def _run(network: Network, model: Module, names: Sequence[str], shapes: Shapes) -> list[Value]:
    given = [
        Value(name, sizes, frozenset([number]), origin=Origin(number))
        for number, (name, sizes) in enumerate(zip(names, shapes, strict=True))
    ]
    result = network.apply(model, [*given] if len(given) > 1 else given[0])
    check_intact(result)
    results = list(leaves(result))
    if not results or any(value.fold != 1 for value in results):
        raise Misfit(result, "does not end with one entry for each row")
    return results


def _stated_shapes(module: Module) -> Shapes:
    if not module.input_shapes:
        inner = first_layer(module)
        return _stated_shapes(inner) if inner else ()
    if any(len(sizes) > 8 or 0 in sizes[1:] for sizes in module.input_shapes):
        raise module.damaged("states an impossible shape")
    return tuple(
        tuple(size if size > 0 else Open(number, axis) for axis, size in enumerate(sizes[1:]))
        for number, sizes in enumerate(module.input_shapes)
    )


def _count_inputs(module: Module) -> int:
    if module.kind == "StaticGraph":
        return len(module.texts("inputNames"))
    if module.kind == "ParallelTable":
        return len(module.children)
    if module.kind == "SelectTable":
        return max(2, module.integer("index"))
    if module.kind in ("Concat", "ConcatTable"):
        return max(map(_count_inputs, module.children), default=1)
    if inner := first_layer(module):
        return _count_inputs(inner)
    return 2 if module.kind in LAYERS and LAYERS[module.kind].takes is list else 1


def _open(number: int, length: int) -> Sizes:
    return tuple(Open(number, axis) for axis in range(length))


def _with(shapes: Shapes, number: int, sizes: Sizes) -> Shapes:
    return (*shapes[:number], sizes, *shapes[number + 1 :])


def _filled(shapes: Shapes, learned: Learned) -> Iterator[Shapes]:
    """The likeliest comes last."""
    number, axis = learned.which
    sizes = shapes[number]
    yield _with(shapes, number, (*sizes[:axis], learned.size, *sizes[axis + 1 :]))
    if learned.unfolded and len(sizes) == 1:
        yield _with(shapes, number, learned.unfolded)


def _own_names(model: Module, layers: set[str]) -> tuple[list[str], list[str]]:
    """Those of a graph's first and last nodes, where they can stand for its inputs and outputs."""
    if (graph := inner_graph(model)) is None:
        return [], []
    nodes = {each.name: each for each in graph.children if each.given_name in layers}
    entries = {name for name, each in nodes.items() if each.class_name == "Input"}
    starts, ends = graph.texts("inputNames"), graph.texts("outputNames")
    return (
        starts if len(entries.intersection(starts)) == len(starts) else [],
        ends if len(nodes.keys() & ends) == len(ends) else [],
    )


def _new_names(word: str, number: int, taken: set[str]) -> list[str]:
    if number == 1 and word not in taken:
        return [word]
    free = (name for n in count(1) if (name := f"{word}_{n}") not in taken)
    return [next(free) for _ in range(number)]


def _dimensions(name: str, sizes: Sequence[Size]) -> Dimensions:
    return ["rows", *(n if isinstance(n, int) else f"{name}_{a}" for a, n in enumerate(sizes, 1))]
