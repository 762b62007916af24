"""Gives a model's tensors the shapes that its configuration shows to callers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from modelet.errors import InvalidRequest
from modelet.model import Apart, RowsLost, Runner, Split
from modelet.serving.signature import Signature
from modelet.serving.triton.config import TensorConfig, TritonConfig
from modelet.serving.triton.datatypes import DATATYPES, config_type
from modelet.tensors import Shape, Tensor, TensorSpec, format_shape


@dataclass(frozen=True)
class View:
    outer: TensorSpec
    """As callers see it."""
    inner: TensorSpec | None = None
    """As the model sees it, if it is reshaped."""

    @property
    def moves_rows(self) -> bool:
        return self.inner is not None and self.inner.has_rows != self.outer.has_rows

    def to_model(self, tensor: Tensor) -> Tensor:
        return _reshape(tensor, self.outer, self.inner) if self.inner else tensor

    def to_caller(self, tensor: Tensor) -> Tensor:
        if self.inner is None:
            return tensor
        # A model that declares one value a row may give the column that callers are to see.
        is_ready = not self.inner.admits(tensor.shape) and self.outer.admits(tensor.shape)
        return tensor if is_ready else _reshape(tensor, self.inner, self.outer)


class Reshaped:
    """A runner whose inputs and outputs, under the given names, are as `config` describes them."""

    def __init__(
        self, runner: Runner, config: TritonConfig, inputs: Iterable[str], outputs: Iterable[str]
    ) -> None:
        self._runner = runner
        self.config = config
        self._inputs = views("input", inputs, runner.inputs, config.inputs, config)
        self._outputs = views("output", outputs, runner.outputs, config.outputs, config)
        self.inputs = [view.outer for view in self._inputs]
        self.outputs = [view.outer for view in self._outputs]
        self.has_state = runner.has_state
        self.value_sized = runner.value_sized
        shown, nodes = (*self._inputs, *self._outputs), (*runner.inputs, *runner.outputs)
        keeps_rows = all(
            view.outer.has_rows == node.has_rows and (config.max_batch_size or not view.inner)
            for view, node in zip(shown, nodes, strict=True)
        )
        self.row_dependence = runner.row_dependence or (
            None if keeps_rows else f"{config.title} fixes or reshapes the first dimension"
        )

    async def run(
        self, tensors: Sequence[Tensor], worker: int, split: Split | Apart | None = None
    ) -> list[Tensor]:
        if split and any(view.moves_rows for view in (*self._inputs, *self._outputs)):
            raise RowsLost(f"{self.config.title} reshapes the first dimension")
        requests = split.requests if isinstance(split, Apart) else 1
        inputs, outputs = self._inputs * requests, self._outputs * requests
        fed = [*map(View.to_model, inputs, tensors), *tensors[len(inputs) :]]
        return list(map(View.to_caller, outputs, await self._runner.run(fed, worker, split)))


def served_config(signature: Signature) -> TritonConfig | None:
    """The completed configuration that describes the signature, if there is one."""
    runner = signature.batcher.runner
    return runner.config if isinstance(runner, Reshaped) else None


def _reshape(tensor: Tensor, source: TensorSpec, target: TensorSpec) -> Tensor:
    """The variable sizes carry over in order."""
    assert source.shape is not None and target.shape is not None
    if not source.admits(tensor.shape):
        raise InvalidRequest(
            f"To be reshaped as its configuration asks, {source.name!r} must be {source}, but "
            f"for these inputs it has shape {format_shape(tensor.shape)}."
        )
    sizes = (size for size, fixed in zip(tensor.shape, source.shape, strict=True) if fixed is None)
    return tensor.reshape([next(sizes) if fixed is None else fixed for fixed in target.shape])


def views(
    side: str,
    names: Iterable[str],
    nodes: Sequence[TensorSpec],
    entries: Mapping[str, TensorConfig],
    config: TritonConfig,
) -> list[View]:
    return [
        _listed(f"{side} {name!r}", node, entries[name], config)
        if name in entries and entries[name].has_type_or_shape
        else _unlisted(node, config)
        for name, node in zip(names, nodes, strict=True)
    ]


def _listed(what: str, node: TensorSpec, entry: TensorConfig, config: TritonConfig) -> View:
    if node.dtype not in DATATYPES:
        raise config.refusal(f"{what} is {node.type_name}, which has no data_type. Leave it out.")
    if entry.data_type != config_type(node.dtype):
        raise config.refusal(
            f"{what} has data_type {entry.data_type}, but the model's is {config_type(node.dtype)}."
        )
    reshape = entry.reshape
    if reshape is None and node.shape == () and entry.shape == (1,):
        reshape = ()  # Triton has no empty dims, so this is how it writes a scalar.
    inner = entry.shape if reshape is None else reshape
    batches = bool(config.max_batch_size)
    if not _fits(inner, node.shape, batches=batches):
        # Triton holds a configuration to what the model declares.
        if not (node.misdeclared and _fits(inner, node.misdeclared, batches=batches)):
            keys = "max_batch_size and " + ("dims" if reshape is None else "reshape")
            raise config.refusal(
                f"by {keys}, {what} has shape {format_shape(inner)}, but the model's is {node}."
            )
        if reshape is None:
            return View(replace(node, misdeclared=entry.shape))
    outer = replace(node, shape=entry.shape, enforced=True, misdeclared=None)
    return View(outer, None if reshape is None else replace(outer, shape=reshape))


def _unlisted(node: TensorSpec, config: TritonConfig) -> View:
    """When Triton completes a configuration, one value a row becomes a column."""
    if config.max_batch_size and node.shape == (None,):
        inner = replace(node, enforced=True)
        return View(replace(inner, shape=(None, 1)), inner)
    if config.max_batch_size and node.misdeclared == (None,):
        return View(replace(node, misdeclared=(None, 1)))
    return View(node)


def _fits(configured: Shape, own: Shape | None, *, batches: bool) -> bool:
    if own is None:
        return True
    if len(configured) != len(own) or (batches and own[0] is not None):
        return False
    return all(a is None or b is None or a == b for a, b in zip(configured, own, strict=True))


def why_labels_misfit(count: int, name: str, shape: Shape, *, by_row: bool) -> str | None:
    """Whether labels fit an output. With one too many or too few, any of them may be shifted.

    None also where only a reply can tell. An output that is ranked whole may still have rows.
    """
    parts = [shape[1:]] if by_row else [shape, shape[1:] or shape]
    for part in parts:
        known = math.prod(size for size in part if size is not None)
        if count == known or (None in part and known and count % known == 0):
            return None
    return (
        f"{count} labels, but the output {name!r} has shape {format_shape(shape)}. "
        "Give one label for each class, with no header row"
    )
