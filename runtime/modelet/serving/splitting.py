"""Checks that outputs may be split by row, with further runs where the graph does not prove it."""

from collections.abc import Awaitable, Callable, Collection, Hashable
from typing import Any

import numpy as np

from modelet.errors import InferenceFailed, InvalidRequest
from modelet.offload import reserve
from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.row_axes import (
    RowAxes,
    declared_axes,
    has_declared_ranks,
    is_own_entry,
    moved_axis,
    not_by_row,
    passes_for_rows,
    seen_axes,
    with_other_rows,
    with_rows,
)
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.tensors import size_of


class RowCheck:
    """Of one request's run. What holds for all requests of its shapes is kept in `cache`."""

    def __init__(
        self,
        submit: Callable[[Batcher, Tensors], Awaitable[Tensors]],
        cache: BoundedCache[Hashable, Any],
        batcher: Batcher,
        tensors: Tensors,
        outputs: Tensors,
    ) -> None:
        self._submit, self._cache, self._batcher = submit, cache, batcher
        self._runner, self._tensors, self._outputs = batcher.runner, tensors, outputs
        self._rows, _ = batcher.layout(tensors)

    async def require_rows_first(
        self, names: Collection[str], only: Collection[int | None] | None, remedy: str
    ) -> None:
        """`only` has the positions of the outputs that were read with an entry for each example."""
        runner, outputs, rows = self._runner, self._outputs, self._rows
        wanted = {at: name for at, name in enumerate(names) if only is None or at in only}
        if is_fixed := not any(spec.has_rows for spec in runner.inputs):
            # Examples may also share an input that has no rows, so their outputs count them.
            counted = self._tensors if only is None else [outputs[at] for at in wanted]
            rows = next((len(each) for each in counted if each.ndim), 1)
        axes = await self.axes()
        is_seen = self._batcher.row_axes or self._cache.get(self._key)
        if rows > 1 and not is_seen and (is_fixed or not runner.has_state):
            axes = await self._axes_by_moving(rows)
        for at, name in wanted.items():
            if at in runner.value_sized and rows > 1:
                if axes[at] != 0 or outputs[at].shape[:1] != (rows,):
                    raise not_by_row(name, outputs[at], axes[at] or runner.value_sized[at], remedy)
            elif passes_for_rows(outputs[at], axes[at], rows):
                raise not_by_row(name, outputs[at], axes[at], remedy)
        # Their sizes may agree by chance, so each row must give its entry when it runs alone too.
        unproven = [at for at in wanted if at in runner.value_sized]
        for row in range(rows if unproven and rows > 1 else 0):
            alone = await self._run(with_rows(runner, self._tensors, rows, np.array([row])))
            for at in unproven:
                if not (alone and is_own_entry(outputs[at], row, alone[at])):
                    raise not_by_row(wanted[at], outputs[at], runner.value_sized[at], remedy)

    async def axes(self) -> RowAxes:
        """What made-up inputs could not show is seen, once, from a few of a request's own rows."""
        batcher, runner, rows = self._batcher, self._runner, self._rows
        if batcher.row_axes:
            return batcher.row_axes
        if self._key not in self._cache and rows > 1:
            others, count = with_other_rows(runner, self._tensors, rows)
            results = await self._run(others)
            axes = seen_axes(self._outputs, rows, results, count) if results else None
            if axes and set(axes) == {0} and has_declared_ranks(runner, self._tensors):
                batcher.learn(axes)
            # One request's values say nothing of the next one's, so each of those is run by row.
            if axes:
                axes = tuple(a or 0 if at in runner.value_sized else a for at, a in enumerate(axes))
            self._cache.keep(self._key, axes)
        return self._cache.get(self._key) or declared_axes(runner, self._outputs)

    @property
    def _key(self) -> Hashable:
        return (self._batcher, *(tensor.shape[1:] for tensor in self._tensors))

    async def _axes_by_moving(self, rows: int) -> RowAxes:
        key = (self._key, rows)
        if axes := self._cache.get(key):
            return tuple(axes)
        await reserve(size_of(self._tensors))
        order = np.roll(np.arange(rows), 1)
        moved = await self._run(with_rows(self._runner, self._tensors, rows, order))
        found = [
            moved_axis(output, moved[at] if moved else None, rows)
            for at, output in enumerate(self._outputs)
        ]
        axes = tuple(axis for axis, _ in found)
        if all(holds for _, holds in found):
            self._cache.keep(key, axes)
        return axes

    async def _run(self, tensors: Tensors) -> Tensors | None:
        """None if the model refuses them, or would remember the run."""
        if self._runner.has_state:
            return None
        try:
            return await self._submit(self._batcher, tensors)
        except (InvalidRequest, InferenceFailed):
            return None
