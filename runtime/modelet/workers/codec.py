"""Calls and replies as bytes.

A call is a pickle. A reply is JSON beside raw buffers, and can name only the types listed here, as
a worker runs files and code that the server does not trust.
"""

import json
import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from modelet.budget import take
from modelet.errors import ModeletError
from modelet.model import Classifier, Column, Cut, CutInfo, ModelInfo, StoredSignature
from modelet.offload import as_bytes, cut
from modelet.tensors import STRING, STRING_BYTES, Tensor, TensorSpec
from modelet.workers.asks import Ask
from modelet.workers.channel import Buffer

# An object's number, a method of it, and the arguments.
Message = tuple[int, str, tuple[Any, ...]]
_Layout = tuple[tuple[np.dtype[Any], tuple[int, ...]], ...]

# A message that starts so is only tensors. Neither a pickle nor JSON does.
_LAYOUT = b"#"
_MAX_LAID_OUT, _CACHED_LAYOUTS = 64, 256
_COPIED_BYTES = 2**13
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (Ask, Classifier, Column, CutInfo, ModelInfo, StoredSignature, TensorSpec)
}
# Strings are made this many at a time, so that other threads get the interpreter in between.
_STRINGS_A_STEP = 2**15
# A list that is not short goes in pieces. The parser lets other threads run after each of them.
_SHORT_ITEMS, _ITEMS_A_PIECE = 16, 256
_SHORT_BYTES, _MOST_GROWTH = 2**10, 24
# What an answer takes for each byte of its text, with the copies, and for each value or list.
_TEXT_GROWTH, _VALUE_BYTES = 8, 80


class UnexpectedError(Exception):
    """A worker raised something that is not one of Modelet's errors. It starts with the type."""


class _Frames(list[bytes]):
    def write(self, frame: bytes) -> None:
        """In Python, which lets other threads run between the frames of a large pickle."""
        self.append(frame)


def encode_call(call: Message) -> list[Buffer]:
    number, method, arguments = call
    if method == "run" and (layout := _layout_of(tensors := arguments[-1])) is not None:
        return [_run_head(number, arguments[:-1], layout), *map(_content, tensors)]
    frames, buffers = _Frames(), list[pickle.PickleBuffer]()
    pickler = pickle.Pickler(frames, protocol=5, buffer_callback=buffers.append)
    pickler.fast = True  # A call has no cycles, and noting each object would double its memory.
    pickler.dump(call)
    return [b"".join(frames), *(each.raw() for each in buffers)]


def decode_call(parts: Sequence[memoryview]) -> Message:
    if parts[0][:1] == _LAYOUT:
        number, arguments, layout = _read_run_head(bytes(parts[0]))
        return number, "run", (*arguments, _tensors(layout, parts))
    call: Message = pickle.loads(parts[0], buffers=parts[1:])
    return call


def encode_reply(value: Any) -> list[Buffer]:
    if layout := _layout_of(value):
        return [_reply_head(layout), *map(_content, value)]
    parts: list[Buffer] = [b""]
    parts[0] = json.dumps(_tagged(value, parts)).encode()
    return parts


def decode_reply(parts: Sequence[memoryview]) -> Any:
    """An exception is returned, not raised."""
    if parts[0][:1] == _LAYOUT:
        return _tensors(_read_reply_head(bytes(parts[0])), parts)

    def untagged(entry: dict[str, Any]) -> object:
        ((tag, arguments),) = entry.items()
        return _DECODERS[tag](parts, *arguments)

    if len(parts[0]) > _SHORT_BYTES:  # An adapter's classes, which become Python objects.
        take(_parsed_size(parts[0]))
    try:
        return json.loads(bytes(parts[0]), object_hook=untagged)
    finally:
        parts = ()  # json keeps the hook in a cycle, and the buffers must not wait for that.


def _parsed_size(text: memoryview) -> int:
    values = sum(piece.count(b",") + piece.count(b"[") for piece in cut(text))
    return min(_TEXT_GROWTH * len(text) + _VALUE_BYTES * values, _MOST_GROWTH * len(text))


def _layout_of(value: object) -> _Layout | None:
    """Of a short list of numeric tensors. Most runs repeat a few layouts, so those are cached."""
    if type(value) is not list or len(value) > _MAX_LAID_OUT:
        return None
    layout: _Layout = ()
    for each in value:
        if type(each) is not np.ndarray or each.dtype.kind not in "biuf":
            return None
        layout += ((each.dtype, each.shape),)
    return layout


def _content(array: Tensor) -> Buffer:
    """Copying a short one is quicker than making a view of it."""
    return array.tobytes() if array.nbytes <= _COPIED_BYTES else array.ravel().view(np.uint8).data


def _tensors(layout: _Layout, parts: Sequence[memoryview]) -> list[Tensor]:
    pairs = zip(layout, parts[1:], strict=True)
    return [np.frombuffer(part, dtype).reshape(shape) for (dtype, shape), part in pairs]


