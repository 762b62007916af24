"""Offers the inputs for which a model stores a default."""

from collections.abc import Sequence
from dataclasses import replace

from modelet.model import Cut, CutInfo, Runner
from modelet.serving.scheduling.batcher import Batcher, Layout, Outcome, Tensors
from modelet.serving.signature import Input, Signature
from modelet.serving.triton.shapes import View, served_config, views
from modelet.tensors import Tensor


def with_optional_inputs(signature: Signature, cut: Cut, info: CutInfo) -> Signature:
    """`signature` has the cut's inputs, and gains its optional nodes."""
    config = served_config(signature)
    # Triton never adds them to a configuration, and a batch dimension would not fit most.
    if not cut.optional or (config and config.max_batch_size and not config.inputs):
        return signature
    nodes, values = zip(*info.defaults, strict=True)
    shown = (
        views("input", cut.optional, nodes, config.inputs, config)
        if config
        else list(map(View, nodes))
    )
    defaults = list(map(View.to_caller, shown, values))
    inputs = (
        Input(name, view.outer, (name,), default, default_is_stored=True)
        for name, view, default in zip(cut.optional, shown, defaults, strict=True)
    )
    return replace(
        signature,
        inputs=(*signature.inputs, *inputs),
        batcher=_OptionalBatcher(signature.batcher.runner, shown, defaults),
        fixed_inputs=signature.fixed_inputs.difference(cut.optional),
    )


class _OptionalBatcher(Batcher):
    """Merging is proven only for the stored values, so a request that gives its own runs alone."""

    def __init__(self, runner: Runner, shown: Sequence[View], defaults: Tensors) -> None:
        super().__init__(runner)
        self._shown = shown
        self._defaults = defaults
        self._required = len(runner.inputs)

    def layout(self, tensors: Tensors) -> Layout:
        rows, key = super().layout(tensors[: self._required])
        return rows, key if len(self._fed(tensors)) == self._required else None

    def run(self, requests: Sequence[Tensors], rows: Sequence[int], worker: int) -> list[Outcome]:
        return super().run(list(map(self._fed, requests)), rows, worker)

    def run_split(self, tensors: Tensors, rows: int, size: int, worker: int) -> Outcome:
        return super().run_split(self._fed(tensors), rows, size, worker)

    def _fed(self, tensors: Tensors) -> list[Tensor]:
        required, optional = list(tensors[: self._required]), tensors[self._required :]
        if all(given is default for given, default in zip(optional, self._defaults, strict=True)):
            return required
        return [*required, *map(View.to_model, self._shown, optional)]
