"""Tensors from and to `TensorProto`."""

from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from google.protobuf.wrappers_pb2 import BytesValue

from modelet.budget import scratch, take
from modelet.errors import InvalidRequest, Unsupported, quoted
from modelet.offload import PIECE_BYTES, PIECE_VALUES, collected, cut, slices, values_in
from modelet.protocols.protobuf import numbers, record
from modelet.protocols.shapes import count_elements
from modelet.protos import message, pool
from modelet.tensors import STRING, Shape, Tensor, TensorSpec, format_shape
from modelet.values import MAX_RANK, strings, take_values

# By numpy's name: the DataType, and the typed field that holds its values.
_TYPES = {
    "bool": ("DT_BOOL", "bool_val"),
    "int8": ("DT_INT8", "int_val"),
    "int16": ("DT_INT16", "int_val"),
    "int32": ("DT_INT32", "int_val"),
    "int64": ("DT_INT64", "int64_val"),
    "uint8": ("DT_UINT8", "int_val"),
    "uint16": ("DT_UINT16", "int_val"),
    "uint32": ("DT_UINT32", "uint32_val"),
    "uint64": ("DT_UINT64", "uint64_val"),
    "bfloat16": ("DT_BFLOAT16", "half_val"),
    "float16": ("DT_HALF", "half_val"),
    "float32": ("DT_FLOAT", "float_val"),
    "float64": ("DT_DOUBLE", "double_val"),
    "complex64": ("DT_COMPLEX64", "scomplex_val"),
    "complex128": ("DT_COMPLEX128", "dcomplex_val"),
    "object": ("DT_STRING", "string_val"),
}
_DATA_TYPES = pool().FindEnumTypeByName("tensorflow.DataType")


@cache
def data_type(dtype: np.dtype[Any]) -> int:
    """DT_INVALID for a type that this API does not carry."""
    name, _ = _known(dtype) or ("DT_INVALID", "")
    return int(_DATA_TYPES.values_by_name[name].number)


def write_shape(shape: Shape | None, proto: Any) -> None:
    proto.unknown_rank = shape is None
    for size in shape or ():
        proto.dim.add(size=-1 if size is None else size)


def read(proto: Any, spec: TensorSpec, *, what: str) -> Tensor:
    """`what` names the tensor in errors, as in "Input 'x'"."""
    wanted, field = _names(spec.dtype, what)
    if proto.dtype != data_type(spec.dtype):
        given = _DATA_TYPES.values_by_number.get(proto.dtype)
        raise InvalidRequest(
            f"{what} must be {wanted} ({spec}), but got {given.name if given else proto.dtype}."
        )
    shape = [dimension.size for dimension in proto.tensor_shape.dim[: MAX_RANK + 1]]
    count = count_elements(shape, where=what)
    what = f"{what} is {wanted} of shape {format_shape(shape)}"
    if content := proto.tensor_content:
        take(len(content))
        return _unpack(content, spec.dtype, count, what).reshape(shape)
    values = _typed_values(proto, field, spec.dtype, what)
    if len(values) > count:
        raise InvalidRequest(f"{what}, which holds {count} values, but {field} has {len(values)}.")
    if len(values) < count:
        values = _filled(values, count, what)
    return values.reshape(shape)


def read_any(proto: Any, name: str) -> Tensor:
    """Of the type that it says, as a table's column converts it."""
    what = f"Input {quoted(name)}"
    for kind, (data_name, _) in _TYPES.items():
        is_plain = not kind.startswith(("complex", "bfloat"))
        if is_plain and _DATA_TYPES.values_by_name[data_name].number == proto.dtype:
            return read(proto, TensorSpec(name, np.dtype(kind), None), what=what)
    raise InvalidRequest(f"{what} must hold real numbers, booleans or strings.")


def write(tensor: Tensor, proto: Any, *, as_content: bool, what: str) -> None:
    _, field = _names(tensor.dtype, what)
    proto.dtype = data_type(tensor.dtype)
    write_shape(tensor.shape, proto.tensor_shape)
    if not tensor.size:
        return
    # Strings are never packed, as `tf.make_ndarray` cannot read them back.
    if as_content and tensor.dtype != STRING:
        proto.tensor_content = tensor.tobytes()
    elif field == "half_val":
        proto.half_val.extend(tensor.ravel().view(np.uint16).tolist())
    elif tensor.dtype.kind in "fc":
        # On the wire a list of floats is their bytes. Parsing that spares a Python object for each.
        tag = proto.DESCRIPTOR.fields_by_name[field].number << 3 | 2
        length_and_bytes = BytesValue(value=tensor.tobytes()).SerializeToString()[1:]
        proto.MergeFromString(bytes([tag]) + length_and_bytes)
    else:
        getattr(proto, field).extend(tensor.ravel().tolist())


