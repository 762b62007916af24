"""Decides which of a signature's outputs answer classify and regress, and with which labels."""

from modelet.adapters.folder import ModelFolder
from modelet.errors import InvalidSignature
from modelet.model import Classifier
from modelet.serving.results import Classification, Regression
from modelet.spec import model as spec
from modelet.storage import ModelFiles
from modelet.tensors import TensorSpec


def bind_classification(
    declared: spec.Signature,
    outputs: dict[str, TensorSpec],
    classifier: Classifier | None,
    files: ModelFiles,
) -> Classification | str:
    """As in TensorFlow Serving, the names of the outputs decide, whatever the method."""
    nodes = list(outputs.values())
    scores, classes = outputs.get("scores"), outputs.get("classes")
    if classifier and not (scores or classes):
        by_node = {node.name: node for node in nodes}
        if classifier.column_nodes and by_node.keys() >= set(classifier.column_nodes):
            columns = tuple(nodes.index(by_node[name]) for name in classifier.column_nodes)
            return Classification(None, None, classifier.labels, columns=columns)
        scores = by_node.get(classifier.scores_node or "")
        classes = None if scores else by_node.get(classifier.label_node or "")
    elif "label" in outputs and not (classifier or classes or declared.outputs):
        scores = None  # So a clusterer's distances are exported, of which the lowest wins.
    labels = _declared_labels(declared, files)
    if not labels and scores and classifier and scores.name == classifier.scores_node:
        labels = classifier.labels
    if fault := _why_not_classes(scores, classes, labels):
        if declared.method == "Classify":
            raise InvalidSignature(fault)
        return "an output that is a table named 'scores' or 'classes'"
    return Classification(
        scores=nodes.index(scores) if scores else None,
        classes=nodes.index(classes) if classes else None,
        labels=labels,
    )


def _why_not_classes(
    scores: TensorSpec | None, classes: TensorSpec | None, labels: tuple[str, ...] | None
) -> str | None:
    if classes and (classes.dtype.kind == "f" or _columns(classes) == 0):
        return (
            f"'classes' must be a table of strings or integers, but {classes.name!r} is {classes}."
        )
    if not scores:
        if labels:
            return "class labels have no effect, as the model gives no score for each class."
        return None if classes else "it has no output 'scores' or 'classes'."
    columns = _columns(scores)
    if scores.dtype.kind != "f" or columns == 0:
        return f"'scores' must be a table of floats, but {scores.name!r} is {scores}."
    if classes and columns and _columns(classes) not in (None, columns):
        return (
            f"'classes' must have a label for each score, but it is {classes} and 'scores' is "
            f"{scores}. Leave 'classes' out, and use classLabels or the model's own."
        )
    if labels and columns not in (None, len(labels)):
        return f"there are {len(labels)} class labels, but {scores.name!r} has {columns} columns."
    return None


def bind_regression(declared: spec.Signature, outputs: dict[str, TensorSpec]) -> Regression | str:
    names = list(outputs)
    alias = names[0] if len(names) == 1 and declared.method == "Predict" else "outputs"
    node = outputs.get(alias)
    if node and node.dtype.kind == "f" and _columns(node) in (None, 1):
        return Regression(names.index(alias))
    if node and declared.method == "Regress":
        raise InvalidSignature(f"'outputs' must be one float a row, but {node.name!r} is {node}.")
    return "an output that is one float a row, named 'outputs'"


def _columns(node: TensorSpec) -> int | None:
    """None if only a run can tell, and 0 for something that is not a table."""
    match node.shape:
        case None:
            return None
        case [_]:
            return 1
        case [_, columns]:
            return columns
        case _:
            return 0


def _declared_labels(declared: spec.Signature, files: ModelFiles) -> tuple[str, ...] | None:
    name = declared.class_labels_file
    if not name:
        return tuple(declared.class_labels) if declared.class_labels else None
    return ModelFolder(files).labels(name)
