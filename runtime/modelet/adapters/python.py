"""Calls a user's Python adapter in a worker process, and checks the tensors that it returns."""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from modelet.adapters.folder import ModelFolder
from modelet.adapters.python_api import Adapter, Context
from modelet.adapters.user_code import UserCode
from modelet.errors import (
    InferenceFailed,
    InvalidRequest,
    InvalidSignature,
    RequestError,
    listed,
    prefixed,
)
from modelet.spec.adapter import Adapter as AdapterSpec
from modelet.spec.adapter import PythonCode
from modelet.storage import ModelFiles
from modelet.tensors import STRING, Tensor, TensorSpec
from modelet.timeline import Timeline, current_timeline
from modelet.values import MAX_RANK, STRICT, to_tensor

Finish = Callable[[Any], Any]
"""Makes an answer ready to send. It is a module's function, as the worker imports it by name."""

has_caller = ContextVar("has_caller", default=True)
_CONTEXT_LOST = "The adapter's worker process ended between the two directions. Try again."


@contextmanager
def without_caller() -> Iterator[None]:
    """For checks and warm-up. Their refusals go to the status, which needs no token."""
    token = has_caller.set(False)
    try:
        yield
    finally:
        has_caller.reset(token)


class Caller(NamedTuple):
    request_id: str | None
    is_real: bool
    """False for checks and warm-up."""


class ContextLost(InferenceFailed):
    """The process that read an object has ended, and reading it again gave other tensors."""


class HostedAdapter:
    """The sides of an adapter that are Python."""

    def __init__(self, files: ModelFiles, spec: AdapterSpec, nodes: Sequence[TensorSpec]) -> None:
        folder = ModelFolder(files)
        code = UserCode(folder.places)
        self._folder = folder.path
        self._contexts: dict[int, Context] = {}
        # A request can be given up before its own thread has begun on it.
        self._forgotten_early: deque[int] = deque(maxlen=256)
        self._example: str | None = None
        if spec.python:
            with prefixed("spec.model.adapter.python: ", InvalidSignature):
                loaded = _load_class(spec.python, code, folder.path, nodes)
                self._reader, self._writer, self._example = loaded
        if spec.input and spec.input.python:
            name = spec.input.python.entrypoint
            with prefixed("spec.model.adapter.input.python: ", InvalidSignature):
                self._reader = _Reader(code.find(name), name, code, nodes)
        if spec.output and spec.output.python:
            name = spec.output.python.entrypoint
            with prefixed("spec.model.adapter.output.python: ", InvalidSignature):
                self._writer = _Side(code.find(name), name, code)

    def example_request(self) -> str | None:
        return self._example

    def answer(
        self, caller: Caller, unwanted: Sequence[int], method: str, arguments: Sequence[object]
    ) -> tuple[str | None, object]:
        """The request's id, which the log may have just made up, and a result or an error."""
        self._forgotten_early += [n for n in unwanted if not self._contexts.pop(n, None)]
        current_timeline.set(request := Timeline(0, caller.request_id))
        has_caller.set(caller.is_real)
        try:
            outcome = getattr(self, method)(*arguments)
        except RequestError as error:
            outcome = type(error)(str(error))  # Without the frames, which hold the request.
        finally:
            current_timeline.set(None)
        return request.request_id, outcome

    def read(self, number: int, context: Context) -> Sequence[Tensor]:
        """The context is kept for `write`, unless `number` is 0."""
        context.folder = self._folder
        if number and number not in self._forgotten_early:
            self._contexts[number] = context
        try:
            return self._reader.read(context)
        except RequestError:
            self._contexts.pop(number, None)
            raise

    def write(self, outputs: Sequence[Tensor], given: Context | int, finish: Finish) -> Any:
        context = given if isinstance(given, Context) else self._contexts.pop(given, None)
        if context is None:
            raise ContextLost(_CONTEXT_LOST)
        context.folder = self._folder
        # Copies, so that the adapter may change them.
        return finish(self._writer.call([each.copy() for each in outputs], context))

    def read_and_write(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context, finish: Finish
    ) -> Any:
        """Makes a lost context again. The outputs still hold if the inputs come out the same."""
        for before, again in zip(inputs, self.read(0, context), strict=True):
            if not np.array_equal(
                before.ravel(), again.ravel(), equal_nan=before.dtype.kind == "f"
            ):
                raise ContextLost(_CONTEXT_LOST)
        return self.write(outputs, context, finish)


class _Side:
    def __init__(self, function: Any, title: str, code: UserCode) -> None:
        with code.loading(f"inspecting {title}"):  # A callable object runs code of its own here.
            fault = _why_not_callable(function)
        if fault:
            raise InvalidSignature(f"{title} {fault}")
        self._function: Callable[[Any, Context], Any] = function
        self._title = title
        self._code = code

    def call(self, given: Any, context: Context) -> Any:
        try:
            return self._function(given, context)
        except BaseException as error:  # Even sys.exit() must fail this request alone.
            if isinstance(error, InvalidRequest) and has_caller.get():
                raise InvalidRequest(str(error)) from None  # A subclass has no status code.
            raise self._code.failure(f"The adapter {self._title}", error) from None


class _Reader(_Side):
    def __init__(
        self, function: object, title: str, code: UserCode, nodes: Sequence[TensorSpec]
    ) -> None:
        super().__init__(function, title, code)
        self._nodes = nodes

    def read(self, context: Context) -> Sequence[Tensor]:
        returned = self.call(context.request, context)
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


def _load_class(
    settings: PythonCode, code: UserCode, folder: Path, nodes: Sequence[TensorSpec]
) -> tuple[_Reader, _Side, str | None]:
    """Its two sides, and its example."""
    name = settings.entrypoint
    kind = code.find_subclass(
        name,
        Adapter,
        "modelet.adapters.Adapter. A function goes in spec.model.adapter.input.python or "
        "output.python.",
    )
    with code.loading(f"{name}(folder)"):
        adapter = kind(folder)
        read, write = adapter.to_tensors, adapter.from_tensors
    return (
        _Reader(read, f"{name}.to_tensors", code, nodes),
        _Side(write, f"{name}.from_tensors", code),
        code.example_request(adapter, name),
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
