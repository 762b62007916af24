"""What is proven about one tensor, and how broadcasting and reshaping carry the proof along."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from modelet.backends.onnx.rows.sizes import (
    ROWS,
    Product,
    Size,
    product,
    quotient,
    row_degree,
    unknown_size,
)

Shape = tuple[Size, ...]

# None is a value that is unknown, but the same for every batch.
Element = Size | float | None
Elements = NDArray[np.object_]

_MOST_ELEMENTS = 64
_TRACKED_TYPES = {TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT}


class NotProven(Exception):
    """The proof fails here. The message completes a sentence that begins with the node."""


@dataclass(frozen=True)
class Index:
    """Each value is its row's number times `stride`, plus an offset from 0 to `spread` - 1."""

    stride: Size
    spread: Size


# Other things made of row numbers: vectors that begin with one, and values that nothing may read.
IndexUse = Literal["coordinates", "shape only"]


@dataclass(frozen=True, eq=False)
class Tensor:
    """One of four things.

    - It holds rows: one axis has the row count in its length, and each place on that axis depends
      only on the row that owns it, not on the row's position or on the number of rows.
    - It numbers rows: as above, but it depends on the row's position too, as `index` says.
    - It counts rows: it is small, and the row count is among its `elements`, as in a shape vector.
    - It is shared: the same for every batch. Only then may its shape be None, for unknown.
    """

    shape: Shape | None
    elements: Elements | None = None
    index: Index | IndexUse | None = None

    @property
    def holds_rows(self) -> bool:
        return self.shape is not None and row_axis(self.shape) is not None

    @property
    def numbers_rows(self) -> bool:
        return self.index.stride != 0 if isinstance(self.index, Index) else self.index is not None

    @property
    def counts_rows(self) -> bool:
        return self.elements is not None and any(map(row_degree, self.elements.flat))

    @property
    def is_shared(self) -> bool:
        return not self.holds_rows and not self.counts_rows


def row_axis(shape: Shape) -> int | None:
    return next((axis for axis, size in enumerate(shape) if row_degree(size)), None)


def small_shape(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape as numbers, if the tensor is small enough to follow element by element."""
    numbers = tuple(size for size in shape or () if isinstance(size, int))
    return numbers if numbers == shape and math.prod(numbers) <= _MOST_ELEMENTS else None


def constant(proto: TensorProto) -> Tensor:
    shape = tuple(proto.dims)
    is_inline = proto.data_location != TensorProto.EXTERNAL
    if small_shape(shape) is None or proto.data_type not in _TRACKED_TYPES or not is_inline:
        return Tensor(shape)
    try:
        return Tensor(shape, numpy_helper.to_array(proto).astype(object))
    except ValueError:  # onnxruntime overlooks a damaged weight that no node reads.
        return Tensor(shape)


def declared_shape(value: onnx.ValueInfoProto) -> Shape | None:
    """Axes that share a name are not taken to be equal: onnxruntime does not check that."""
    if not value.type.tensor_type.HasField("shape"):
        return None
    dims = value.type.tensor_type.shape.dim
    return tuple(dim.dim_value if dim.dim_value > 0 else unknown_size() for dim in dims)


def broadcast(*shapes: Shape) -> Shape:
    aligned = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(map(broadcast_axis, aligned))[::-1]


def broadcast_axis(sizes: Iterable[Size]) -> Size:
    stretched = set(sizes) - {1}
    if len(stretched) <= 1:
        return next(iter(stretched), 1)
    if any(map(row_degree, stretched)):
        raise NotProven("lines the rows up with an axis that holds something else")
    return next((size for size in stretched if isinstance(size, int)), unknown_size())


def same_rows(*shapes: Shape) -> None:
    """For operators that pair their inputs place by place, without broadcasting."""
    layouts = {tuple(size if row_degree(size) else None for size in shape) for shape in shapes}
    if len(layouts) > 1:
        raise NotProven("pairs the rows with a tensor that does not hold them in the same way")


def reshape(source: Shape, target: Shape) -> Shape:
    """Rows survive if the elements, in memory order, run through them equally often."""
    old, new = row_axis(source), row_axis(target)
    if old is None and new is None:
        return target
    if old is not None and new is not None:
        _check_element_count(source, target)
        old_size, new_size = source[old], target[new]
        assert isinstance(old_size, Product)
        assert isinstance(new_size, Product)
        laps = quotient(product([*source[:old], old_size.laps]), product(target[:new]))
        if laps is not None and quotient(new_size, product([laps, ROWS])) is not None:
            return resized(target, {new: replace(new_size, laps=laps)})
    raise NotProven("reshapes across the boundaries between rows")


def _check_element_count(source: Shape, target: Shape) -> None:
    """A reshape to another number of elements ought to fail, and the proof counts on that.

    But where all other lengths are constant or copied, onnxruntime's optimiser may put -1 for the
    row count. The reshape then succeeds, and regroups the rows.
    """
    is_rewritable = all(
        isinstance(size, int) or row_degree(size) or source[axis : axis + 1] == (size,)
        for axis, size in enumerate(target)
    )
    if is_rewritable and product(source) != product(target):
        raise NotProven("reshapes each row to a size that it may not have")


def resized(shape: Shape, sizes: dict[int, Size]) -> Shape:
    return tuple(sizes.get(axis, size) for axis, size in enumerate(shape))


def without(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)
