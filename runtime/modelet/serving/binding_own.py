"""Binds a SavedModel's own signatures, by TensorFlow Serving's rules."""

import numpy as np

from modelet.backends.base import STRING, OwnSignature, OwnSignatures, TensorSpec
from modelet.errors import listed
from modelet.serving.batching import Batcher
from modelet.serving.results import Classification, Regression
from modelet.serving.signature import Input, Own, Signature


def bind_own(stored: OwnSignature, owner: OwnSignatures, batcher: Batcher) -> Signature:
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
        own=Own(stored.defaults, owner.encode_examples),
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
