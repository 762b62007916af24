"""Binds the signatures that a user declared to a model's real nodes, or says why they don't fit."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from modelet.errors import InvalidRequest, InvalidSignature, Unsupported, listed, prefixed
from modelet.loading.signatures.classify import bind_classification, bind_regression
from modelet.model import Classifier, Cut, ModelInfo
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.signature import Input, Signature, method_name
from modelet.serving.triton.config import TritonConfig
from modelet.spec import model as spec
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.storage import ModelFiles
from modelet.tensors import Tensor, TensorSpec, format_shape
from modelet.values import STRICT, to_tensor

# `Backend.check`.
Check = Callable[[Cut], frozenset[str]]


@dataclass(frozen=True)
class UnboundSignature:
    """A signature whose nodes are all named, before the model is loaded."""

    title: str
    declared: spec.Signature
    inputs: Sequence[spec.SignatureInput]
    outputs: dict[str, str]
    defaulted: frozenset[str]
    """The model's inputs that have a stored value."""
    optional: tuple[str, ...] = ()

    @property
    def cut(self) -> Cut:
        inputs = tuple(entry.node_name for entry in self.inputs)
        return Cut(inputs, tuple(self.outputs.values()), self.optional)


def plan_declared(
    model: spec.Model, info: ModelInfo, check: Check, config: TritonConfig | None
) -> tuple[UnboundSignature | None, list[UnboundSignature]]:
    """The positional signature, where there are ordered nodes, and the declared ones."""
    whole = info.whole or Cut((), ())
    ordered = Cut(
        tuple(model.ordered_input_nodes or whole.inputs),
        tuple(model.ordered_output_nodes or whole.outputs),
    )
    # The graph's names need not meet the limits on those that a user writes.
    inputs = [spec.SignatureInput.model_construct(name=node) for node in ordered.inputs]

    def plan(title: str, declared: spec.Signature) -> UnboundSignature:
        with prefixed(f"{title}: ", InvalidSignature, InvalidRequest, Unsupported):
            outputs = _outputs(declared, ordered, info.classifier)
            made = UnboundSignature(
                title, declared, declared.inputs or inputs, outputs, info.defaulted
            )
            check(made.cut)
        return made

    positional = None
    if ordered.inputs or ordered.outputs:
        positional = plan("The ordered nodes", spec.Signature(name=DEFAULT_SIGNATURE))
        if all(each.name != DEFAULT_SIGNATURE for each in model.signatures):
            positional = replace(positional, optional=_optional_nodes(ordered, info, check, config))
    taken = {each.name for each in model.signatures}
    methods = [
        spec.Signature(name=name, outputs=[spec.Alias(name=name)])
        for name in info.methods
        if name not in taken
    ]
    signatures = (*model.signatures, *methods)
    return positional, [plan(f"Signature {each.name!r}", each) for each in signatures]


def bind(
    unbound: UnboundSignature, batcher: Batcher, classifier: Classifier | None, files: ModelFiles
) -> Signature:
    runner = batcher.runner
    outputs = dict(zip(unbound.outputs, runner.outputs, strict=True))
    taken = (name for entry in unbound.inputs for name in (entry.name, *(entry.features or ())))
    with prefixed(f"{unbound.title}: ", InvalidSignature, InvalidRequest, Unsupported):
        return Signature(
            name=unbound.declared.name,
            method_name=method_name(unbound.declared.method),
            inputs=tuple(map(_bind_input, unbound.inputs, runner.inputs)),
            outputs=outputs,
            batcher=batcher,
            classification=bind_classification(unbound.declared, outputs, classifier, files),
            regression=bind_regression(unbound.declared, outputs),
            fixed_inputs=unbound.defaulted.difference(taken),
        )


def _optional_nodes(
    cut: Cut, info: ModelInfo, check: Check, config: TritonConfig | None
) -> tuple[str, ...]:
    if config and config.inputs:
        offered = info.optional.difference(cut.inputs)
        return tuple(name for name in config.optional_inputs if name in offered)
    return tuple(filter(check(cut).__contains__, info.settings)) if info.settings else ()


def _outputs(
    declared: spec.Signature, ordered: Cut, classifier: Classifier | None
) -> dict[str, str]:
    if declared.outputs:
        return {entry.name: entry.node_name for entry in declared.outputs}
    if not ordered.outputs:
        raise InvalidSignature(
            "the model has no serving_default to take outputs from. Set orderedOutputNodes, or "
            "list the signature's outputs."
        )
    if declared.method == "Predict":
        return {node: node for node in ordered.outputs}
    if declared.method == "Classify" and classifier:
        if classifier.scores_node:
            return {"scores": classifier.scores_node}
        if classifier.label_node:
            return {"classes": classifier.label_node}
    alias = "scores" if declared.method == "Classify" else "outputs"
    if len(ordered.outputs) > 1:
        raise InvalidSignature(
            f"the model has the outputs {listed(ordered.outputs)}. Say which to use, with "
            f"outputs: [{{name: {alias}, node: ...}}]."
        )
    return {alias: ordered.outputs[0]}


def _bind_input(declared: spec.SignatureInput, node: TensorSpec) -> Input:
    entry = Input(declared.name, node, tuple(declared.features or [declared.name]))
    if declared.null_as is not None:
        what = f"nullAs of input {entry.name!r}"
        entry = replace(entry, null_as=to_tensor(declared.null_as, node, STRICT, what=what).item())
    if declared.default is not None:
        entry = replace(entry, default=_default(declared.default, entry))
    row = node.shape[1:] if node.shape and node.has_rows else (None,)
    if len(entry.features) > math.prod(math.inf if size is None else size for size in row):
        raise InvalidSignature(
            f"input {entry.name!r} lists {len(entry.features)} features, but its node is {node}."
        )
    return entry


def _default(value: object, entry: Input) -> Tensor:
    node, what = entry.spec, f"the default of input {entry.name!r}"
    tensor = to_tensor(value, node, STRICT, what=what, null_as=entry.null_as)
    readings = [tensor[None], tensor] if node.has_rows else [tensor]
    if tensor.size == 1 and node.shape is not None:
        readings.append(tensor.reshape([1] * len(node.shape)))
    for reading in readings:
        if node.declares(reading.shape) and (not node.has_rows or len(reading) == 1):
            return reading
    raise InvalidSignature(
        f"{what} must be {'one row of ' if node.has_rows else ''}{node}, "
        f"but has shape {format_shape(tensor.shape)}."
    )