def encode(tensor: Tensor, *, as_content: bool, what: str) -> list[bytes]:
    """As `write`, in pieces that make a `TensorProto` on the wire."""
    proto = message("tensorflow.TensorProto")(dtype=data_type(tensor.dtype))
    write_shape(tensor.shape, proto.tensor_shape)
    _names(tensor.dtype, what)
    pieces, flat = [proto.SerializeToString()], tensor.reshape(-1)
    if as_content and tensor.dtype != STRING:
        return pieces + record(proto, "tensor_content", collected(cut(flat.view(np.uint8).data)))
    for part in slices(len(flat), values_in(flat)):
        with scratch(4 * values_in(flat[part]) * PIECE_BYTES // PIECE_VALUES):
            write(flat[part], piece := type(proto)(), as_content=False, what=what)
            piece.ClearField("dtype")
            piece.ClearField("tensor_shape")
            encoded = piece.SerializeToString()
        pieces += collected([encoded])
    return pieces


@cache
def _known(dtype: np.dtype[Any]) -> tuple[str, str] | None:
    """numpy works a name out anew each time, which is slow."""
    return _TYPES.get(dtype.name)


def _names(dtype: np.dtype[Any], what: str) -> tuple[str, str]:
    if not (names := _known(dtype)):
        raise Unsupported(f"{what} is {dtype}, which TensorFlow Serving's API does not carry here.")
    return names


def _filled(values: Tensor, count: int, what: str) -> Tensor:
    """TensorFlow's rule: too few values repeat the last one, and none means zeros."""
    is_text = values.dtype == STRING
    last = values[-1:] if len(values) else np.array([b"" if is_text else 0], values.dtype)
    take_values(count, values.dtype, what)
    # These cost a caller nothing, so none is made unless its copies for the model fit too.
    with scratch(3 * count * (len(last[0]) if is_text else values.itemsize)):
        filled = np.empty(count, values.dtype)
        filled[: len(values)] = values
        filled[len(values) :] = last
    return filled


def _unpack(content: bytes, dtype: np.dtype[Any], count: int, what: str) -> Tensor:
    if dtype == STRING:
        return _unpack_strings(content, count, what)
    if len(content) != count * dtype.itemsize:
        raise InvalidRequest(
            f"{what}, which takes {count * dtype.itemsize} bytes, "
            f"but tensor_content has {len(content)}."
        )
    if dtype.kind == "b" and np.frombuffer(content, np.uint8).max() > 1:
        raise InvalidRequest(f"{what}, but tensor_content has a byte that is not 0 or 1.")
    return np.frombuffer(content, dtype)


def _unpack_strings(content: bytes, count: int, what: str) -> Tensor:
    """All the lengths come first, as varints, and then all the bytes."""
    take_values(min(count, len(content)), STRING, what)
    lengths: list[int] = []
    start = length = shift = 0
    while len(lengths) < count and start < len(content) and shift < 35:
        length |= (content[start] & 0x7F) << shift
        shift += 7
        if content[start] < 0x80:
            lengths.append(length)
            length = shift = 0
        start += 1
    if len(lengths) != count or start + sum(lengths) != len(content):
        raise InvalidRequest(
            f"{what}, but tensor_content is not {count} lengths followed by that many bytes. "
            "Send the strings in string_val."
        )
    bounds = accumulate(lengths, initial=start)
    return strings((content[begin:end] for begin, end in pairwise(bounds)), count, what)


def _typed_values(proto: Any, field: str, dtype: np.dtype[Any], what: str) -> Tensor:
    for other, _ in proto.ListFields():
        if other.name.endswith("_val") and other.name != field:
            raise InvalidRequest(f"{what}, so its values go in {field}, but are in {other.name}.")
    values = getattr(proto, field)
    if dtype == STRING:
        return strings(values, len(values), what)
    if dtype.kind == "c":
        if len(values) % 2:
            raise InvalidRequest(f"{what}, so {field} must hold pairs, but has {len(values)}.")
        return numbers(values, np.finfo(dtype).dtype).view(dtype)
    if field == "half_val":
        # Clients with no unsigned types send the same bits as a negative number.
        return _within(values, -(2**15), 2**16 - 1, field, what).astype(np.uint16).view(dtype)
    if field == "int_val":
        limits = np.iinfo(dtype)
        return _within(values, limits.min, limits.max, field, what).astype(dtype, copy=False)
    return numbers(values, dtype)


def _within(values: Any, low: int, high: int, field: str, what: str) -> Tensor:
    given = numbers(values, np.int32)
    if (outside := (given < low) | (given > high)).any():
        first = outside.argmax()
        raise InvalidRequest(
            f"{what}, with values from {low} to {high}, but {field}[{first}] is {given[first]}."
        )
    return given
