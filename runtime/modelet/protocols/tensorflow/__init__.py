"""TensorFlow Serving's API, and what its REST and gRPC forms share."""

from modelet.serving.model import ServedModel
from modelet.spec.formats import SUPPORT
from modelet.values import Dialect

PROTOCOL = "tensorflow"
DIALECT = Dialect(non_finite_as_words=False, float32_overflows=False)
SAVED_MODEL_DIALECT = Dialect(non_finite_as_words=False, float32_overflows=True)


def input_dialect(model: ServedModel) -> Dialect:
    """Only TensorFlow's models have callers who may rely on how its server reads a float."""
    is_tensorflow = model.format != "Pipeline" and SUPPORT[model.format].image == "TensorFlow"
    return SAVED_MODEL_DIALECT if is_tensorflow else DIALECT
