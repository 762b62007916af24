"""ND4J's arrays and data types, as a SameDiff file stores them."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from modelet.backends.onnx.translators.samediff.flatbuffer import Damaged, Table
from modelet.errors import ModelLoadFailed
from modelet.tensors import Tensor

MOST_AXES = 32
DATA_TYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(code)
    for number, code in zip((1, 3, 5, 6, 7, 8, 9, 10, 11), "?efdbhiqB", strict=True)
}
_OTHER_TYPES = {12: "UINT16", 13: "UINT32", 14: "UINT64", 17: "BFLOAT16", 50: "UTF8"}
_IS_EMPTY = 8  # A bit of the shape's flags.


def data_type(number: int, what: str) -> np.dtype[Any]:
    if number not in DATA_TYPES:
        raise ModelLoadFailed(
            f"{what} has the data type {_OTHER_TYPES.get(number, number)}, which Modelet does not "
            "translate. Convert it with SameDiff's convertDataTypes, and save the model again."
        )
    return DATA_TYPES[number]


@dataclass(frozen=True)
class StoredArray:
    """Its values are read only if they are needed, as they may be of any type."""

    layout: Tensor
    """The rank, the sizes, the strides in elements, flags, and two redundant numbers."""
    data: Tensor
    type_number: int
    byte_order: int

    @staticmethod
    def of(table: Table | None) -> "StoredArray | None":
        if table is None:
            return None
        return StoredArray(
            table.numbers(0, "q"), table.numbers(1, "B"), table.number(2, "b"), table.number(3, "b")
        )

    def read(self, what: str) -> Tensor:
        kind = data_type(self.type_number, what)
        rank, *rest = self.layout[: 2 * MOST_AXES + 5].tolist() or [-1]
        if not 0 <= rank <= MOST_AXES or len(rest) != 2 * rank + 3 or self.byte_order not in (0, 1):
            raise Damaged(f"an array has no valid shape or byte order. {what} holds it")
        shape, strides, flags = rest[:rank], rest[rank : 2 * rank], rest[2 * rank]
        if flags & _IS_EMPTY and not self.data.size:
            return np.empty(0, kind)
        if min(shape, default=1) < 1 or prod(shape) * kind.itemsize != self.data.size:
            raise Damaged(f"an array of shape {shape} has {self.data.size} bytes. {what} holds it")
        # The axes may be stored in any order, but with no gaps.
        order = sorted(range(rank), key=strides.__getitem__, reverse=True)
        sizes = [shape[axis] for axis in order]
        for place, axis in enumerate(order):
            if shape[axis] > 1 and strides[axis] != prod(sizes[place + 1 :]):
                raise Damaged(f"an array of shape {shape} has strides {strides}. {what} holds it")
        values = self.data.view(kind.newbyteorder(">" if self.byte_order else "<"))
        if kind.kind == "b":
            values = self.data == 1
        return values.reshape(sizes).transpose(np.argsort(order))
