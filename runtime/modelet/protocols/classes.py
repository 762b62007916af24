"""Which of a signature's outputs say what class a row is in, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from modelet.adapters.classification import ClassificationWriter
from modelet.adapters.transformers_config import LOGITS
from modelet.serving.model import ServedModel
from modelet.serving.results import Classification
from modelet.serving.signature import Signature
from modelet.serving.triton.shapes import served_config
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.tensors import TensorSpec

Role = Literal["scores", "classes", "label", "column", "probability", "margin"]
"""`classes` names each of `scores`, and a `column` has the scores of one class. The last two are
one number for two classes, of which the second wins above 0.5, or above 0."""


@dataclass(frozen=True)
class ClassOutputs:
    """With no roles, the signature is no classifier."""

    names: Sequence[str] = ()
    """Of all its outputs, for the replies that have them by position."""
    roles: Mapping[str, Role] = field(default_factory=dict)
    labels: Sequence[str] = ()
    """Of the scores, where the model has them."""
    thresholds: Mapping[str, float] = field(default_factory=dict)
    """Where a row may have several labels, the score that each needs, by output. The one with no
    name is for lists of labels and scores."""
    is_regression: bool = False
    """Its labels name quantities, each of which counts."""


def class_outputs(model: ServedModel, signature_name: str | None) -> ClassOutputs:
    """None stands for the ordered nodes."""
    signature = model.signatures.get(signature_name or DEFAULT_SIGNATURE)
    own = _of_signature(model, signature)
    if signature_name is not None or model.ordered is None:
        return own
    # The default signature may name the same nodes otherwise, and give them labels.
    aliases = signature.outputs.items() if signature else ()
    by_node = {spec.name: name for name, spec in aliases if name in own.roles}
    outputs = model.ordered.outputs
    alias_of = {name: by_node[spec.name] for name, spec in outputs.items() if spec.name in by_node}
    if not alias_of:
        return _of_signature(model, model.ordered)
    roles = {name: own.roles[alias] for name, alias in alias_of.items()}
    pairs = (("", ""), *alias_of.items())
    thresholds = {name: own.thresholds[alias] for name, alias in pairs if alias in own.thresholds}
    return ClassOutputs(list(outputs), roles, own.labels, thresholds)


def _of_signature(model: ServedModel, signature: Signature | None) -> ClassOutputs:
    writer = model.adapter.bound.writer if model.adapter else None
    if isinstance(writer, ClassificationWriter) and writer.is_regression:
        return ClassOutputs(list(signature.outputs if signature else ()), is_regression=True)
    labels: Sequence[str] = writer.labels if isinstance(writer, ClassificationWriter) else ()
    activation = writer.settings.activation if isinstance(writer, ClassificationWriter) else None
    thresholds = {"": 0.5} if activation == "Sigmoid" and len(labels) > 1 else {}
    if signature is None:
        return ClassOutputs(labels=labels, thresholds=thresholds)
    roles: dict[str, Role] = {}
    if signature.table and signature.table.hides_inputs:
        return replace(_of_methods(model), names=list(signature.outputs))
    if isinstance(reader := signature.classification, Classification):
        roles, labels = _of_graph(signature, reader), reader.labels or labels
    elif labels and LOGITS in signature.outputs:
        roles = {LOGITS: "scores"}
    elif config := served_config(signature):
        labelled = {name: each.labels for name, each in config.outputs.items() if each.labels}
        roles = dict.fromkeys(labelled, "scores")
        labels = next(iter(labelled.values())) if len(labelled) == 1 else ()
    if thresholds:
        thresholds |= {name: 0.5 if name == "probabilities" else 0 for name in roles}
    return ClassOutputs(list(signature.outputs), roles, labels, thresholds)


def _of_graph(signature: Signature, reader: Classification) -> dict[str, Role]:
    roles: dict[str, Role] = {}
    for position, (name, spec) in enumerate(signature.outputs.items()):
        if position in reader.columns:
            roles[name] = "column"
        elif position == reader.scores or name in (LOGITS, "probabilities"):
            roles[name] = "scores"
        elif position == reader.classes:
            roles[name] = "classes"
        elif spec.dtype.kind != "f" and _width(spec) == 1:
            roles[name] = "label"
    return roles


def _of_methods(model: ServedModel) -> ClassOutputs:
    """Those of all of a table model's signatures, as Open Inference may ask for any of them."""
    readers = [each.classification for each in model.signatures.values()]
    known = [each.labels or () for each in readers if isinstance(each, Classification)]
    if not known:
        return ClassOutputs()
    labels = max(known, key=len)
    roles: dict[str, Role] = {}
    thresholds, is_multi_label = {"": 0.5}, False
    for signature in model.signatures.values():
        for name, spec in signature.outputs.items():
            is_float, is_one = spec.dtype.kind == "f", _width(spec) == 1
            if spec.name == "decision_function":
                roles[name], thresholds[name] = "margin" if is_one else "scores", 0
            elif spec.name.startswith("predict") and not (is_one or is_float):
                is_multi_label = True  # It has a 0 or a 1 for each label, and all of them count.
            elif spec.name.startswith("predict") and not is_one:
                roles[name], thresholds[name] = "scores", 0.5
            elif spec.name.startswith("predict"):  # That of a binary booster gives no label.
                roles[name] = "probability" if is_float and labels == ("0", "1") else "label"
    return ClassOutputs((), roles, labels, thresholds if is_multi_label else {})


def _width(spec: TensorSpec) -> int | None:
    return (*spec.shape, 1)[1] if spec.shape and len(spec.shape) <= 2 else None


def outputs_document(model: ServedModel) -> dict[str, Any]:
    """What `modelet replay` must know of a model that runs elsewhere."""
    signatures = {name: vars(class_outputs(model, name)) for name in ("", *model.signatures)}
    ordered = vars(class_outputs(model, None))
    return {"hasState": model.has_state, "signatures": signatures, "orderedNodes": ordered}


def in_document(document: Any, signature_name: str | None) -> ClassOutputs:
    """As `class_outputs`."""
    is_ordered = signature_name is None
    own = document["orderedNodes"] if is_ordered else document["signatures"].get(signature_name)
    return ClassOutputs(*(own[e.name] for e in fields(ClassOutputs))) if own else ClassOutputs()
