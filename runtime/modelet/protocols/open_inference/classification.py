"""The classification extension: an output's best classes in place of its values."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from modelet.errors import InferenceFailed
from modelet.serving.model import ServedModel
from modelet.serving.row_axes import not_by_row
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.serving.triton.labels import why_labels_misfit
from modelet.serving.triton.shapes import served_config
from modelet.tensors import STRING, Tensor


async def require_rankable(
    model: ServedModel, signature: Signature, names: Collection[str], run: tuple[Tensors, Tensors]
) -> None:
    """Refuses an output in which the ranking would take one row's scores for another's."""
    axes = await model.row_axes(signature.batcher, *run)
    for name, scores, axis in zip(signature.outputs, run[1], axes, strict=True):
        if axis and name in names:
            by_row = _is_by_row(model, signature, name, scores)
            # Triton ranks the whole output of a model that does not batch.
            mixes = scores.shape[axis] > 1 and (by_row or not served_config(signature))
            if mixes or (by_row and len(scores) > 1):
                raise not_by_row(name, scores, axis, "Ask for it without classification.")


def _is_by_row(model: ServedModel, signature: Signature, name: str, scores: Tensor) -> bool:
    config = served_config(signature)
    # Triton refuses dims that list the rows of an ONNX model, so it has no answer to match.
    if config and not (config.lists_rows and model.files.format == "ONNX"):
        return config.max_batch_size > 0 and scores.ndim > 0
    return signature.outputs[name].has_rows and scores.ndim > 1


def top_classes(
    model: ServedModel, signature: Signature, name: str, scores: Tensor, count: int
) -> Tensor:
    """Strings `value:index` or `value:index:label`, highest first. NaN ranks last."""
    by_row = _is_by_row(model, signature, name, scores)
    if config := served_config(signature):
        labels = config.outputs[name].labels if name in config.outputs else ()
    else:
        labels = _own_labels(signature, name)
    if labels and (fault := why_labels_misfit(len(labels), name, scores.shape, by_row=by_row)):
        if not config:
            raise InferenceFailed(f"The signature has {fault}.")
        file = config.outputs[name].label_filename
        raise InferenceFailed(f"{file!r} has {fault}, or remove label_filename.")

    table = scores.reshape((len(scores), math.prod(scores.shape[1:])) if by_row else (1, -1))
    # Both reverse the order, and `~` cannot overflow.
    descending = ~table if table.dtype.kind in "iu" else -table.astype(np.float64)
    best = np.argsort(descending, axis=1, kind="stable")[:, :count]
    values = np.take_along_axis(table, best, axis=1)
    pairs = zip(values.ravel().tolist(), best.ravel().tolist(), strict=True)
    classes = np.array([_spell(value, index, labels) for value, index in pairs], STRING)
    return classes.reshape(best.shape) if by_row else classes


def _own_labels(signature: Signature, name: str) -> tuple[str, ...]:
    known = signature.classification
    if isinstance(known, str) or known.scores != list(signature.outputs).index(name):
        return ()
    return known.labels or ()


def _spell(value: float, index: int, labels: Sequence[str]) -> bytes:
    number = f"{value:f}" if isinstance(value, float) else str(value)
    label = f":{labels[index]}" if index < len(labels) and labels[index] else ""
    return f"{number}:{index}{label}".encode()