@lru_cache(_CACHED_LAYOUTS)
def _run_head(number: int, arguments: tuple[object, ...], layout: _Layout) -> bytes:
    return _LAYOUT + pickle.dumps((number, arguments, layout))


@lru_cache(_CACHED_LAYOUTS)
def _read_run_head(head: bytes) -> Any:
    return pickle.loads(head[1:])


@lru_cache(_CACHED_LAYOUTS)
def _reply_head(layout: _Layout) -> bytes:
    return _LAYOUT + json.dumps([(dtype.str, shape) for dtype, shape in layout]).encode()


@lru_cache(_CACHED_LAYOUTS)
def _read_reply_head(head: bytes) -> _Layout:
    return tuple((np.dtype(name), tuple(shape)) for name, shape in json.loads(head[1:]))


def _tagged(value: Any, parts: list[Buffer]) -> object:
    """Short lists and scalars stay as they are. All else becomes `{TAG: ARGUMENTS}`."""
    match value:
        case np.ndarray():
            return _tagged_array(value, parts)
        case list() if len(value) > _SHORT_ITEMS:
            starts = range(0, len(value), _ITEMS_A_PIECE)
            return {"list": [_tagged(tuple(value[n : n + _ITEMS_A_PIECE]), parts) for n in starts]}
        case list():
            return [_tagged(each, parts) for each in value]
        case None | str() | int() | float():
            return value
        case np.generic() if not isinstance(value, bytes):
            return {"scalar": [_tagged_array(np.asarray(value), parts)]}
        case bytes() | bytearray() | memoryview():
            return {"bytes": [_added(bytes(value), parts)]}
        case dict():
            return {"dict": [[_tagged(k, parts), _tagged(v, parts)] for k, v in value.items()]}
        case tuple() | frozenset():
            tag = "cut" if type(value) is Cut else "tuple" if isinstance(value, tuple) else "set"
            return {tag: [_tagged(each, parts) for each in value]}
        case np.dtype():
            return {"dtype": [_dtype_name(value)]}
        case BaseException():
            return {"error": [type(value).__name__, str(value), isinstance(value, ModeletError)]}
        case _ if type(value) in _RECORDS.values():
            content = {each.name: getattr(value, each.name) for each in fields(value)}
            return {"record": [type(value).__name__, _tagged(content, parts)]}
    raise TypeError(f"A worker process cannot return a {type(value).__name__}.")


def _tagged_array(array: Tensor, parts: list[Buffer]) -> object:
    if array.dtype != STRING:
        return {"array": [_dtype_name(array.dtype), array.shape, _added(_content(array), parts)]}
    ends = np.cumsum([0, *map(len, array.flat)], dtype=np.int64)
    return {"strings": [array.shape, _tagged(ends, parts), _added(b"".join(array.flat), parts)]}


def _added(part: Buffer, parts: list[Buffer]) -> int:
    parts.append(part)
    return len(parts) - 1


def _dtype_name(dtype: np.dtype[Any]) -> str:
    return "bfloat16" if dtype.kind == "V" else dtype.str


def _dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


def _strings(parts: Sequence[memoryview], shape: list[int], ends: Tensor, part: int) -> Tensor:
    take(STRING_BYTES * len(ends) + len(parts[part]))
    strings, content = np.empty(len(ends) - 1, STRING), parts[part]
    for start in range(0, len(strings), _STRINGS_A_STEP):
        bounds = pairwise(ends[start : start + _STRINGS_A_STEP + 1].tolist())
        strings[start : start + _STRINGS_A_STEP] = [bytes(content[a:b]) for a, b in bounds]
    return strings.reshape(shape)


def _bytes(part: memoryview) -> bytes:
    take(len(part))
    return as_bytes(part)


def _error(name: str, message: str, is_ours: bool) -> Exception:
    kinds: list[type[Exception]] = [ModeletError] if is_ours else []
    for kind in kinds:
        if kind.__name__ == name:
            return kind(message)
        kinds += kind.__subclasses__()
    return UnexpectedError(f"{name}: {message}")


_DECODERS: Mapping[str, Callable[..., object]] = {
    "array": lambda parts, kind, shape, at: np.frombuffer(parts[at], _dtype(kind)).reshape(shape),
    "strings": _strings,
    "scalar": lambda _, array: array[()],
    "bytes": lambda parts, at: _bytes(parts[at]),
    "dict": lambda _, *pairs: dict(pairs),
    "list": lambda _, *pieces: [each for piece in pieces for each in piece],
    "tuple": lambda _, *each: each,
    "set": lambda _, *each: frozenset(each),
    "cut": lambda _, *each: Cut(*each),
    "dtype": lambda _, name: _dtype(name),
    "error": lambda _, *arguments: _error(*arguments),
    "record": lambda _, name, content: _RECORDS[name](**content),
}
