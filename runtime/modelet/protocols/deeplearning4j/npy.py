"""The binary form: `.npy` arrays one after another. Nothing here can unpickle."""

import io
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from modelet.budget import scratch, take
from modelet.errors import InvalidRequest, Unsupported
from modelet.offload import PIECE_VALUES, collected, cut, joined, leave_loop, slices, values_in
from modelet.protocols.deeplearning4j import positions
from modelet.protocols.shapes import count_elements
from modelet.serving.signature import Input, Signature
from modelet.tensors import STRING, Tensor
from modelet.values import strings

MAGIC = npy_format.MAGIC_PREFIX
# Version 3 differs from 2 only in the encoding of a record's field names, and we take no records.
_HEADER_READERS = {
    (1, 0): npy_format.read_array_header_1_0,
    (2, 0): npy_format.read_array_header_2_0,
    (3, 0): npy_format.read_array_header_2_0,
}
# By the kind of an input's type, the kinds of array that may feed it.
_FED_BY = {"b": "b", "i": "iuf", "u": "iuf", "f": "iuf", "c": "c", "O": "SU"}
# Long doubles, whose bytes mean something else on another processor.
_NOT_PORTABLE = "gG"
_MAX_HEADER_BYTES = 2**14  # numpy reads up to 10,000.


def read(signature: Signature, body: bytes | memoryview) -> list[Tensor]:
    rest = memoryview(body)
    wanted = f"The body must hold one .npy array for each of {positions(signature)}"
    tensors = []
    for index, entry in enumerate(signature.inputs):
        if not rest:
            raise InvalidRequest(f"{wanted}, but ends after {index}.")
        where = f"Array {index}, for input {entry.name!r},"
        array, rest = _read_array(rest, entry, where)
        convert = _as_strings if entry.spec.dtype == STRING else _as_numbers
        tensors.append(entry.fit(convert(array, entry, where)))
    if rest:
        raise InvalidRequest(f"{wanted}, but has {len(rest)} more bytes after those.")
    return tensors


def write(signature: Signature, outputs: Sequence[Tensor]) -> bytes:
    pieces = []
    for name, output in zip(signature.outputs, outputs, strict=True):
        _require_numpy_type(output.dtype, f"The output {name!r}")
        array = _fixed_width(output, name) if output.dtype == STRING else output
        # Not every reader knows Fortran order.
        array, header = np.asarray(array, order="C"), io.BytesIO()
        npy_format.write_array_header_1_0(header, npy_format.header_data_from_array_1_0(array))
        pieces += [header.getvalue(), *collected(cut(array.reshape(-1).view(np.uint8).data))]
    return joined(pieces)


def _require_numpy_type(dtype: np.dtype[Any], what: str) -> None:
    if dtype.type.__module__ != "numpy":
        raise Unsupported(f"{what} is {dtype}, which .npy cannot carry. Use Open Inference.")


def _read_array(body: memoryview, entry: Input, where: str) -> tuple[Tensor, memoryview]:
    """A view of `body`, so nothing is allocated on the header's word, and what follows it."""
    stream = io.BytesIO(body[:_MAX_HEADER_BYTES])
    _require_numpy_type(entry.spec.dtype, entry.title)
    shape, fortran_order, dtype = _read_header(stream, where)
    if dtype.hasobject:
        raise InvalidRequest(
            f"{where} holds pickled objects, which are never loaded. Save strings with dtype=str."
        )
    fits = dtype.kind in _FED_BY[entry.spec.dtype.kind]
    if not fits or not dtype.itemsize or dtype.char in _NOT_PORTABLE:
        raise InvalidRequest(f"{where} must hold {entry.spec.type_name}, but holds {dtype.name}.")
    count = count_elements(shape, where=where)
    start, size = stream.tell(), count * dtype.itemsize
    if size > len(body) - start:
        raise InvalidRequest(
            f"{where} declares {dtype.name} of shape {list(shape)}, which is {size} bytes, "
            f"but only {len(body) - start} follow."
        )
    flat = np.frombuffer(body, dtype, count, start)
    return flat.reshape(shape, order="F" if fortran_order else "C"), body[start + size :]


