"""Which version and signature a request means, on REST and on gRPC."""

from collections.abc import Sequence

from modelet.errors import InvalidRequest, listed, quoted
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature, method_name
from modelet.spec.model import Method
from modelet.spec.tensorflow import TensorflowServing

# With the check on, the methods of the signatures that each call may use.
_ALLOWED: dict[Method, tuple[Method, ...]] = {
    "Predict": ("Predict", "Classify", "Regress"),
    "Classify": ("Classify",),
    "Regress": ("Regress",),
}


def find_model(catalog: Catalog, name: str, version: int | None, label: str | None) -> ServedModel:
    # TensorFlow Serving resolves a label first, so this is a bad request and not a missing model.
    if label is not None and name not in catalog.entries:
        raise InvalidRequest(
            f"There is no label {quoted(label)}, as there is no model {quoted(name)}. "
            f"Served here: {listed(catalog.entries)}."
        )
    return catalog.find(name, version, label)


def find_signature(
    model: ServedModel,
    name: str,
    method: Method,
    settings: TensorflowServing,
    output_filter: Sequence[str] = (),
) -> Signature:
    signature = model.signature(name, output_filter)
    if settings.check_method_name:
        allowed = [method_name(each) for each in _ALLOWED[method]]
        if signature.method_name not in allowed:
            raise InvalidRequest(
                f"To {method.lower()}, the method name must be {' or '.join(allowed)}, but "
                f"signature {signature.name!r} has {quoted(signature.method_name)}. Use another "
                "signature, or turn off spec.tensorflowServing.checkMethodName."
            )
    return signature
