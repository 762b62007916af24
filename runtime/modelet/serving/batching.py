"""Runs several callers' rows as one batch, where that cannot change anyone's answer."""

import logging
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from modelet.backends.base import STRING, Runner, Tensor
from modelet.errors import RequestError

logger = logging.getLogger(__name__)

Tensors = Sequence[Tensor]
Outcome = list[Tensor] | RequestError

# Inputs without rows are compared by value, which is not worth it for large ones.
_MAX_SHARED_ELEMENTS = 1024


class RowsLost(Exception):
    """An output of a merged run does not have one row for each row that went in."""


class Batcher:
    """Merges requests to one runner."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.why_not_merged = "The model has state" if runner.has_state else runner.why_rows_mix
        self._has_rows = [spec.has_rows for spec in runner.inputs]

    def rows(self, tensors: Tensors) -> int:
        for tensor, has_rows in zip(tensors, self._has_rows, strict=True):
            if has_rows and tensor.ndim:
                return len(tensor)
        return 1

    def merge_key(self, tensors: Tensors, rows: int) -> Hashable | None:
        """Requests with equal keys may share a batch. None means that this one runs alone."""
        if self.why_not_merged or not rows:
            return None
        key: list[Hashable] = [self]
        for tensor, has_rows, spec in zip(tensors, self._has_rows, self.runner.inputs, strict=True):
            if has_rows:
                if not tensor.ndim or not tensor.size or len(tensor) != rows:
                    return None
                # Nothing is proven of a shape that the model does not declare.
                if not (spec.enforced or spec.declares(tensor.shape)):
                    return None
                key.append(tensor.shape[1:])
            elif 0 < tensor.size <= _MAX_SHARED_ELEMENTS:
                content = tuple(tensor.flat) if tensor.dtype == STRING else tensor.tobytes()
                key.append((tensor.shape, content))
            else:
                return None
        return tuple(key)

    def run(self, requests: Sequence[Tensors], worker: int) -> Sequence[Outcome]:
        """An outcome for each request, all of which have one merge key. Blocks."""
        if len(requests) > 1:
            try:
                return self.run_merged(requests, worker)
            except RowsLost as error:
                self.why_not_merged = str(error)
                logger.warning("Requests are no longer merged. %s.", error)
            except RequestError:
                pass  # Running them one by one shows whose fault it was.
        return [self._run_alone(tensors, worker) for tensors in requests]

    def run_merged(self, requests: Sequence[Tensors], worker: int) -> list[list[Tensor]]:
        merged = [
            np.concatenate(column) if has_rows else column[0]
            for column, has_rows in zip(zip(*requests, strict=True), self._has_rows, strict=True)
        ]
        bounds = [0, *accumulate(map(self.rows, requests))]
        outputs = self.runner.run(merged, worker)
        for spec, output in zip(self.runner.outputs, outputs, strict=True):
            if output.shape[:1] != (bounds[-1],):
                raise RowsLost(f"The output {spec.name!r} does not have a row for each input row")
        return [[output[start:end] for output in outputs] for start, end in pairwise(bounds)]

    def _run_alone(self, tensors: Tensors, worker: int) -> Outcome:
        try:
            return self.runner.run(tensors, worker)
        except RequestError as error:
            return error
