"""`/v1/serving`, which answers in the form that it was asked in."""

from modelet.errors import InvalidRequest, listed
from modelet.protocols.deeplearning4j import npy, samples
from modelet.protocols.deeplearning4j.checks import one_for_each_input
from modelet.protocols.http import BINARY, STATUS_CODES, Call, HttpProtocol
from modelet.protocols.json_codec import dump, jsonable, parse_object
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.values import STRICT

LISTING_PATH = "/v1"
SERVING_PATH = "/v1/serving"
_LISTING = b"/v1/ \n/v1/serving/"


def _claims(path: str) -> bool:
    return path in (LISTING_PATH, SERVING_PATH) or path.startswith(f"{SERVING_PATH}/")


async def _answer(catalog: Catalog, call: Call) -> bytes:
    if (call.method, call.path) == ("GET", LISTING_PATH):
        call.operation, call.reply_type = "list", b"text/plain; charset=utf-8"
        return _LISTING
    if call.method != "POST" or call.path == LISTING_PATH:
        raise InvalidRequest(
            f'Use POST on {SERVING_PATH}, with the body {{"inputs": [TENSOR, ...]}}.'
        )
    call.operation = "predict"
    name = call.path.removeprefix(SERVING_PATH).strip("/")
    model = call.model = catalog.find(name) if name else catalog.first
    model.scheduler.require_room()
    if not _is_binary(call):
        return dump(await _answer_json(model, call.body))
    signature = model.positional
    call.reply_type = BINARY
    return npy.write(signature, await model.predict(signature, npy.read(signature, call.body)))


def _is_binary(call: Call) -> bool:
    """No JSON starts like a `.npy` file, so one needs no content type."""
    media_type = call.headers.get(b"content-type", b"").partition(b";")[0]
    return media_type.strip().lower() == BINARY or call.body.startswith(npy.MAGIC)


async def _answer_json(model: ServedModel, body: bytes) -> object:
    signature = model.positional
    document = parse_object(body)
    if document.keys() == {"samples"}:
        given = document["samples"]
        outputs = await model.predict(signature, samples.read(signature, given))
        return {"samples": samples.write(signature, outputs, len(given))}
    if document.keys() != {"inputs"}:
        raise InvalidRequest(
            f"The body must have the one key 'inputs' or 'samples', but has {listed(document)}."
        )
    given = one_for_each_input(signature, document["inputs"], "a tensor", where="'inputs'")
    tensors = [each.read(given[index], STRICT) for index, each in enumerate(signature.inputs)]
    return {"outputs": [jsonable(each, STRICT) for each in await model.predict(signature, tensors)]}


DEEPLEARNING4J = HttpProtocol("deeplearning4j", _claims, _answer, STATUS_CODES)
