"""Runs a `modelet.Model` in a worker process, as a model from one tensor of strings to another.

It is not in `backends`, as it imports user code and writes answers just as a Python adapter does.
"""

import ctypes
import inspect
import json
import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from modelet.adapters.user_code import UserCode
from modelet.errors import (
    GpuUnavailable,
    InferenceFailed,
    InvalidRequest,
    InvalidSignature,
    ModelLoadFailed,
    prefixed,
)
from modelet.model import Cut, CutInfo, Hardware, Interrupt, ModelInfo
from modelet.protocols.answers import BYTES_MARK, as_body
from modelet.python_api import Model
from modelet.tensors import STRING, Tensor, TensorSpec

_WHOLE = Cut(("items",), ("results",))
_INFO = CutInfo(
    inputs=[TensorSpec("items", STRING, (None,))],
    outputs=[TensorSpec("results", STRING, (None,))],
    row_dependence="A Python model's items are merged only with inference.merging: Always",
)


class PythonBackend:
    def __init__(self, folder: Path, entrypoint: str) -> None:
        self._folder = folder
        self._entrypoint = entrypoint

    def describe(self) -> ModelInfo:
        return ModelInfo(whole=_WHOLE, uses_threads=True, holds_gil=True)

    def check(self, cut: Cut) -> frozenset[str]:
        return frozenset()  # The resource can name no other nodes.

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> "PythonModel":
        if hardware.device != "cpu":
            _require_driver()
        # PyTorch and its like would start a thread for each of the node's cores.
        os.environ.setdefault("OMP_NUM_THREADS", str(hardware.threads_per_worker))
        with prefixed("spec.model.entrypoint: ", ModelLoadFailed, InvalidSignature):
            return PythonModel(self._folder, self._entrypoint)


class PythonModel:
    can_reset = False

    def __init__(self, folder: Path, entrypoint: str) -> None:
        self._title = f"{entrypoint}.predict"
        self._turn = threading.Lock()
        self._code = code = UserCode([folder])
        kind = code.find_subclass(entrypoint, Model, "modelet.Model.")
        with code.loading(f"{entrypoint}()"):
            model = object.__new__(kind)
            model.folder = folder
            model.__init__(*([folder] if _takes_one_argument(model.__init__) else []))
            self._predict = model.predict
            fits = _takes_one_argument(model.predict)
            fits = fits and not inspect.iscoroutinefunction(model.predict)
        if not fits:
            raise InvalidSignature(f"{self._title} must take the list of items, and not be async.")
        example = code.example_request(model, entrypoint)
        self.cuts = {_WHOLE: replace(_INFO, example_request=example)}

    def run(
        self, cut: Cut, tensors: Sequence[Tensor], worker: int, interrupt: Interrupt | None = None
    ) -> list[Tensor]:
        items = [_item(text, index) for index, text in enumerate(tensors[0].flat)]
        encoded = np.empty(len(items), STRING)
        # The results are written within the turn, as the next call may reuse their arrays.
        with self._turn:
            if interrupt and interrupt.is_set:
                raise InferenceFailed("The run was interrupted.")
            for index, result in enumerate(self._call(items) if items else ()):
                body, is_binary = as_body(result)
                encoded[index] = BYTES_MARK + body if is_binary else bytes(memoryview(body))
        return [encoded]

    def reset(self) -> None:
        """It is never asked to, as `can_reset` is false."""

    def _call(self, items: list[Any]) -> Sequence[Any] | Tensor:
        count = len(items)  # It may change the list.
        try:
            results: object = self._predict(items)
        except InvalidRequest as error:
            raise InvalidRequest(str(error)) from None  # A subclass has no status code.
        except BaseException as error:  # Even sys.exit() must fail this request alone.
            raise self._code.failure(f"The model {self._title}", error) from None
        if isinstance(results, list | tuple) or (isinstance(results, np.ndarray) and results.ndim):
            if len(results) == count:
                return results
            got = str(len(results))
        else:
            got = f"a {type(results).__name__}"
        raise InferenceFailed(
            f"{self._title} must return a list with a result for each of its {count} items, but "
            f"returned {got}."
        )


def _require_driver() -> None:
    """Without one, the usual `if torch.cuda.is_available()` takes the CPU, and says nothing."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise GpuUnavailable(
            "A GPU was asked for, but no NVIDIA driver was found. For a container to see the "
            "driver may take a runtimeClassName."
        ) from None


def _takes_one_argument(method: Any) -> bool:
    try:
        inspect.signature(method).bind(None)
    except TypeError:
        return False
    return True


def _item(text: bytes, index: int) -> object:
    if text.startswith(BYTES_MARK):
        return text[len(BYTES_MARK) :]
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError):  # Only a tensor that a caller made can be so.
        raise InvalidRequest(
            f"Each string of the tensor 'items' must be the JSON of one item, and items[{index}] "
            "is not. Plain objects go to /v1/serving and :predict."
        ) from None
