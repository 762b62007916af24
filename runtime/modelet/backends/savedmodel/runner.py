"""Runs one cut of a SavedModel."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import tensorflow as tf

from modelet.backends.savedmodel.messages import failed_node, is_own_fault, is_refusal, plain_words
from modelet.backends.savedmodel.session import Call, Calls, prepare
from modelet.errors import InferenceFailed, ModelLoadFailed, RequestError, listed
from modelet.model import AnyValuesRefused, Cut, FailedOnInputs, InputsRefused, Runner
from modelet.tensors import STRING, Tensor, TensorSpec


class SavedModelRunner:
    def __init__(
        self,
        calls: Calls,
        nodes: Cut,
        *,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        has_state: bool,
        row_dependence: str | None,
        unvarying: Collection[str] = (),
        steady: Collection[str] = (),
        value_sized: Mapping[int, str],
    ) -> None:
        """`nodes` has the graph's full names for `inputs` and `outputs`."""
        self.inputs = inputs
        self.outputs = outputs
        self.has_state = has_state
        self.row_dependence = row_dependence
        self._unvarying = unvarying
        self._steady = steady
        self.value_sized = value_sized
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

    def recut(self, inputs: Sequence[TensorSpec], outputs: Sequence[TensorSpec]) -> Runner:
        # The specs of a stored signature have the graph's full names.
        nodes = Cut(tuple(spec.name for spec in inputs), tuple(spec.name for spec in outputs))
        return SavedModelRunner(
            self._calls,
            nodes,
            inputs=inputs,
            outputs=outputs,
            has_state=True,  # Assumed, as this cut was not walked.
            row_dependence="The outputs were chosen for one request",
            value_sized={},
        )

    def run(self, tensors: Sequence[Tensor], worker: int) -> list[Tensor]:
        try:
            results = self._fetch(tensors)
        except (tf.errors.OpError, UnicodeDecodeError, MemoryError) as error:
            raise self._explain(error, tensors) from error
        values = dict(zip((*self._nodes.inputs, *self._fetched), (*tensors, *results), strict=True))
        # A scalar comes back as a number or as bytes, and a variable's value as its own memory.
        return [
            np.array(values[name], spec.dtype, copy=self.has_state or None)
            for name, spec in zip(self._nodes.outputs, self.outputs, strict=True)
        ]

    def interrupt(self, worker: int, *, on: bool) -> None:
        """TensorFlow can stop a run only by closing the session."""

    def abort(self) -> None:
        """Ends the model's other runners too. Blocks until the operations under way are done."""
        self._calls.session.close()

    def _explain(self, error: Exception, tensors: Sequence[Tensor]) -> RequestError:
        failure = f"The model failed: {plain_words(error)}."
        if is_own_fault(error, self._unvarying):
            return InferenceFailed(failure)
        if is_refusal(error):
            pairs = zip(self.inputs, tensors, strict=True)
            if failed_node(error) in self._steady and all(
                spec.declares(each.shape) and len(each) == 1 for spec, each in pairs
            ):
                return AnyValuesRefused(f"The model cannot run: {plain_words(error)}.")
            return InputsRefused(plain_words(error))
        # A text can name a file, or hold a format whose decoder fails in any manner.
        takes_text = any(spec.dtype == STRING for spec in self.inputs)
        if takes_text or isinstance(error, MemoryError | tf.errors.ResourceExhaustedError):
            return FailedOnInputs(failure)
        return InferenceFailed(failure)

    def _fetch(self, tensors: Sequence[Tensor]) -> Sequence[object]:
        if not self._fetched:
            return ()
        call = self._call or self._calls.recent(feed=self._nodes.inputs, fetch=self._fetched)
        return call(*tensors)
