"""Serves any number of rows from a model that was exported with a batch size of one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from modelet.backends.base import Runner, Tensor, TensorSpec
from modelet.errors import InvalidRequest


def takes_one_row(runner: Runner) -> bool:
    specs = (*runner.inputs, *runner.outputs)
    return bool(runner.inputs) and all(
        spec.enforced and spec.shape and spec.shape[0] == 1 for spec in specs
    )


class RowByRow:
    why_rows_mix = "The model was exported with a batch size of 1, so rows run one at a time"

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.has_state = runner.has_state
        self.inputs = [_with_rows(spec) for spec in runner.inputs]
        self.outputs = [_with_rows(spec) for spec in runner.outputs]

    def run(self, tensors: Sequence[Tensor], worker: int) -> list[Tensor]:
        tensors, optional = tensors[: len(self.inputs)], tensors[len(self.inputs) :]
        rows = len(tensors[0])
        if not rows or any(len(tensor) != rows for tensor in tensors):
            counts = {spec.name: len(each) for spec, each in zip(self.inputs, tensors, strict=True)}
            raise InvalidRequest(
                f"All inputs need the same number of rows, at least one, but got {counts}."
            )
        if rows == 1:
            return self._runner.run([*tensors, *optional], worker)
        results = [
            self._runner.run([*(tensor[row : row + 1] for tensor in tensors), *optional], worker)
            for row in range(rows)
        ]
        try:
            return [np.concatenate(column) for column in zip(*results, strict=True)]
        except ValueError as error:
            raise InvalidRequest(
                "The model gives these rows outputs of different shapes. Send one row a request."
            ) from error

    def interrupt(self, worker: int, *, on: bool) -> None:
        self._runner.interrupt(worker, on=on)

    def abort(self) -> None:
        self._runner.abort()


def _with_rows(spec: TensorSpec) -> TensorSpec:
    assert spec.shape
    return replace(spec, shape=(None, *spec.shape[1:]))
