"""Calls a user's Python adapter, and holds what it returns to the model's inputs."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from modelet.adapters.base import ModelView
from modelet.adapters.python_api import Adapter, Context
from modelet.adapters.user_code import UserCode
from modelet.errors import InferenceFailed, InvalidRequest, InvalidSignature, listed
from modelet.spec.adapter import PythonCode
from modelet.tensors import STRING, Tensor, TensorSpec
from modelet.values import MAX_RANK, STRICT, to_tensor

_has_caller = ContextVar("has_caller", default=True)


@contextmanager
def without_caller() -> Iterator[None]:
    """For checks and warm-up. Their refusals go to the status, which needs no token."""
    token = _has_caller.set(False)
    try:
        yield
    finally:
        _has_caller.reset(token)


class _Side:
    def __init__(self, function: Any, title: str, code: UserCode) -> None:
        with code.loading(f"inspecting {title}"):  # A callable object runs code of its own here.
            fault = _why_not_callable(function)
        if fault:
            raise InvalidSignature(f"{title} {fault}")
        self._function: Callable[[Any, Context], Any] = function
        self._title = title
        self._code = code

    def _call(self, given: Any, context: Context) -> Any:
        try:
            return self._function(given, context)
        except BaseException as error:  # Even sys.exit() must fail this request alone.
            if isinstance(error, InvalidRequest) and _has_caller.get():
                raise InvalidRequest(str(error)) from None  # A subclass has no status code.
            raise InferenceFailed(self._code.report(f"The adapter {self._title}", error)) from None


class PythonReader(_Side):
    def __init__(self, function: object, title: str, code: UserCode, view: ModelView) -> None:
        super().__init__(function, title, code)
        self._nodes = view.inputs

    def read(self, context: Context) -> Sequence[Tensor]:
        returned = self._call(context.request, context)
        is_list = isinstance(returned, list | tuple)
        if not is_list or len(returned) != len(self._nodes):
            got = f"a list of {len(returned)}" if is_list else type(returned).__name__
            raise InferenceFailed(
                f"The adapter {self._title} must return a list with a tensor for each of "
                f"{listed(node.name for node in self._nodes)}, but returned {got}."
            )
        return list(map(self._tensor, returned, self._nodes))

    def _tensor(self, value: object, node: TensorSpec) -> Tensor:
        what = f"Input {node.name!r}, from the adapter {self._title},"
        if isinstance(value, np.ndarray | np.generic):
            if node.dtype == STRING:
                value = value.tolist()
            elif value.dtype == node.dtype:
                return np.array(value, order="C")  # A copy, as the adapter may reuse its array.
            else:
                raise InferenceFailed(
                    f"{what} must be {node.type_name}, but is {value.dtype}. Use astype."
                )
        # A caller's values often pass through as they are, so their faults are the caller's.
        return to_tensor(_plain(value), node, STRICT, what=what)


class PythonWriter(_Side):
    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        # Copies, as a row of a merged batch is a view that also reaches other callers' rows.
        return self._call([each.copy() for each in outputs], context)


def load_class(
    settings: PythonCode, code: UserCode, view: ModelView
) -> tuple[PythonReader, PythonWriter]:
    name, kind = settings.entrypoint, code.find(settings.entrypoint)
    # Not `isinstance`, which would ask a lazy object for its class and so run its code.
    if not (issubclass(type(kind), type) and issubclass(kind, Adapter)):
        raise InvalidSignature(
            f"{name} must be a subclass of modelet.adapters.Adapter. A function goes in "
            "spec.model.adapter.input.python or output.python."
        )
    if inspect.isabstract(kind):
        raise InvalidSignature(f"{name} must define {listed(sorted(kind.__abstractmethods__))}.")
    with code.loading(f"{name}(folder)"):
        adapter = kind(view.folder.path)
        read, write = adapter.to_tensors, adapter.from_tensors
    return (
        PythonReader(read, f"{name}.to_tensors", code, view),
        PythonWriter(write, f"{name}.from_tensors", code),
    )


def _why_not_callable(function: object) -> str | None:
    if not callable(function) or inspect.isclass(function):
        return "must be a function. A class goes in spec.model.adapter.python."
    if inspect.iscoroutinefunction(function):
        return "runs in a thread, so it must not be async."
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return "must take two arguments, the second the context."
    return None


def _plain(value: object, depth: int = 0) -> object:
    """Nested lists of Python's own values, from any mix of tuples and arrays."""
    match value:
        case list() | tuple() if depth > MAX_RANK:
            return []  # Already too deep to be a tensor, and Python could not follow it all.
        case list() | tuple():
            return [_plain(each, depth + 1) for each in value]
        case np.ndarray() | np.generic():
            return value.tolist()
        case None | int() | float() | str() | bytes() | dict():
            return value
        case _:
            raise InferenceFailed(
                f"The adapter returned a {type(value).__name__} in place of a tensor. Return numpy "
                "arrays, or nested lists."
            )
