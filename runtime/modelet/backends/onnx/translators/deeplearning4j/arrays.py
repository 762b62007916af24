"""Reads what Java's DataOutputStream wrote: big-endian numbers, strings and ND4J's arrays."""

import math

import numpy as np

from modelet.backends.onnx.translators.deeplearning4j.part import DAMAGED, Refusal
from modelet.errors import quoted
from modelet.tensors import Tensor

# By a buffer's allocation mode, the type of its count.
_COUNTS = {
    **dict.fromkeys(("DIRECT", "HEAP", "JAVACPP"), ">i4"),
    **dict.fromkeys(("LONG_SHAPE", "MIXED_DATA_TYPES"), ">i8"),
}
_INTEGERS = {"INT": ">i4", "LONG": ">i8"}
_FLOATS = {"HALF": ">f2", "FLOAT": ">f4", "DOUBLE": ">f8"}
_MOST_AXES = 32


class Stream:
    def __init__(self, name: str, content: bytes | bytearray) -> None:
        self._name, self._rest = name, memoryview(content)

    def numbers(self, dtype: str, count: int) -> Tensor:
        size = count * np.dtype(dtype).itemsize
        if not 0 <= size <= len(self._rest):
            raise self.damaged("is cut off")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return np.frombuffer(taken, dtype)

    def integer(self, dtype: str = ">i4") -> int:
        return int(self.numbers(dtype, 1)[0])

    def text(self) -> str:
        return self.numbers("u1", self.integer(">u2")).tobytes().decode(errors="replace")

    def vector(self) -> Tensor:
        """An array of floats that has at most one axis longer than 1."""
        layout, values = self._buffer(_INTEGERS), self._buffer(_FLOATS)
        rank = int(layout[0]) if layout.size else -1
        if not 0 <= rank <= _MOST_AXES or layout.size != 2 * rank + 4:
            raise self.damaged("has an array with no shape")
        shape, strides = layout[1 : 1 + rank].tolist(), layout[1 + rank : -3].tolist()
        steps = [stride for size, stride in zip(shape, strides, strict=True) if size != 1]
        if math.prod(shape) != values.size or steps not in ([], [1]):
            raise self.damaged(f"has an array of the shape {shape} and {values.size} values")
        return values

    def check_ended(self) -> None:
        if len(self._rest):
            raise self.damaged(f"has {len(self._rest)} bytes too many")

    def damaged(self, predicate: str) -> Refusal:
        return Refusal(f"{self._name} {predicate}. {DAMAGED}")

    def _buffer(self, types: dict[str, str]) -> Tensor:
        if (mode := self.text()) not in _COUNTS:
            raise self.damaged("holds no array where one must start")
        count, kind = self.integer(_COUNTS[mode]), self.text()
        if kind not in types:
            raise Refusal(
                f"{self._name} has numbers of the type {quoted(kind)}, and Modelet reads "
                f"{', '.join(types)} there. Save the result of convertDataType(DataType.FLOAT)."
            )
        return self.numbers(types[kind], count)
