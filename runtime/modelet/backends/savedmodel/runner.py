"""Runs one cut of a SavedModel."""

from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf

from modelet.backends.savedmodel.messages import REFUSALS, failed_node, is_own_fault, plain_words
from modelet.backends.savedmodel.session import Call, Calls, prepare
from modelet.errors import InferenceFailed, ModelLoadFailed, RequestError, listed
from modelet.model import AnyValuesRefused, Cut, CutInfo, FailedOnInputs, InputsRefused
from modelet.tensors import STRING, Tensor


class SavedModelRunner:
    def __init__(
        self,
        calls: Calls,
        nodes: Cut,
        info: CutInfo,
        unvarying: Collection[str] = (),
        steady: Collection[str] = (),
    ) -> None:
        """`nodes` has the graph's full names for the inputs and outputs."""
        self.info = info
        self._unvarying = unvarying
        self._steady = steady
        self._calls = calls
        self._call: Call | None = None
        self._nodes = nodes
        # TensorFlow refuses to fetch what is fed.
        self._fetched = tuple(sorted(set(nodes.outputs) - set(nodes.inputs)))

    def prepare(self) -> None:
        """Blocks. Without this, each run takes its call from the recent ones, or makes it."""
        if not self._fetched:
            return
        try:
            self._call = prepare(self._calls.session, feed=self._nodes.inputs, fetch=self._fetched)
        except tf.errors.OpError as error:
            raise ModelLoadFailed(
                f"TensorFlow cannot compute {listed(self._nodes.outputs)} on the CPU: "
                f"{plain_words(error)}. Export the model for the CPU."
            ) from error

    def release(self) -> None:
        """Lets go of the prepared call, which holds on to its session."""
        self._call = None

    def run(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        try:
            results = self._fetch(tensors)
        except (tf.errors.OpError, UnicodeDecodeError, MemoryError) as error:
            raise self._explain(error, tensors) from error
        values = dict(zip((*self._nodes.inputs, *self._fetched), (*tensors, *results), strict=True))
        # A scalar comes back as a number or as bytes, and a variable's value as its own memory.
        return [
            np.array(values[name], spec.dtype, copy=self.info.has_state or None)
            for name, spec in zip(self._nodes.outputs, self.info.outputs, strict=True)
        ]

    def _explain(self, error: Exception, tensors: Sequence[Tensor]) -> RequestError:
        failure = f"The model failed: {plain_words(error)}."
        if is_own_fault(error, self._unvarying):
            return InferenceFailed(failure)
        if isinstance(error, REFUSALS):
            pairs = zip(self.info.inputs, tensors, strict=True)
            if failed_node(error) in self._steady and all(
                spec.declares(each.shape) and len(each) == 1 for spec, each in pairs
            ):
                return AnyValuesRefused(f"The model cannot run: {plain_words(error)}.")
            return InputsRefused(plain_words(error))
        # A text can name a file, or hold a format whose decoder fails in any manner.
        takes_text = any(spec.dtype == STRING for spec in self.info.inputs)
        if takes_text or isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
            return FailedOnInputs(failure)
        return InferenceFailed(failure)

    def _fetch(self, tensors: Sequence[Tensor]) -> Sequence[object]:
        if not self._fetched:
            return ()
        call = self._call or self._calls.recent(feed=self._nodes.inputs, fetch=self._fetched)
        return call(*tensors)
