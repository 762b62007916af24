"""What a SameDiff file holds: named variables, and the operations between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from modelet.backends.onnx.translators.samediff.arrays import StoredArray
from modelet.backends.onnx.translators.samediff.flatbuffer import Buffer, Damaged, Table
from modelet.errors import ModelLoadFailed, quoted

_NEWER_CONTAINERS = {b"SDNB": ".sdnb", b"PK\3\4": ".sdz"}
_LARGEST_FILE = 2**31  # FlatBuffers' own limit.
_TRAINED, _PLACEHOLDER = 0, 3


class Family(IntEnum):
    """A custom operation is known by its name, and any other by its number in its family."""

    TRANSFORM_FLOAT = 0
    TRANSFORM_SAME = 1
    TRANSFORM_STRICT = 3
    REDUCE_FLOAT = 5
    REDUCE_SAME = 6
    INDEX_REDUCE = 9
    SCALAR = 10
    SUMMARY = 17
    RANDOM = 20
    CUSTOM = 21


@dataclass(frozen=True)
class Variable:
    type_number: int
    is_placeholder: bool
    is_trained: bool
    shape: Sequence[int]
    """A placeholder's, where it declares one."""
    array: StoredArray | None


@dataclass(frozen=True)
class Operation:
    name: str
    family: int
    number: int
    inputs: Sequence[str]
    outputs: Sequence[str]
    floats: Sequence[float]
    integers: Sequence[int]
    flags: Sequence[bool]
    axes: Sequence[int]
    scalar: StoredArray | None
    switches: Mapping[str, bool]
    """Its boolean properties."""

    @property
    def title(self) -> str:
        if self.family == Family.CUSTOM:
            return quoted(self.name)
        return f"{quoted(self.name)} (type {self.family}, number {self.number})"


@dataclass(frozen=True)
class StoredGraph:
    variables: Mapping[str, Variable]
    producers: Mapping[str, Operation]
    """By the name of each variable that is computed."""
    losses: frozenset[str]


def read_graph(source: Path) -> StoredGraph:
    graph = Buffer(_read_bytes(source)).root()
    placeholders = set(graph.texts(5))
    variables: dict[str, Variable] = {}
    names: dict[tuple[int, int], str] = {}
    for table in graph.tables(1):
        name, key, kind = table.text(1), _key(table.table(0)), table.number(6, "b")
        if not name or name in variables or key in names:
            raise Damaged("two variables have the same name or id, or one has no name")
        names[key] = name
        variables[name] = Variable(
            type_number=table.number(2, "b"),
            is_placeholder=kind == _PLACEHOLDER or name in placeholders,
            is_trained=kind == _TRAINED,
            shape=table.numbers(3, "q").tolist(),
            array=StoredArray.of(table.table(4)),
        )
    producers: dict[str, Operation] = {}
    for table in graph.tables(2):
        operation = _read_operation(table, names)
        for name in operation.outputs:
            if name not in variables or name in producers:
                raise Damaged(f"the result {quoted(name)} is no variable, or is computed twice")
            producers[name] = operation
    if not producers:
        raise Damaged("it has no operations")
    return StoredGraph(variables, producers, frozenset(graph.texts(6)))


def _read_bytes(source: Path) -> bytes:
    try:
        with source.open("rb") as file:
            if container := _NEWER_CONTAINERS.get(file.read(4)):
                raise ModelLoadFailed(
                    f"{source.name} is in SameDiff's {container} container, which Modelet does not "
                    'read. Load it in SameDiff, and write it with asFlatFile(new File("model.fb")).'
                )
        if source.stat().st_size > _LARGEST_FILE:
            raise Damaged("it is larger than 2 GiB")
        return source.read_bytes()
    except OSError as error:
        raise ModelLoadFailed(f"Cannot read {source.name}: {error.strerror}.") from error


def _read_operation(table: Table, names: Mapping[tuple[int, int], str]) -> Operation:
    keys = [_key(pair) for pair in table.tables(6)]
    if not all(key in names for key in keys):
        raise Damaged("an operation reads a variable that is not there")
    switches = ((each.text(0), each.numbers(5, "B")) for each in table.tables(4))
    return Operation(
        name=table.text(16),
        family=table.number(2, "b"),
        number=table.number(3, "q"),
        inputs=[names[key] for key in keys],
        outputs=table.texts(15),
        floats=table.numbers(8, "d").tolist(),
        integers=table.numbers(9, "q").tolist(),
        flags=(table.numbers(10, "B") != 0).tolist(),
        axes=table.numbers(11, "i").tolist(),
        scalar=StoredArray.of(table.table(18)),
        switches={name: bool(values[0]) for name, values in switches if len(values) == 1},
    )


def _key(pair: Table | None) -> tuple[int, int]:
    if pair is None:
        raise Damaged("a variable has no id")
    return pair.number(0, "i"), pair.number(1, "i")
