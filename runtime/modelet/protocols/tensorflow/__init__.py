"""TensorFlow Serving's API, and what its REST and gRPC forms share."""

from modelet.serving.model import ServedModel
from modelet.values import Dialect

PROTOCOL = "tensorflow"
DIALECT = Dialect(non_finite_as_words=False, float32_overflows=False)
SAVED_MODEL_DIALECT = Dialect(non_finite_as_words=False, float32_overflows=True)


def input_dialect(model: ServedModel) -> Dialect:
    """Only a SavedModel has callers who may rely on how TensorFlow Serving reads a float."""
    return SAVED_MODEL_DIALECT if model.files.format == "SavedModel" else DIALECT
