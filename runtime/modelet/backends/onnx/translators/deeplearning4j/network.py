"""The graph as it is built: its values, the stored parameters, and the rule for each part."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, TypeVar

from onnx import TensorProto

from modelet.backends.onnx.input_limits import (
    IdRange,
    declare_example_length,
    declare_id_ranges,
    declare_lengths,
)
from modelet.backends.onnx.translators.deeplearning4j.part import (
    DAMAGED,
    LARGEST,
    Part,
    Refusal,
    Role,
)
from modelet.backends.onnx.translators.deeplearning4j.sizes import Axis, Length, Size, known, narrow
from modelet.backends.onnx.translators.graph_writer import GraphWriter, Operand
from modelet.errors import quoted
from modelet.tensors import Tensor

ROWS = "rows"
OPEN_END = 2**63 - 1

Build = TypeVar("Build", bound=Callable[..., "Value"])


@dataclass(frozen=True)
class Columns:
    """A range of an input's second axis."""

    input: str
    start: int = 0
    stop: int | None = None


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[Size, ...]
    """Without the rows, and without `time`."""
    time: tuple[Size] | tuple[()] = ()
    """Where Deeplearning4j treats each time step as a row, the graph has this axis after the rows,
    so that the rows of different requests stay apart."""
    columns: Columns | None = None
    """Set while the value is what the caller sent."""

    @property
    def rank(self) -> int:
        return 1 + len(self.shape)


@dataclass(frozen=True)
class Rule:
    build: Callable[..., Value]
    """Of the network, the part and its inputs."""
    rank: int | None
    """That of its inputs, or None if it takes several."""
    inputs: int | None
    """How many it takes, or None for any number."""
    sees_time: bool
    """Otherwise it is given time steps as rows."""


RULES: dict[tuple[Role, str], Rule] = {}


def rule(
    role: Role, kinds: str, *, rank: int | None, inputs: int | None = 1, sees_time: bool = False
) -> Callable[[Build], Build]:
    """`kinds` has the names of classes, and those that old files use for them."""

    def register(build: Build) -> Build:
        RULES.update({(role, kind): Rule(build, rank, inputs, sees_time) for kind in kinds.split()})
        return build

    return register


def rule_for(part: Part) -> Rule:
    if (part.role, part.kind) not in RULES:
        raise part.unknown()
    return RULES[part.role, part.kind]


