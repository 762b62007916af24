"""`/v1/serving`: tensors by position, in the order of the ordered nodes."""

from modelet.errors import InvalidRequest, listed
from modelet.protocols.http import STATUS_CODES, Call, HttpProtocol
from modelet.protocols.json_codec import dump, jsonable, parse_object
from modelet.serving.catalog import Catalog
from modelet.serving.values import STRICT, describe

_PATH = "/v1/serving"


def _claims(path: str) -> bool:
    return path == _PATH or path.startswith(f"{_PATH}/")


async def _answer(catalog: Catalog, call: Call) -> bytes:
    if call.method != "POST":
        raise InvalidRequest(f'Use POST on {_PATH}, with the body {{"inputs": [TENSOR, ...]}}.')
    call.operation = "predict"
    name = call.path.removeprefix(_PATH).strip("/")
    model = call.model = catalog.find(name) if name else catalog.first
    inputs = model.positional.inputs

    document = parse_object(call.body)
    if document.keys() != {"inputs"}:
        raise InvalidRequest(
            f"The body must have the one key 'inputs', but has {listed(document)}."
        )
    given = document["inputs"]
    if type(given) is not list or len(given) != len(inputs):
        wanted = ", ".join(f"{entry.name!r} ({entry.spec})" for entry in inputs)
        raise InvalidRequest(
            f"'inputs' must be a list of {len(inputs)}, with a tensor for each of {wanted}, "
            f"but is {describe(given)}."
        )
    tensors = [entry.read(nested, STRICT) for entry, nested in zip(inputs, given, strict=True)]
    outputs = await model.predict(model.positional, tensors)
    return dump({"outputs": [jsonable(output, STRICT) for output in outputs]})


POSITIONAL = HttpProtocol("positional", _claims, _answer, STATUS_CODES)
