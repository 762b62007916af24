"""Binds the signatures that a model stores, by TensorFlow Serving's rules."""

import logging
from collections.abc import Collection

import numpy as np

from modelet.errors import InvalidSignature, listed
from modelet.model import ModelInfo, StoredSignature
from modelet.serving.results import Classification, Regression
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.signature import Input, Signature
from modelet.spec.model import Model
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.tensors import STRING, TensorSpec

logger = logging.getLogger(__name__)


def require_usable(info: ModelInfo, spec: Model) -> None:
    """Otherwise a version that answers nobody would replace one that does."""
    declared = {each.name for each in spec.signatures}
    if spec.ordered_input_nodes or spec.ordered_output_nodes:
        declared.add(DEFAULT_SIGNATURE)
    remedy = (
        "Export the model again, or say what to serve: declare serving_default in "
        "spec.model.signatures, or set orderedInputNodes and orderedOutputNodes."
    )
    usable = declared | info.signatures.keys()
    if not usable:
        reasons = " ".join(f"In {name!r}, {why}" for name, why in info.unusable_signatures.items())
        raise InvalidSignature(
            f"The model has no signature that can be called. {reasons or 'It stores none.'} "
            f"{remedy}"
        )
    if DEFAULT_SIGNATURE in info.unusable_signatures.keys() - usable:
        raise InvalidSignature(f"{_cannot_call(DEFAULT_SIGNATURE, info)} {remedy}")


def explain_unusable(info: ModelInfo, served: Collection[str]) -> dict[str, str]:
    """What the callers of each stored signature that is not among `served` are told."""
    explained = {
        name: _cannot_call(name, info) for name in info.unusable_signatures if name not in served
    }
    for each in info.signatures.values():
        if each.name in explained:
            explained[each.name] += (
                f" TensorFlow Serving's gRPC Predict can ask for {listed(each.outputs)} alone, "
                "with output_filter."
            )
    for message in explained.values():
        logger.warning("%s", message)
    return explained


def _cannot_call(name: str, info: ModelInfo) -> str:
    return f"The signature {name!r} cannot be called: {info.unusable_signatures[name]}"


def bind_stored(stored: StoredSignature, batcher: Batcher) -> Signature:
    inputs = dict(zip(stored.inputs, batcher.runner.inputs, strict=True))
    outputs = dict(zip(stored.outputs, batcher.runner.outputs, strict=True))
    unfit_input = _why_no_examples(inputs)
    return Signature(
        name=stored.name,
        method_name=stored.method_name,
        inputs=tuple(Input(alias, spec, features=()) for alias, spec in inputs.items()),
        outputs=outputs,
        batcher=batcher,
        classification=unfit_input or _classification(outputs),
        regression=unfit_input or _regression(outputs),
        stored=stored,
        parsed=stored.features,
    )


def _why_no_examples(inputs: dict[str, TensorSpec]) -> str | None:
    if list(inputs) != ["inputs"]:
        return f"exactly one input, named 'inputs', in place of {listed(inputs)}"
    if inputs["inputs"].dtype != STRING:
        return f"its input 'inputs' to take examples as strings, not {inputs['inputs'].type_name}"
    return None


def _classification(outputs: dict[str, TensorSpec]) -> Classification | str:
    names = list(outputs)
    scores, classes = outputs.get("scores"), outputs.get("classes")
    if len(names) > 2 or not (scores or classes):
        return "one or two outputs, with 'classes' or 'scores' among them"
    if (scores and scores.dtype != np.float32) or (classes and classes.dtype != STRING):
        return "'scores' to be float32, and 'classes' to be strings"
    return Classification(
        scores=names.index("scores") if scores else None,
        classes=names.index("classes") if classes else None,
        labels=None,
        takes_vectors=False,
    )


def _regression(outputs: dict[str, TensorSpec]) -> Regression | str:
    if list(outputs) != ["outputs"] or outputs["outputs"].dtype != np.float32:
        return "exactly one output, a float32 named 'outputs'"
    return Regression(0)
