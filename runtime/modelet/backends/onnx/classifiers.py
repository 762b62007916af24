"""Recognises the classifiers that scikit-learn, XGBoost and LightGBM are exported as."""

import onnx

from modelet.backends.onnx.graph import Graph
from modelet.model import Classifier

_CLASSIFIER_OPERATORS = ("LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier")
_SAME_VALUES = ("Identity", "Cast", "Reshape")


def unzip_maps(graph: Graph) -> dict[str, tuple[str, ...]]:
    """Turn each output that is a list of {label: score} maps back into its matrix of scores.

    Changes the model, and returns the column labels of each such output.
    """
    makers = {
        output.name: graph.origin(output.name, through=["Identity"])[0]
        for output in graph.model.graph.output
    }
    zipped = {name: node for name, node in makers.items() if node and node.op_type == "ZipMap"}
    labels = {name: class_labels(node) for name, node in zipped.items()}
    for node in zipped.values():
        node.op_type, node.domain = "Identity", ""
        del node.attribute[:]
    for output in graph.model.graph.output:
        if output.name in zipped:
            shape = [None, len(labels[output.name])]
            output.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, shape))
    if zipped:
        values = graph.model.graph.value_info
        for index in reversed(range(len(values))):
            if values[index].type.sequence_type.elem_type.HasField("map_type"):
                del values[index]
        if all(opset.domain for opset in graph.model.opset_import):
            graph.model.opset_import.add(domain="", version=13)
    return labels


def recognise(graph: Graph, unzipped: dict[str, tuple[str, ...]]) -> Classifier | None:
    """None unless the model is exactly one classifier."""
    choices = {name: found for name in graph.whole.outputs if (found := _choices(graph, name))}
    if len(choices) > 1 or len(unzipped) > 1:
        return None
    label_node = next(iter(choices), None)
    scored = unzipped
    columns: tuple[str, ...] = ()
    if not scored and label_node and (sliced := _sliced(graph, len(choices[label_node]))):
        table, columns = sliced
        scored = {table: choices[label_node]}
    if not scored and label_node and "probabilities" in graph.whole.outputs:
        scored = {"probabilities": choices[label_node]}
    for scores_node, labels in scored.items():
        if _has_a_score_per_class(graph, scores_node):
            return Classifier(label_node, scores_node, labels, columns)
    return Classifier(label_node, None, ()) if label_node else None


def _choices(graph: Graph, output: str) -> tuple[str, ...]:
    """The labels that an output picks one of, if it is a predicted label."""
    node, name = graph.origin(output, through=_SAME_VALUES)
    if node is None:
        return ()
    if node.op_type in _CLASSIFIER_OPERATORS and name == node.output[0]:
        return class_labels(node)
    if node.op_type == "ArrayFeatureExtractor" and len(node.input) == 2:
        table = graph.weights.get(node.input[0])
        chooser, _ = graph.origin(node.input[1], through=_SAME_VALUES)
        if table and not table.external_data and chooser and chooser.op_type == "ArgMax":
            return tuple(map(str, onnx.numpy_helper.to_array(table).ravel().tolist()))
    return ()


def _sliced(graph: Graph, classes: int) -> tuple[str, tuple[str, ...]] | None:
    """The table of scores and the output for each class, if exported with `zipmap: "columns"`."""
    outputs: dict[tuple[str, int], str] = {}
    for name in graph.whole.outputs:
        node, _ = graph.origin(name, through=_SAME_VALUES)
        if node and node.op_type == "Slice" and len(starts := _starts(graph, node)) == 1:
            outputs[node.input[0], starts[0]] = name
    for table, _ in outputs:
        if outputs.keys() == {(table, column) for column in range(classes)}:
            return table, tuple(outputs[table, column] for column in range(classes))
    return None


def _starts(graph: Graph, node: onnx.NodeProto) -> list[int]:
    """Before opset 10 they are an attribute."""
    stored = graph.weights.get(node.input[1]) if len(node.input) > 1 else None
    if stored and not stored.external_data:
        return list(onnx.numpy_helper.to_array(stored).ravel().tolist())
    return [start for each in node.attribute if each.name == "starts" for start in each.ints]


def _has_a_score_per_class(graph: Graph, output: str) -> bool:
    """Exporters also call margins 'probabilities', and then the best score is not the class.

    An SVM without probabilities has a margin for each pair of classes, with the sign reversed
    when there are two. A linear model of two classes keeps one column.
    """
    node, _ = graph.origin(output, through=_SAME_VALUES)
    if node and node.op_type == "SVMClassifier":
        return any(each.name == "prob_a" and each.floats for each in node.attribute)
    return not node or node.op_type != "ArrayFeatureExtractor"


def class_labels(node: onnx.NodeProto) -> tuple[str, ...]:
    for attribute in node.attribute:
        if attribute.name.startswith("classlabels_") and (attribute.strings or attribute.ints):
            texts = (label.decode(errors="replace") for label in attribute.strings)
            return (*texts, *map(str, attribute.ints))
    return ()
