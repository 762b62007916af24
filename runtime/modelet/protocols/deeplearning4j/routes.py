"""`/v1/serving`, which answers in the form that it was asked in, or through an adapter."""

from collections.abc import Callable
from functools import partial
from typing import Any

from modelet.errors import InvalidRequest, listed
from modelet.lists import LISTS
from modelet.offload import offload
from modelet.protocols.csv import bodies as csv
from modelet.protocols.deeplearning4j import SERVING_PATH, npy, one_for_each_input, openapi, samples
from modelet.protocols.json.codec import dump, jsonable, parse_object
from modelet.protocols.objects import answer_objects
from modelet.protocols.openapi.operation import server_path
from modelet.protocols.openapi.schemas import TEXT
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol, lease
from modelet.serving.catalog import Catalog
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.transport.http.call import BINARY, HttpCall
from modelet.values import STRICT, describe, is_b64

_LISTING = b"/v1/ \n/v1/serving/"
_OF_A_VERSION = f"{SERVING_PATH}/(?P<name>[^/]+)/versions/(?P<version>[0-9]{{1,19}})"


def deeplearning4j(settings: ProtocolSettings) -> WireProtocol:
    return WireProtocol(
        "deeplearning4j",
        [
            Route("POST", _OF_A_VERSION, "predict", "inference", _predict),
            Route("POST", f"{SERVING_PATH}(?:/.*)?", "predict", "inference", _predict),
            Route("GET", "/v1", "list", "metadata", _list),
        ],
        no_route=lambda call, right_method: InvalidRequest(
            f'Use POST on {SERVING_PATH}, with the body {{"inputs": [TENSOR, ...]}}.'
        ),
        openapi=openapi.operations,
        server_paths={"/v1": server_path("Deeplearning4j's list of routes", TEXT, "text/plain")},
    )


async def _list(catalog: Catalog, call: HttpCall) -> bytes:
    call.reply_type = b"text/plain; charset=utf-8"
    return _LISTING


async def _predict(catalog: Catalog, call: HttpCall) -> bytes:
    if "version" in call.params:
        model = lease(call, catalog.find, call.params["name"], int(call.params["version"]))
    else:
        model = lease(call, catalog.find_or_first, call.path.removeprefix(SERVING_PATH).strip("/"))
    model.require_room()
    if model.adapter or model.takes_items:
        return await answer_objects(model, call)
    named = (call.media_type == BINARY or csv.has_csv(call)) and csv.signature_in_query(call)
    signature = model.signature(named) if named else model.positional
    tensors, write, by_row = await offload(_read, signature, call)
    call.body = b""  # It does not wait in the queue, and neither does what was parsed of it.
    outputs = await model.predict(signature, tensors)
    if csv.wants_csv(call):
        return await csv.csv_reply(model, signature, tensors, outputs, call)
    if by_row:
        await model.require_rows(signature, tensors, outputs, remedy=samples.USE_INPUTS)
    return await offload(write, outputs)


def _read(signature: Signature, call: HttpCall) -> tuple[Tensors, Callable[[Tensors], bytes], bool]:
    """The inputs, what writes the reply, and whether that splits the outputs by row."""
    body, table = call.body, signature.by_column
    # For a table model, the forms that have only tensors hold all columns in one.
    nameless = signature.as_matrix if table and table.hides_inputs else signature

    def arranged(tensors: Tensors) -> Tensors:
        return table.read_matrix(tensors[0]) if table and table.hides_inputs else tensors

    # No JSON starts like a `.npy` file, so one needs no content type.
    if call.media_type == BINARY or body[: len(npy.MAGIC)] == npy.MAGIC:
        call.reply_type = BINARY
        return arranged(npy.read(nameless, body)), partial(npy.write, signature), False
    if csv.has_csv(call):
        return csv.read_csv(signature, call), _write_outputs, False
    document = parse_object(body)
    if document.keys() == {"samples"}:
        tensors = arranged(samples.read(nameless, document["samples"]))
        count = len(document["samples"])
        return (
            tensors,
            lambda given: dump({"samples": samples.write(signature, given, count)}),
            True,
        )
    if document.keys() != {"inputs"}:
        is_object = not document.keys().isdisjoint(("text", "image", "items"))
        raise InvalidRequest(
            f"The body must have the one key 'inputs' or 'samples', but has {listed(document)}."
            + " For that, the model needs a spec.model.adapter." * is_object
        )
    return _read_inputs(signature, document["inputs"]), _write_outputs, False


def _write_outputs(outputs: Tensors) -> bytes:
    return dump({"outputs": [jsonable(each, STRICT) for each in outputs]})


def _read_inputs(signature: Signature, inputs: Any) -> Tensors:
    if table := signature.by_column:
        first = next(iter(inputs), None) if isinstance(inputs, LISTS) else inputs
        if type(first) is dict and not is_b64(first):
            return table.read(inputs)
        is_one_tensor = isinstance(inputs, LISTS) and len(inputs) == 1
        if is_one_tensor and (table.hides_inputs or len(signature.inputs) > 1):
            return table.read(first)
        if table.hides_inputs:  # Several lists could be rows as well as columns.
            raise InvalidRequest(
                "'inputs' must hold one list of rows, as in [[[1, 2], [3, 4]]], or objects by "
                f"column, but is {describe(inputs)}."
            )
    given = one_for_each_input(signature, inputs, "a tensor", where="'inputs'")
    return [each.read(given[index], STRICT) for index, each in enumerate(signature.inputs)]