def _read_header(stream: io.BytesIO, where: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        version = npy_format.read_magic(stream)
    except ValueError as error:
        raise InvalidRequest(
            f"{where} is not in the .npy format. Write each array with numpy.save, not savez, "
            "or send JSON as application/json."
        ) from error
    if version not in _HEADER_READERS:
        raise InvalidRequest(f"{where} has the unknown .npy version {version[0]}.{version[1]}.")
    try:
        return _HEADER_READERS[version](stream)
    except Exception as error:  # A header is a Python literal, whose parser fails in many ways.
        cause = str(error).partition("\n")[0][:120].rstrip(".")
        raise InvalidRequest(f"{where} has a broken .npy header: {cause}.") from error


def _as_numbers(array: Tensor, entry: Input, where: str) -> Tensor:
    wanted = entry.spec.dtype
    if wanted.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        raise InvalidRequest(f"{where} holds booleans that are neither 0 nor 1.")
    take(array.nbytes)
    # The copy is aligned, and in this machine's byte order.
    native = array.astype(array.dtype.newbyteorder("="), order="C")
    if native.dtype == wanted:
        return native
    take(array.size * wanted.itemsize)
    # The check converts it back, and compares as float64.
    with np.errstate(all="ignore"), scratch(array.nbytes + 12 * array.size):
        converted: Tensor = native.astype(wanted)
        changed = _changed(native, converted)
    if changed.any():
        raise InvalidRequest(
            f"{where} holds {array.dtype.name}, and as {wanted} its value "
            f"{native.flat[changed.argmax()].item()} would change. Convert it with "
            f"astype('{wanted}')."
        )
    return converted


def _changed(given: Tensor, converted: Tensor) -> Tensor:
    """Compares by converting back, as a mixed comparison would round 64-bit integers."""
    back = converted.astype(given.dtype)
    changed = (back != given) & ~(np.isnan(back) & np.isnan(given))
    # Out of range, a conversion may wrap or saturate so that the way back undoes it.
    return np.asarray(changed | _outside(given, converted.dtype) | _outside(converted, given.dtype))


def _outside(values: Tensor, dtype: np.dtype[Any]) -> Tensor:
    if dtype.kind not in "iu":
        return np.asarray(False)
    limits = np.iinfo(dtype)
    comparable = values.astype(np.float64) if values.dtype.kind == "f" else values
    return np.asarray((comparable < limits.min) | (comparable >= limits.max + 1))


def _as_strings(array: Tensor, entry: Input, where: str) -> Tensor:
    take(2 * array.nbytes)
    flat = array.astype(array.dtype.newbyteorder("="), order="C").reshape(-1)
    values = (each for part in slices(len(flat), flat.nbytes) for each in flat[part].tolist())
    if array.dtype.kind == "U":
        points = flat.view(np.uint32)
        if ((points > sys.maxunicode) | ((points >= 0xD800) & (points <= 0xDFFF))).any():
            raise InvalidRequest(f"{where} holds code points that are not characters.")
        values = (text.encode() for text in values)
    return strings(values, len(flat), where).reshape(array.shape)


def _fixed_width(output: Tensor, name: str) -> Tensor:
    """Text if all of it is UTF-8, and bytes otherwise."""
    flat = output.reshape(-1)
    if values_in(flat) > PIECE_VALUES:
        leave_loop()
    if any(value.endswith(b"\0") for value in flat):
        raise Unsupported(
            f"A string in the output {name!r} ends in a NUL, which .npy would drop. Send JSON."
        )
    try:
        kind, width = "U", max((len(value.decode()) for value in flat), default=0)
    except UnicodeError:
        kind, width = "S", max(len(value) for value in flat)
    dtype = np.dtype(f"{kind}{max(width, 1)}")
    take(len(flat) * dtype.itemsize)  # One long string widens all the others.
    array = np.empty(len(flat), dtype)
    for part in slices(len(flat), array.nbytes):
        array[part] = [value.decode() for value in flat[part]] if kind == "U" else flat[part]
    return array.reshape(output.shape)
