"""Runs one cut of a SavedModel."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow.python.client.session import Session

from modelet.backends.base import Cut, Tensor, TensorSpec, format_shape
from modelet.backends.savedmodel.messages import is_refusal, plain_words
from modelet.backends.savedmodel.session import prepare
from modelet.errors import InferenceFailed, InvalidRequest, ModelLoadFailed, listed


class SavedModelRunner:
    def __init__(
        self,
        session: Session,
        nodes: Cut,
        *,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        has_state: bool,
        why_rows_mix: str | None,
    ) -> None:
        """`nodes` has the graph's full names for `inputs` and `outputs`."""
        self.inputs = inputs
        self.outputs = outputs
        self.has_state = has_state
        self.why_rows_mix = why_rows_mix
        self._session = session
        self._nodes = nodes
        # TensorFlow refuses to fetch what is fed.
        self._fetched = [name for name in dict.fromkeys(nodes.outputs) if name not in nodes.inputs]
        try:
            self._call = self._fetched and prepare(session, feed=nodes.inputs, fetch=self._fetched)
        except tf.errors.OpError as error:
            raise ModelLoadFailed(
                f"TensorFlow cannot compute {listed(nodes.outputs)} on the CPU: "
                f"{plain_words(error)}. Export the model for the CPU."
            ) from error

    def run(self, tensors: Sequence[Tensor], worker: int) -> list[Tensor]:
        try:
            results = self._call(*tensors) if self._call else []
        except (tf.errors.OpError, UnicodeDecodeError, MemoryError) as error:
            if not is_refusal(error):
                raise InferenceFailed(f"The model failed: {plain_words(error)}.") from error
            given = ", ".join(
                f"{spec.name!r} {format_shape(tensor.shape)}"
                for spec, tensor in zip(self.inputs, tensors, strict=True)
            )
            raise InvalidRequest(
                f"The model cannot run on these inputs ({given or 'none'}): {plain_words(error)}."
            ) from error
        values = dict(zip((*self._nodes.inputs, *self._fetched), (*tensors, *results), strict=True))
        # A scalar comes back as a number or as bytes, and a variable's value as its own memory.
        return [
            np.array(values[name], spec.dtype, copy=self.has_state or None)
            for name, spec in zip(self._nodes.outputs, self.outputs, strict=True)
        ]

    def abort(self) -> None:
        """Ends the model's other runners too. Blocks until the operations under way are done."""
        self._session.close()
