"""Merges small requests and splits large ones, where that cannot change anyone's answer."""

import logging
from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from time import perf_counter

import numpy as np

from modelet.errors import RequestError, WorkerLost
from modelet.model import Apart, RowsLost, Runner, Split
from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.crashes import CrashingInputs
from modelet.serving.row_axes import RowAxes, seen_axes, with_other_rows, with_rows
from modelet.serving.scheduling.row_by_row import RowByRow
from modelet.tensors import STRING, Tensor, size_of

logger = logging.getLogger(__name__)

Tensors = Sequence[Tensor]
Outcome = Tensors | RequestError
# A request's rows, and its key. Requests with equal keys may share a batch, and one with no key
# runs whole and alone.
Layout = tuple[int, Hashable | None]

# Inputs without rows are compared by value, which is not worth it for large ones.
_MAX_SHARED_ELEMENTS = 1024
# Joining requests copies them. From this size on, that costs a quick model more than it saves.
_BULKY_BYTES = 2**17
_QUICK_SECONDS_PER_VALUE = 5e-9
_shape_of = attrgetter("shape")


class Batcher:
    """Merges and splits the requests to one runner."""

    sizes_runs = False
    """Whether it makes runs of its own choosing out of a batch."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.why_not_merged = "The model has state" if runner.has_state else runner.row_dependence
        self.merge_warning: str | None = None
        """What `why_not_merged` would be, were merging not forced."""
        self.seconds_per_value = 0.0
        """What a run took for each input value: of made-up inputs, or of a large request alone."""
        self.rows_come_first = runner.row_dependence in (None, RowByRow.row_dependence)
        """Whether each output's first dimension is known to be the rows."""
        self.row_axes: RowAxes | None = None
        """Where the rows are, once runs have shown it for requests of any shape."""
        self._has_rows = tuple(spec.has_rows for spec in runner.inputs)
        self._shapes_decide = all(self._has_rows)
        self._layouts: BoundedCache[Hashable, Layout] = BoundedCache()
        self.crashing_inputs = CrashingInputs()

    @property
    def overruled(self) -> str | None:
        """`merge_warning`, for as long as rows are merged or split in spite of it."""
        return None if self.why_not_merged else self.merge_warning

    def learn(self, axes: RowAxes) -> None:
        self.row_axes = axes
        self.rows_come_first = all(axis == 0 for axis in axes) and not self.runner.value_sized

    def layout(self, tensors: Tensors) -> Layout:
        if self.why_not_merged:
            return self._rows(tensors), None
        if not self._shapes_decide:
            return self._layout(tensors)
        shapes = tuple(map(_shape_of, tensors))
        return self._layouts.get(shapes) or self._layouts.keep(shapes, self._layout(tensors))

    def runs_apart(self, size: int) -> bool:
        """Whether requests of so many bytes share a call of the worker process, but not a run."""
        return size >= _BULKY_BYTES and self.seconds_per_value < _QUICK_SECONDS_PER_VALUE

    async def run(
        self, requests: Sequence[Tensors], rows: Sequence[int], worker: int
    ) -> list[Outcome]:
        """An outcome for each request, all of which have one key."""
        if len(requests) > 1 and not self.why_not_merged:
            try:
                if self.runs_apart(size_of(requests[0])):
                    return await self._run_apart(requests, worker)
                return [*await self.run_merged(requests, rows, worker)]
            except RowsLost as error:
                self.stop_merging(error)
            except WorkerLost as loss:
                loss.is_culprit = False  # It is one of them, and each will go again alone.
                return [loss] * len(requests)
            except RequestError:
                pass  # Running them one by one shows whose fault it was.
        outcomes: list[Outcome] = []
        for tensors in requests:
            outcomes.append(outcome := await self._run_alone(tensors, worker))
            if isinstance(outcome, WorkerLost):  # The queue decides who goes first after a crash.
                return outcomes + [WorkerLost(str(outcome))] * (len(requests) - len(outcomes))
        return outcomes

    async def run_merged(
        self, requests: Sequence[Tensors], rows: Sequence[int], worker: int
    ) -> list[Tensors]:
        merged = [
            np.concatenate(column) if has_rows else column[0]
            for column, has_rows in zip(zip(*requests, strict=True), self._has_rows, strict=True)
        ]
        parts = [slice(*bounds) for bounds in pairwise(accumulate(rows, initial=0))]
        outputs = await self._run_rows(merged, parts[-1].stop, worker)
        return list(zip(*(map(output.__getitem__, parts) for output in outputs), strict=True))

    async def run_split(self, tensors: Tensors, part: range, worker: int) -> Tensors:
        """Those rows of a request that has a key, in runs of `part.step`. Raises RowsLost."""
        given = zip(tensors, self._has_rows, strict=True)
        cut = [each[part.start : part.stop] if has_rows else each for each, has_rows in given]
        rows = part.stop - part.start
        if not self.rows_come_first:  # The joined pieces would not show where their rows were.
            size = min(rows, part.step)
            await self._run_rows(with_rows(self.runner, cut, rows, np.arange(size)), size, worker)
        return await self.runner.run(
            cut, worker, Split(rows, part.step, self._has_rows, part.start)
        )

    def stop_merging(self, cause: RowsLost) -> None:
        self.why_not_merged = str(cause)
        logger.warning("Requests are no longer merged. %s.", cause)

    def _rows(self, tensors: Tensors) -> int:
        for tensor, has_rows in zip(tensors, self._has_rows, strict=True):
            if has_rows and tensor.ndim:
                return len(tensor)
        return 1

    def _layout(self, tensors: Tensors) -> Layout:
        rows = self._rows(tensors)
        key: list[Hashable] = [id(self)]
        for tensor, has_rows, spec in zip(tensors, self._has_rows, self.runner.inputs, strict=True):
            if has_rows:
                if not tensor.ndim or not tensor.size or len(tensor) != rows:
                    return rows, None
                # Nothing is proven of a shape that the model does not declare.
                if not (spec.enforced or spec.declares(tensor.shape)):
                    return rows, None
                key.append(tensor.shape[1:])
            elif 0 < tensor.size <= _MAX_SHARED_ELEMENTS:
                content = tuple(tensor.flat) if tensor.dtype == STRING else tensor.tobytes()
                key.append((tensor.shape, content))
            else:
                return rows, None
        return rows, tuple(key)

    async def _run_rows(self, tensors: Tensors, rows: int, worker: int) -> Tensors:
        outputs = await self.runner.run(tensors, worker)
        for spec, output in zip(self.runner.outputs, outputs, strict=True):
            if output.shape[:1] != (rows,):
                raise RowsLost.of(spec.name)
        if not self.rows_come_first:  # Merging is forced, and the sizes may agree by chance.
            others, count = with_other_rows(self.runner, tensors, rows)
            axes = seen_axes(outputs, rows, await self.runner.run(others, worker), count)
            for spec, axis in zip(self.runner.outputs, axes, strict=True):
                if axis != 0:
                    raise RowsLost.of(spec.name)
            self.learn(axes)
        return outputs

    async def _run_apart(self, requests: Sequence[Tensors], worker: int) -> list[Outcome]:
        inputs = [tensor for tensors in requests for tensor in tensors]
        outputs = await self.runner.run(inputs, worker, Apart(len(requests)))
        width = len(self.runner.outputs)
        return [outputs[start : start + width] for start in range(0, width * len(requests), width)]

    async def _run_alone(self, tensors: Tensors, worker: int) -> Outcome:
        began = perf_counter()
        try:
            outputs = await self.runner.run(tensors, worker)
        except RequestError as error:
            return error
        # The least so far, as a busy machine makes a quick model look slow while it warms up.
        if size_of(tensors) >= _BULKY_BYTES:
            seconds = (perf_counter() - began) / sum(each.size for each in tensors)
            self.seconds_per_value = min(self.seconds_per_value or seconds, seconds)
        return outputs
