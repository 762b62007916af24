"""The operators of classical machine learning and of text, as scikit-learn pipelines use them."""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.table import ANY, rule
from modelet.backends.onnx.rows.sizes import Size, product, unknown_size
from modelet.backends.onnx.rows.tensors import NotProven, Shape, reshape, row_axis, same_rows


def _samples(node: Node) -> Size:
    """These operators read a vector as the features of one sample, so they need a matrix."""
    if len(node.shape()) != 2 or row_axis(node.shape()) == 1:
        raise NotProven("does not read each row as one sample")
    return node.shape()[0]


def _length(node: Node, *alternatives: str) -> int:
    return max(len(node.attribute(name, [])) for name in alternatives)


@rule("ai.onnx.ml.Imputer ai.onnx.ml.Normalizer ai.onnx.ml.Scaler")
def preprocessing(node: Node) -> Shape:
    return (_samples(node), node.shape()[1])


@rule("ai.onnx.ml.LinearClassifier")
def linear_classifier(node: Node) -> list[Shape]:
    classes = _length(node, "intercepts")
    return [(_samples(node),), (_samples(node), classes if classes > 1 else unknown_size())]


@rule("ai.onnx.ml.TreeEnsembleClassifier")
def tree_classifier(node: Node) -> list[Shape]:
    classes = _length(node, "classlabels_int64s", "classlabels_strings")
    return [(_samples(node),), (_samples(node), classes)]


@rule("ai.onnx.ml.SVMClassifier")
def support_vector_classifier(node: Node) -> list[Shape]:
    classes = _length(node, "classlabels_ints", "classlabels_strings")
    # Without probabilities there may be a score for each pair of classes.
    is_per_class = classes in (2, 3) or _length(node, "prob_a")
    return [(_samples(node),), (_samples(node), classes if is_per_class else unknown_size())]


@rule("""
    ai.onnx.ml.LinearRegressor ai.onnx.ml.SVMRegressor ai.onnx.ml.TreeEnsemble
    ai.onnx.ml.TreeEnsembleRegressor
""")
def regressor(node: Node) -> Shape:
    return (_samples(node), node.attribute("n_targets") or node.attribute("targets", 1))


@rule("ai.onnx.ml.FeatureVectorizer", rows=ANY)
@rule("TfIdfVectorizer")
def vectorizer(node: Node) -> Shape:
    same_rows(*node.shapes())
    return (_samples(node), unknown_size())


@rule("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(node: Node) -> Shape:
    return (*node.shape(), _length(node, "cats_int64s", "cats_strings"))


@rule("ai.onnx.ml.ArrayFeatureExtractor", rows=ANY)
def array_feature_extractor(node: Node) -> Shape:
    node.works_along([-1])
    picked = reshape(node.shape(1), (product(node.shape(1)),))
    return (*(node.shape()[:-1] or (1,)), *picked)


@rule("StringNormalizer")
def string_normalizer(node: Node) -> Shape:
    if node.attribute("stopwords"):
        raise NotProven("removes stop words, which moves the values that follow them")
    if len(node.shape()) != 1:
        node.works_along([0])
    return node.shape()


@rule("StringSplit com.microsoft.Tokenizer")
def tokenizer(node: Node) -> Shape:
    raise NotProven("pads every row to the length of the longest")
