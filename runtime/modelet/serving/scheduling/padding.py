"""Lets texts of different lengths share a batch, where the model is seen to ignore padding."""

from collections.abc import Iterator, Sequence
from time import perf_counter

import numpy as np

from modelet.errors import RequestError
from modelet.serving.scheduling.batcher import Batcher, Layout, Tensors
from modelet.tensors import Tensor

# Texts up to this length share a batch. Longer ones go by powers of two, or short texts would have
# to wait for long ones.
_SHORT = 32
# What one more run costs: the weights are read again, and the worker process is called again.
_RUN_TOKENS, _RUN_SECONDS = 8, 0.001
# A run that reaches both gains nothing from more rows, and its tensors would outgrow a CPU's cache.
_FULL_TOKENS, _FULL_SECONDS = 512, 0.05
# Odd, so that no other dimension is likely to follow it by chance.
_PROBED_PADDING = 13
_TOLERANCE = 1e-3


class PaddingBatcher(Batcher):
    """For inputs of [rows, tokens]. Each request gets back only the outputs of its own tokens."""

    sizes_runs = True

    def __init__(
        self,
        plain: Batcher,
        pad_values: Sequence[int],
        token_axes: Sequence[Sequence[int]],
        token_seconds: float,
    ) -> None:
        super().__init__(plain.runner)
        self.why_not_merged, self.seconds_per_value = None, plain.seconds_per_value
        self.rows_come_first = plain.rows_come_first
        self._pad_values = pad_values
        self._token_axes = token_axes
        self._token_seconds = token_seconds
        """The least so far, which a busy machine cannot distort."""

    def layout(self, tensors: Tensors) -> Layout:
        rows, length = tensors[0].shape
        return rows, None if self.why_not_merged else (
            id(self),
            (max(length, _SHORT) - 1).bit_length(),
        )

    async def run_merged(
        self, requests: Sequence[Tensors], rows: Sequence[int], worker: int
    ) -> list[Tensors]:
        """In several runs, where that is quicker than padding all to the longest."""
        results: dict[int, Tensors] = {}
        for run in runs_by_length([each[0].shape for each in requests], self._token_seconds):
            chosen = [requests[at] for at in run], [rows[at] for at in run]
            results.update(zip(run, await self._run_padded(*chosen, worker), strict=True))
        return [results[at] for at in range(len(requests))]

    async def _run_padded(
        self, requests: Sequence[Tensors], rows: Sequence[int], worker: int
    ) -> list[Tensors]:
        lengths = [tensors[0].shape[1] for tensors in requests]
        padded = [_pad(tensors, self._pad_values, max(lengths)) for tensors in requests]
        began = perf_counter()
        results = await super().run_merged(padded, rows, worker)
        token_seconds = (perf_counter() - began) / (sum(rows) * max(lengths))
        self._token_seconds = min(self._token_seconds, token_seconds)
        return [
            [
                _crop(each, axes, length)
                for each, axes in zip(outputs, self._token_axes, strict=True)
            ]
            for outputs, length in zip(results, lengths, strict=True)
        ]


def runs_by_length(shapes: Sequence[tuple[int, ...]], token_seconds: float) -> Iterator[list[int]]:
    """Each run's requests, by position. A run ends once its padding costs as much as another."""
    most_padding = max(_RUN_TOKENS, _RUN_SECONDS / token_seconds)
    most_tokens = max(_FULL_TOKENS, _FULL_SECONDS / token_seconds)
    run: list[int] = []
    longest = tokens = padding = 0
    for at in sorted(range(len(shapes)), key=lambda at: -shapes[at][1]):
        rows, length = shapes[at]
        tokens += rows * longest
        padding += rows * (longest - length)
        if run and (padding > most_padding or tokens > most_tokens):
            yield run
            run = []
        if not run:
            longest, tokens, padding = length, rows * length, 0
        run.append(at)
    yield run


async def with_padding(plain: Batcher, pad_values: Sequence[int], text: Tensors) -> Batcher | None:
    """None unless padding leaves the outputs for `text` as they are."""
    length = text[0].shape[1]
    try:
        alone = await plain.runner.run(text, 0)
        began = perf_counter()
        padded = await plain.runner.run(_pad(text, pad_values, length + _PROBED_PADDING), 0)
    except RequestError:
        return None
    token_seconds = (perf_counter() - began) / (length + _PROBED_PADDING)
    token_axes = []
    for short, long in zip(alone, padded, strict=True):
        sizes = list(enumerate(zip(short.shape, long.shape, strict=False)))
        axes = [axis for axis, pair in sizes if pair == (length, length + _PROBED_PADDING)]
        if not _same(short, _crop(long, axes, length)):
            return None
        token_axes.append(axes)
    return PaddingBatcher(plain, pad_values, token_axes, token_seconds)


def _pad(tensors: Tensors, values: Sequence[int], length: int) -> Tensors:
    padded = []
    for tensor, value in zip(tensors, values, strict=True):
        padded.append(np.full((len(tensor), length), value, tensor.dtype))
        padded[-1][:, : tensor.shape[1]] = tensor
    return padded


def _crop(output: Tensor, axes: Sequence[int], length: int) -> Tensor:
    return output[tuple(slice(length if axis in axes else None) for axis in range(output.ndim))]


def _same(alone: Tensor, padded: Tensor) -> bool:
    if alone.shape != padded.shape or alone.dtype.kind != "f":
        return np.array_equal(alone, padded)
    tolerance = max(_TOLERANCE, 8 * float(np.finfo(alone.dtype).eps))
    return np.allclose(alone, padded, rtol=0, atol=tolerance * float(np.abs(alone).max(initial=0)))
