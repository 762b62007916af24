"""A tensor, and the description of one that a model takes or gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Strings are object arrays of `bytes`: fixed-width numpy strings lose trailing NULs.
Tensor = NDArray[Any]
Shape = tuple[int | None, ...]
# Kernels sum in an order that follows the alignment of their input. Any new array has this much,
# and with less, the last digits of an answer would change with where a tensor lay in its request.
ALIGNMENT = 16

STRING = np.dtype(object)
# About what a string takes beside its characters, however few bytes it came in.
STRING_BYTES = 64
# A table's missing value, in a column of text. No text in UTF-8 has this byte.
MISSING_TEXT = b"\xff"


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: np.dtype[Any]
    shape: Shape | None
    """None where even the rank is unknown."""
    enforced: bool = True
    """False where the shape only documents, and the model's operations decide what they take."""
    misdeclared: Shape | None = None
    """The shape that the model's file declares, where that is not the one that it gives."""
    takes_any_row_shape: bool = False
    """Whether the model starts by reshaping each row, so that only its number of values matters."""
    columns: tuple[str, ...] = ()
    """Of an output that is a table, the names of its columns, where the model says."""

    @property
    def has_rows(self) -> bool:
        return self.shape != () and (self.shape is None or self.shape[0] is None)

    @property
    def type_name(self) -> str:
        return "string" if self.dtype == STRING else self.dtype.name

    def admits(self, shape: Sequence[int]) -> bool:
        return not self.enforced or self.declares(shape)

    def declares(self, shape: Sequence[int]) -> bool:
        if self.shape is None:
            return True
        return len(shape) == len(self.shape) and all(
            wanted is None or wanted == size for wanted, size in zip(self.shape, shape, strict=True)
        )

    def __str__(self) -> str:
        shape = "any shape" if self.shape is None else f"shape {format_shape(self.shape)}"
        return f"{self.type_name} of {shape}"


def format_shape(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"


def size_of(tensors: Sequence[Tensor]) -> int:
    size = 0
    for tensor in tensors:
        if tensor.dtype.hasobject:
            size += STRING_BYTES * tensor.size + sum(map(len, tensor.flat))
        else:
            size += tensor.nbytes
    return size
