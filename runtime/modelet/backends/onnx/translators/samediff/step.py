"""One operation as it is translated: its operands and arguments, checked as they are read."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import TypeVar

from modelet.backends.onnx.translators.samediff.network import Network
from modelet.backends.onnx.translators.samediff.stored import Family, Operation
from modelet.errors import ModelLoadFailed, quoted

REMEDY = (
    "Leave that part out with orderedInputNodes and orderedOutputNodes, and compute it in a Python "
    "adapter."
)

_Argument = TypeVar("_Argument", float, int, bool, str)


class Step:
    def __init__(self, network: Network, operation: Operation) -> None:
        self.network, self.operation = network, operation
        self.graph, self.node = network.graph, network.graph.node
        self.count = len(operation.inputs)
        self._read = Counter[str]()

    def check_all_read(self) -> None:
        """Later releases add arguments that change what an operation does."""
        operation = self.operation
        given: dict[str, Sequence[object]] = {"input": operation.inputs}
        if operation.family == Family.CUSTOM:  # The others only repeat their fields there.
            given["integer argument"] = operation.integers
            given["float argument"] = operation.floats
            given["boolean argument"] = operation.flags
        for kind, values in given.items():
            if (known := self._read[kind]) < len(values):
                raise self.refusal(f"its {kind} {known}, which is {values[known]!r}, is unknown")

    def refusal(self, reason: str) -> ModelLoadFailed:
        return ModelLoadFailed(
            f"Modelet cannot translate the operation {quoted(self.operation.name)} that computes "
            f"{quoted(self.operation.outputs[0])}: {reason}. {REMEDY}"
        )

    def operand(self, index: int) -> str:
        return self.network.value(self._input(index))

    def real(self, index: int) -> str:
        """ND4J's rounding and promotion of integers are not ONNX's."""
        kind, _ = self.network.declared(value := self.operand(index))
        if kind.kind != "f":
            raise self.refusal(f"its input {quoted(value)} is {kind.name}, and not a float")
        return value

    def shape(self, value: str) -> list[int | str]:
        _, shape = self.network.declared(value)
        if shape is None:
            raise self.refusal(
                f"the number of axes of {quoted(value)} is unknown, as an input declares no shape"
            )
        return shape

    def size(self, value: str, axis: int) -> int:
        if isinstance(size := self.shape(value)[axis], str):
            raise self.refusal(f"axis {axis} of {quoted(value)} has no fixed size")
        return size

    def axes(self, given: Sequence[int], rank: int) -> list[int]:
        axes = [axis % rank for axis in given if -rank <= axis < rank]
        if len(set(axes)) != len(given):
            raise self.refusal(f"the axes {list(given[:9])} do not fit an array that has {rank}")
        return axes

    def stored_integers(self, index: int) -> list[int]:
        array = self.network.array(name := self._input(index))
        if array is None or array.dtype.kind not in "iu":
            raise self.refusal(f"its input {quoted(name)} is not a stored array of integers")
        return list(array.ravel().tolist())

    def listed_integers(self) -> list[int]:
        """A list of axes or sizes, which is either the second input or the integer arguments."""
        return self.stored_integers(1) if self.count > 1 else self.integers_from(0)

    def integers_from(self, start: int) -> list[int]:
        return [self.integer(index, None) for index in range(start, len(self.operation.integers))]

    def integer(self, index: int, default: int | None, among: Container[int] | None = None) -> int:
        """An argument without a default is required."""
        value = self._argument("integer argument", self.operation.integers, index, default)
        if among is not None and value not in among:
            raise self.refusal(f"its integer argument {index} is {value}")
        return value

    def number(self, index: int, default: float | None) -> float:
        return self._argument("float argument", self.operation.floats, index, default)

    def flag(self, index: int, *, default: bool) -> bool:
        return self._argument("boolean argument", self.operation.flags, index, default)

    def scalar(self) -> str | float:
        if self.count > 1:
            return self.real(1)
        stored = self.operation.scalar
        array = stored.read(f"The operation {self.operation.title}") if stored else None
        if array is None or array.size != 1:
            raise self.refusal("it has no scalar")
        return float(array.item())

    def _input(self, index: int) -> str:
        return self._argument("input", self.operation.inputs, index, None)

    def _argument(
        self, kind: str, values: Sequence[_Argument], index: int, default: _Argument | None
    ) -> _Argument:
        self._read[kind] = max(self._read[kind], index + 1)
        if index < len(values):
            return values[index]
        if default is None:
            raise self.refusal(f"it lacks the {kind} {index}")
        return default


# Writes the operation's nodes, and gives the name of its result.
Translator = Callable[[Step], str]
