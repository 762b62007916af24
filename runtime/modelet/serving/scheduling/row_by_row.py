"""Serves any number of rows from a model that was exported with a batch size of one."""

from collections.abc import Sequence
from dataclasses import replace

from modelet.errors import InvalidRequest
from modelet.model import Apart, RowsLost, Runner, Split
from modelet.tensors import Tensor, TensorSpec


def takes_one_row(runner: Runner) -> bool:
    with_rows = [spec for spec in runner.inputs if spec.shape != ()]
    return bool(with_rows) and all(
        spec.enforced and spec.shape and spec.shape[0] == 1
        for spec in (*with_rows, *runner.outputs)
    )


class RowByRow:
    row_dependence = "The model was exported with a batch size of 1, so rows run one at a time"

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.has_state = runner.has_state
        self.value_sized: dict[int, str] = {}  # Each row is seen to give one entry.
        self.inputs = [_with_rows(spec) for spec in runner.inputs]
        self.outputs = [_with_rows(spec) for spec in runner.outputs]

    async def run(
        self, tensors: Sequence[Tensor], worker: int, split: Split | Apart | None = None
    ) -> list[Tensor]:
        """`split` makes no difference, as the rows run one at a time anyway."""
        counts = {
            spec.name: len(tensor)
            for spec, tensor in zip(self.inputs, tensors, strict=False)  # Optional ones follow.
            if spec.shape
        }
        rows = min(counts.values())
        if not rows or rows != max(counts.values()):
            raise InvalidRequest(
                f"All inputs need the same number of rows, at least one, but got {counts}."
            )
        if rows == 1:
            return await self._runner.run(tensors, worker)
        by_row = Split(rows, 1, tuple(bool(spec.shape) for spec in self.inputs))
        try:
            return await self._runner.run(tensors, worker, by_row)
        except RowsLost as error:
            raise InvalidRequest(
                f"{error}, so the rows' outputs cannot be joined. Send one row a request."
            ) from error


def _with_rows(spec: TensorSpec) -> TensorSpec:
    return replace(spec, shape=(None, *spec.shape[1:])) if spec.shape else spec
