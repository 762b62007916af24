"""Limits that a graph declares for its inputs, in their metadata, and that a run is held to.

The operators do not enforce them: Gather counts a negative id from the end of its table, and on
CUDA gives zeros for one beyond the end.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx

from modelet.errors import GpuUnavailable, InvalidRequest
from modelet.tensors import Tensor, format_shape

_BELOW = "modelet.values_below"
_ANY_ROW_SHAPE = "modelet.any_row_shape"
_LONGEST = "modelet.longest_row"
_IDS = "modelet.id_ranges"
_EXAMPLE = "modelet.example_length"
_UNCHECKED = "modelet.unchecked_ids"
_MOST_EXAMPLE_VALUES = 2**22
_FLOATS: dict[int, str] = {onnx.TensorProto.FLOAT: "float32", onnx.TensorProto.DOUBLE: "float64"}
_LENGTHS = re.compile(r"modelet\.axis\.([0-9]{1,2})=([0-9]{1,18}):([0-9]{0,18})")


class IdRange(NamedTuple):
    """Some columns of an input hold ids, as floats whose fraction is dropped."""

    start: int
    stop: int | None
    first: float
    last: float


def declare_id_ranges(value: onnx.ValueInfoProto, ranges: Sequence[IdRange]) -> None:
    if ranges:
        value.metadata_props.add(key=_IDS, value=json.dumps(list(dict.fromkeys(ranges))))


def declare_unchecked(gather: onnx.NodeProto, layer: str) -> None:
    """Its ids are computed, so no limit on an input keeps them in range."""
    gather.metadata_props.add(key=_UNCHECKED, value=layer)


def require_fit_for_gpu(graph: onnx.GraphProto) -> None:
    entries = (entry for node in graph.node for entry in node.metadata_props)
    if layer := next((entry.value for entry in entries if entry.key == _UNCHECKED), None):
        raise GpuUnavailable(
            f"The model cannot run on a GPU: {layer} takes ids that other layers compute, and "
            "there it would answer with zeros for an id that it lacks."
        )


def declare_any_row_shape(value: onnx.ValueInfoProto) -> None:
    value.metadata_props.add(key=_ANY_ROW_SHAPE, value="true")


def takes_any_row_shape(value: onnx.ValueInfoProto) -> bool:
    return any(entry.key == _ANY_ROW_SHAPE for entry in value.metadata_props)


def declare_limits(value: onnx.ValueInfoProto, *, below: int | None, longest: int | None) -> None:
    for key, limit in ((_BELOW, below), (_LONGEST, longest)):
        if limit is not None:
            value.metadata_props.add(key=key, value=str(limit))


def declare_lengths(value: onnx.ValueInfoProto, axis: int, least: int, most: int | None) -> None:
    value.metadata_props.add(key=f"modelet.axis.{axis}", value=f"{least}:{most or ''}")


def declare_example_length(value: onnx.ValueInfoProto, length: int) -> None:
    """One at which the model runs, for each axis of variable length."""
    value.metadata_props.add(key=_EXAMPLE, value=str(length))


class InputLimits:
    def __init__(self, inputs: Iterable[onnx.ValueInfoProto]) -> None:
        self._example_lengths: dict[str, int] = {}
        self._limits: dict[str, dict[str, int]] = {_BELOW: {}, _LONGEST: {}}
        self._ids: dict[str, list[IdRange]] = {}
        self._lengths: list[tuple[str, int, int, int]] = []
        for value in inputs:
            for entry in value.metadata_props:
                if entry.key == _IDS:
                    with suppress(ValueError, TypeError, OverflowError, RecursionError):
                        self._ids[value.name] = [
                            IdRange(int(start), stop and int(stop), float(first), float(last))
                            for start, stop, first, last in json.loads(entry.value)
                        ]
                if entry.key in self._limits and entry.value.isdecimal():
                    self._limits[entry.key][value.name] = int(entry.value)
                if entry.key == _EXAMPLE and re.fullmatch("[0-9]{1,9}", entry.value):
                    self._example_lengths[value.name] = int(entry.value)
                if found := _LENGTHS.fullmatch(f"{entry.key}={entry.value}"):
                    axis, least, most = (int(each or 0) for each in found.groups())
                    self._lengths.append((value.name, axis, least, most))

    def __bool__(self) -> bool:
        return bool(self._ids or self._lengths) or any(self._limits.values())

    def examples(self, inputs: Iterable[onnx.ValueInfoProto]) -> dict[str, Tensor]:
        """Three rows for each input, where random values or lengths might be refused."""
        if not (self._ids or self._lengths):
            return {}
        random, found = np.random.default_rng(0), {}
        for value in inputs:
            kind, length = value.type.tensor_type, self._example_lengths.get(value.name, 8)
            shape = [3, *(max(0, dim.dim_value) or length for dim in kind.shape.dim[1:])]
            for name, axis, least, most in self._lengths:
                if name == value.name and 0 < axis < len(shape):
                    shape[axis] = max(least, min(shape[axis], most or shape[axis]))
            if kind.elem_type not in _FLOATS or math.prod(shape) > _MOST_EXAMPLE_VALUES:
                return {}
            found[value.name] = rows = random.uniform(0.1, 1, shape).astype(_FLOATS[kind.elem_type])
            for limit in self._ids.get(value.name, ()):
                ids = _columns(rows, limit)
                ids[...] = np.minimum(limit.first + random.integers(0, 2, ids.shape), limit.last)
        return found

    def check(self, feeds: Mapping[str, Tensor]) -> None:
        """The inputs that have a longest row describe the same tokens, so they have one shape."""
        shapes = {name: feeds[name].shape for name in self._limits[_LONGEST] if name in feeds}
        if len(set(shapes.values())) > 1:
            given = ", ".join(f"{name!r} {format_shape(shape)}" for name, shape in shapes.items())
            raise InvalidRequest(f"These inputs must have the same shape: {given}.")
        for name, shape in shapes.items():
            longest = self._limits[_LONGEST][name]
            if len(shape) > 1 and not 0 < shape[1] <= longest:
                raise InvalidRequest(
                    f"Input {name!r} has {shape[1]} tokens in a row, but the model takes from 1 "
                    f"to {longest}."
                )
        for name, axis, *allowed in self._lengths:
            if name in feeds and axis < feeds[name].ndim:
                _check_length(name, feeds[name].shape, axis, *allowed)
        for name, below in self._limits[_BELOW].items():
            if name in feeds and feeds[name].size:
                least, most = feeds[name].min(), feeds[name].max()
                if least < 0 or most >= below:
                    raise InvalidRequest(
                        f"Input {name!r} has the value {least if least < 0 else most}, but the "
                        f"model takes those from 0 to {below - 1}."
                    )
        for name, ranges in self._ids.items():
            for each in ranges if name in feeds else ():
                _check_ids(name, feeds[name], each)


def _check_length(name: str, shape: tuple[int, ...], axis: int, least: int, most: int) -> None:
    if not least <= shape[axis] <= (most or shape[axis]):
        allowed = f"from {least} to {most}" if most else f"at least {least}"
        raise InvalidRequest(
            f"Input {name!r} has the shape {format_shape(shape)}, but the model takes {allowed} "
            f"on axis {axis}."
        )


def _columns(tensor: Tensor, limit: IdRange) -> Tensor:
    is_part = tensor.ndim > 1 and limit.stop is not None
    return tensor[:, limit.start : limit.stop] if is_part else tensor


def _check_ids(name: str, tensor: Tensor, limit: IdRange) -> None:
    ids = _columns(tensor, limit)
    if not ids.size:
        return
    least, most = float(ids.min()), float(ids.max())
    if not limit.first <= least <= most < limit.last + 1:
        where = f" in column {limit.start}" if limit.stop == limit.start + 1 else ""
        raise InvalidRequest(
            f"Input {name!r} has the id {least if least < limit.first else most:.10g}{where}, but "
            f"the model takes those from {limit.first:.10g} to {limit.last:.10g}."
        )
