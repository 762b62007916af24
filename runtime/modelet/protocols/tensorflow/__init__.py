"""TensorFlow Serving's API, and what its REST and gRPC forms share."""

from modelet.errors import InvalidRequest
from modelet.limits import LIMITS
from modelet.serving.model import ServedModel
from modelet.values import Dialect

PROTOCOL = "tensorflow"
DIALECT = Dialect(non_finite_as_words=False, float32_overflows=False)
SAVED_MODEL_DIALECT = Dialect(non_finite_as_words=False, float32_overflows=True)


def input_dialect(model: ServedModel) -> Dialect:
    """Only a SavedModel has callers who may rely on how TensorFlow Serving reads a float."""
    return SAVED_MODEL_DIALECT if model.files.format == "SavedModel" else DIALECT


def check_expansion(size: int, what: str) -> None:
    """A bound on what a request expands to, as a few bytes can ask for something to be repeated."""
    if size > LIMITS.body_bytes:
        raise InvalidRequest(
            f"{what}, which takes over {LIMITS.body_text}. Send fewer rows at a time."
        )


def check_context(size: int, examples: int) -> None:
    check_expansion(size * examples, f"The context is repeated for {examples} examples")
