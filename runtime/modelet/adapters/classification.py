"""A row of scores becomes labelled classes, best first."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from modelet.adapters import transformers_config
from modelet.adapters.base import ModelView, choose_output, only_row
from modelet.adapters.folder import ModelFolder
from modelet.adapters.labels import resolve_labels
from modelet.adapters.python_api import Context
from modelet.adapters.sentence_transformers import object_at, read_sentence_model
from modelet.adapters.transformers_config import LOGITS, class_labels, is_classifier
from modelet.errors import InferenceFailed, InvalidSignature, listed
from modelet.sentence_steps import MODULES_FILE
from modelet.spec.adapter import Activation, ClassificationOutput
from modelet.tensors import Tensor

logger = logging.getLogger(__name__)

_BY_TORCH_CLASS: dict[str, Activation] = {
    "Identity": "None",
    "Sigmoid": "Sigmoid",
    "Softmax": "Softmax",
}


class ClassificationWriter:
    def __init__(self, settings: ClassificationOutput, view: ModelView) -> None:
        own_scores = view.classifier.scores_node if view.classifier else None
        likely = [name for name in view.outputs if name in (own_scores, LOGITS)]
        self._position = choose_output(view, settings.node, likely)
        name, node = list(view.outputs.items())[self._position]
        if node.dtype.kind != "f" or len(node.shape or (None, None)) not in (1, 2):
            raise InvalidSignature(f"the output {name!r} must be a table of floats, but is {node}.")
        is_own = name == own_scores
        stored = view.classifier.labels if is_own and view.classifier else class_labels(view.folder)
        self.labels = resolve_labels(settings, view.folder, stored)
        columns = (*node.shape, 1)[1] if node.shape else None
        if columns not in (None, len(self.labels)):
            raise InvalidSignature(
                f"there are {len(self.labels)} labels, but the output {name!r} has {columns} "
                "scores."
            )
        self._activation = (
            settings.activation or "None"
            if is_own
            else _activation(settings.activation, view.folder, name, len(self.labels))
        )
        if self._activation == "Softmax" and len(self.labels) == 1:
            raise InvalidSignature(
                "Softmax of one score is always 1. Set activation to Sigmoid or None."
            )
        self._top_k = settings.top_k
        self._has_logits = name == LOGITS
        self.is_regression = self._has_logits and _problem(view.folder) == "regression"
        self.meaning: dict[str, str | bool] = {"activation": self._activation}
        self.settings = ClassificationOutput.parse(
            {**settings.as_written(), "activation": self._activation}
        )

    def write(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context) -> Any:
        row = self.raw_scores(outputs)
        scores = _activate(row, self._activation)
        # By the logits, which still differ where the scores have rounded to 0 or 1.
        best = np.argsort(-row, kind="stable")[: self._top_k]
        return {"classes": [{"label": self.labels[each], "score": scores[each]} for each in best]}

    def probabilities(self, outputs: Sequence[Tensor]) -> Tensor:
        """Even where the model's library gives logits. In float64, so that few round to 1."""
        activation = self._activation
        if activation == "None" and self._has_logits:
            activation = "Sigmoid" if len(self.labels) == 1 else "Softmax"
        return _activate(self.raw_scores(outputs).astype(np.float64), activation)

    def raw_scores(self, outputs: Sequence[Tensor]) -> Tensor:
        row = only_row(outputs[self._position], ranks=(1, 2), reader="classification").reshape(-1)
        if len(row) != len(self.labels):
            raise InferenceFailed(
                f"The model gave {len(row)} scores, but its adapter has {len(self.labels)} labels."
            )
        return row


@np.errstate(all="ignore")  # What is not finite stays so, and the reply says it.
def _activate(row: Tensor, activation: Activation) -> Tensor:
    if activation == "None":
        return row
    logits = row.astype(np.float64)
    if activation == "Softmax":
        weights = np.exp(logits - logits.max())
        scores: Tensor = weights / weights.sum()
    else:
        scores = 1 / (1 + np.exp(-logits))
    return scores.astype(np.promote_types(row.dtype, np.float32))


def _activation(
    declared: Activation | None, folder: ModelFolder, output: str, classes: int
) -> Activation:
    stated = _cross_encoder_activation(folder, classes) if output == LOGITS else None
    known = _BY_TORCH_CLASS.get(stated.rpartition(".")[2]) if stated else None
    if declared:
        if stated and known != declared:
            logger.warning("The adapter's activation %s replaces the model's %r.", declared, stated)
        return declared
    if stated:
        if known and stated.startswith("torch."):
            return known
        raise InvalidSignature(
            f"the model's activation_fn is {stated!r}, which this adapter cannot apply. Set "
            "activation to None for the logits, or write a Python adapter."
        )
    if not is_classifier(folder, [output]):
        raise InvalidSignature(
            f"set activation: Softmax or Sigmoid if the output {output!r} holds logits, or None if "
            "it holds scores already."
        )
    # As Transformers' pipelines choose.
    problem = _problem(folder)
    if problem == "regression":
        return "None"
    return "Sigmoid" if problem == "multi_label_classification" or classes == 1 else "Softmax"


def _problem(folder: ModelFolder) -> object:
    return folder.settings(transformers_config.FILE).get("problem_type")


def _cross_encoder_activation(folder: ModelFolder, classes: int) -> str | None:
    """The class that Sentence Transformers applies to the logits, if the model is of its making."""
    model = read_sentence_model(folder, classifies=True)
    further = [step.kind for step in model.steps[1:]]
    if further and not transformers_config.scores_from_steps(folder):
        raise InvalidSignature(
            f"{MODULES_FILE} has the step {listed(further)}, which this adapter cannot take. Write "
            "a Python adapter for it."
        )
    file = transformers_config.FILE
    config = folder.settings(file)
    stated = (
        model.settings.get("activation_fn")
        or object_at(config, "sentence_transformers", file).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
    )
    if not stated and model.kind == "CrossEncoder":
        return "torch.nn.Sigmoid" if classes == 1 else "torch.nn.Identity"
    return str(stated) if stated else None