class Network:
    def __init__(self, graph: GraphWriter, coefficients: Tensor, version: str | None) -> None:
        self.graph, self.version = graph, version
        self.inputs: dict[str, list[Axis]] = {}
        self._rest = coefficients
        self._ids: dict[str, list[IdRange]] = {}
        self._outputs: dict[str, Value] = {}
        self._numbers = count()

    def input(self, name: str, rank: int) -> Value:
        self.inputs[name] = [Axis() for _ in range(1, rank)]
        return Value(name, tuple(map(Length, self.inputs[name])), columns=Columns(name))

    def output(self, name: str, value: Value) -> None:
        self._outputs[name] = value

    def finish(self) -> None:
        """Declares the inputs and outputs, whose sizes any layer may have narrowed."""
        if self._rest.size:
            raise Refusal(
                f"coefficients.bin has {self._rest.size} more parameters than the layers of "
                f"configuration.json use. {DAMAGED}"
            )
        graph = self.graph
        for name, axes in self.inputs.items():
            graph.input(name, graph.float_type, _dimensions(name, [*map(Length, axes)]))
            declared = graph.graph.input[-1]
            for position, axis in enumerate(axes, 1):
                if axis.example:
                    declare_example_length(declared, axis.example)
                if axis.least != axis.most:
                    most = None if axis.most == LARGEST else axis.most
                    declare_lengths(declared, position, axis.least, most)
            declare_id_ranges(declared, self._ids.get(name, []))
        for name, value in self._outputs.items():
            graph.output(value.name, name, _dimensions(name, [*value.time, *value.shape]))

    def apply(self, part: Part, *values: Value) -> Value:
        found = rule_for(part)
        if found.inputs not in (None, len(values)):
            raise part.refusal(f"has {len(values)} inputs, but takes {found.inputs}. {DAMAGED}")
        for value in values:
            self.require_rank(part, value, found.rank or values[0].rank)
        if any(value.time for value in values) and not found.sees_time:
            result = self._by_step(found, part, values)
        else:
            result = found.build(self, part, *values)
        part.check_all_read()
        if not all(narrow(size, 1) for size in result.shape):
            raise part.refusal(
                f"has a result that is empty, too long or resized too often. {DAMAGED}"
            )
        return result

    def require_rank(self, part: Part, value: Value, *ranks: int) -> None:
        if value.rank not in ranks:
            raise part.refusal(
                f"takes an input with {' or '.join(map(str, ranks))} axes, but gets one with "
                f"{value.rank}. Build the network with setInputType, which adds its preprocessors."
            )

    def require_size(self, part: Part, size: Size, wanted: int) -> None:
        if not narrow(size, wanted, wanted):
            raise part.refusal(
                f"takes {wanted} values on an axis, but gets {known(size) or 'another number'}. "
                f"{DAMAGED}"
            )

    def indices(self, part: Part, value: Value, below: int) -> str:
        """Only an input can be checked: on CUDA, Gather gives zeros for an index out of range."""
        if not (columns := value.columns):
            raise part.refusal(
                "looks up values that were computed, and Modelet implements that only for the "
                "columns of an input. A normalizer that is applied counts as computing."
            )
        ids = IdRange(columns.start, columns.stop, 0, below - 1)
        self._ids.setdefault(columns.input, []).append(ids)
        return self.node("Cast", value.name, to=TensorProto.INT64)

    def take(self, part: Part, *shape: int, order: Literal["C", "F"] = "C") -> Tensor:
        """The next parameters."""
        size = math.prod(shape)
        if size > self._rest.size:
            raise part.refusal(
                f"needs {size} parameters, but coefficients.bin has {self._rest.size} left. "
                f"{DAMAGED}"
            )
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken.reshape(shape, order=order)

    def weight(self, values: Tensor) -> str:
        return self.graph.weight(f"/weight_{next(self._numbers)}", values)

    def node(self, operator: str, *inputs: Operand, **attributes: Any) -> str:
        return self.graph.node(operator, *inputs, **attributes)

    def named(self, value: Value, name: str) -> Value:
        if not is_fit_name(name):
            raise Refusal(f"{quoted(name)} cannot be the name of a node. Rename that layer.")
        return replace(value, name=self.graph.node("Identity", value.name, name=name))

    def transposed(self, value: Value, *order: int) -> Value:
        """`order` is of the axes after the rows, from 1."""
        name = self.node("Transpose", value.name, perm=[0, *order])
        return Value(name, tuple(value.shape[axis - 1] for axis in order))

    def channels_first(self, value: Value, *, if_last: bool) -> Value:
        last = value.rank - 1
        return self.transposed(value, last, *range(1, last)) if if_last else value

    def channels_back(self, value: Value, *, if_last: bool) -> Value:
        return self.transposed(value, *range(2, value.rank), 1) if if_last else value

    def _by_step(self, found: Rule, part: Part, values: Sequence[Value]) -> Value:
        if not all(value.time for value in values):
            raise part.refusal(
                "joins time steps with rows, so its answer would depend on the other rows of a "
                "batch. Give it sequences on all its inputs."
            )
        rows = [replace(each, name=self._steps_as_rows(each), time=()) for each in values]
        result = found.build(self, part, *rows)
        if result.time:
            raise part.refusal("takes apart the time steps of a time step, which Modelet cannot.")
        # Constants, where there are any, let onnxruntime and the row proof follow the sizes.
        sizes = [known(size) or 0 for size in result.shape]
        rest: Operand = sizes if all(sizes) else self.node("Shape", result.name, start=1)
        shape = self.node("Concat", self.node("Shape", values[0].name, end=2), rest, axis=0)
        return replace(result, name=self.node("Reshape", result.name, shape), time=values[0].time)

    def _steps_as_rows(self, value: Value) -> str:
        flat = self.node("Flatten", value.name, axis=2)
        if value.rank == 2:
            return flat
        rest = self.node("Shape", value.name, start=2)
        return self.node("Reshape", flat, self.node("Concat", [0], rest, axis=0))


def is_fit_name(name: object) -> bool:
    """The nodes that have no layer's name start with a slash."""
    return isinstance(name, str) and name.isprintable() and name[:1] not in ("", "/")


def _dimensions(name: str, sizes: Sequence[Size]) -> list[int | str]:
    return [ROWS, *(known(size) or f"{name}_{axis}" for axis, size in enumerate(sizes, 1))]
