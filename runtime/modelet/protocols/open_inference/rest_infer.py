"""The bodies of `/infer`: JSON, which raw tensors may follow."""

from typing import Any, TypeVar

from modelet.backends.base import STRING, Tensor
from modelet.errors import InvalidRequest, listed
from modelet.protocols.http import BINARY, Call
from modelet.protocols.json_codec import dump, jsonable, parse_object
from modelet.protocols.open_inference.inference import Inference, Parameters
from modelet.protocols.open_inference.raw import from_flat, from_raw, from_whole_body, to_raw
from modelet.serving.model import ServedModel
from modelet.serving.values import STRICT, describe, to_tensor

T = TypeVar("T")

_JSON_LENGTH = b"inference-header-content-length"
_KINDS: dict[type, str] = {
    str: "a string",
    list: "a list",
    dict: "an object",
    bool: "a boolean",
    int: "a whole number",
}


async def infer(model: ServedModel, call: Call) -> bytes:
    reply: dict[str, Any] = {"model_name": model.name, "model_version": str(model.version)}
    json_length = _json_length(call)
    if json_length == 0:
        inference = _read_whole_body(model, call.body)
        return _write(reply, await inference.run(), {}, True, call)

    document = parse_object(call.body[:json_length])
    if document.get("id") is not None:
        reply["id"] = _echoable(_field(document, "id", str, "the request"))
    parameters = _field(document, "parameters", dict, "the request", {})
    inference = Inference(model, parameters)
    trailer = b"" if json_length is None else memoryview(call.body)[json_length:]
    _read_inputs(inference, _objects(document, "inputs"), trailer)
    all_binary = _field(parameters, "binary_data_output", bool, "the parameters", False)
    binary = {}
    for output in _objects(document, "outputs", []):
        name = _field(output, "name", str, "an output")
        options = _field(output, "parameters", dict, "an output", {})
        inference.ask_for(name, options)
        binary[name] = _field(options, "binary_data", bool, "an output's parameters", all_binary)
    del document  # Its lists are many times the size of the tensors, and the queue may be long.
    return _write(reply, await inference.run(), binary, all_binary, call)


def _json_length(call: Call) -> int | None:
    header = call.headers.get(_JSON_LENGTH)
    if header is None:
        return None
    if not header.isdigit() or len(header) > 20 or int(header) > len(call.body):
        raise InvalidRequest(
            "Inference-Header-Content-Length must be the length of the JSON at the start of the "
            f"body, which has {len(call.body)} bytes, but is {describe(header)}."
        )
    return int(header)


def _echoable(request_id: str) -> str:
    try:
        request_id.encode()
    except UnicodeError as error:
        raise InvalidRequest("'id' holds half of a surrogate pair, so it is not UTF-8.") from error
    return request_id


def _read_whole_body(model: ServedModel, body: bytes) -> Inference:
    inference = Inference(model, {})
    entry = inference.signature.bare_input
    if entry is None:
        raise InvalidRequest(
            "With Inference-Header-Content-Length 0 the body is the model's only input, but it "
            f"has the inputs {listed(each.name for each in inference.signature.inputs)}."
        )
    inference.feed(entry, from_whole_body(body, entry))
    return inference


def _read_inputs(
    inference: Inference, inputs: list[dict[str, Any]], trailer: bytes | memoryview
) -> None:
    for given in inputs:
        name = _field(given, "name", str, "an input")
        where = f"input {name[:120]!r}"
        shape = _field(given, "shape", list, where)
        if not set(map(type, shape)) <= {int}:
            raise InvalidRequest(f"'shape' in {where} must hold only whole numbers.")
        parameters = _field(given, "parameters", dict, where, {})
        entry = inference.expect(name, _field(given, "datatype", str, where), shape, parameters)
        data = given.get("data")
        if (data is None) == ("binary_data_size" not in parameters):
            raise InvalidRequest(
                f"{entry.title} needs exactly one of 'data' and the parameter binary_data_size."
            )
        if data is None:
            size = _binary_size(parameters, where, len(trailer))
            tensor, trailer = from_raw(bytes(trailer[:size]), entry, shape), trailer[size:]
        else:
            values = to_tensor(data, entry.spec, STRICT, what=entry.title, null_as=entry.null_as)
            tensor = from_flat(values, entry, shape)
        inference.feed(entry, tensor)
    if len(trailer):
        raise InvalidRequest(
            f"The body ends in {len(trailer)} bytes that no input's binary_data_size accounts for."
        )


def _binary_size(parameters: Parameters, where: str, left: int) -> int:
    size = _field(parameters, "binary_data_size", int, where)
    if not 0 <= size <= left:
        raise InvalidRequest(
            f"binary_data_size of {where} is {size}, but {left} bytes are left after the JSON, "
            "whose length Inference-Header-Content-Length must give."
        )
    return size


def _write(
    reply: dict[str, Any],
    outputs: list[tuple[str, str, Tensor]],
    binary: dict[str, bool],
    all_binary: bool,
    call: Call,
) -> bytes:
    described, contents = [], []
    for name, datatype, tensor in outputs:
        output: dict[str, object] = {"name": name, "datatype": datatype, "shape": tensor.shape}
        if binary.get(name, all_binary):
            contents.append(to_raw(tensor))
            output["parameters"] = {"binary_data_size": len(contents[-1])}
        else:
            output["data"] = _json_data(name, datatype, tensor)
        described.append(output)
    reply["outputs"] = described
    header = dump(reply)
    if not contents:
        return header
    call.reply_type = BINARY
    call.reply_headers.append((_JSON_LENGTH, b"%d" % len(header)))
    return b"".join([header, *contents])


def _json_data(name: str, datatype: str, tensor: Tensor) -> object:
    if datatype == "BF16":
        raise _needs_binary(name, "is BF16")
    if tensor.dtype != STRING:
        return jsonable(tensor.ravel(), STRICT)
    try:
        return [each.decode() for each in tensor.flat]
    except UnicodeError as error:
        raise _needs_binary(name, "holds bytes that are not UTF-8") from error


def _needs_binary(name: str, why: str) -> InvalidRequest:
    return InvalidRequest(
        f"Output {name!r} {why}, which JSON cannot carry. Set its parameter binary_data to true."
    )


def _objects(
    document: Parameters, key: str, default: list[Any] | None = None
) -> list[dict[str, Any]]:
    items = _field(document, key, list, "the request", default)
    for item in items:
        if type(item) is not dict:
            raise InvalidRequest(f"{key!r} must hold objects, but has {describe(item)}.")
    return items


def _field(holder: Parameters, key: str, kind: type[T], where: str, default: T | None = None) -> T:
    """null counts as absent. With no default, the field is required."""
    value = holder.get(key)
    if type(value) is kind:
        return value
    if value is None and default is not None:
        return default
    found = describe(value) if key in holder else "missing"
    raise InvalidRequest(f"{key!r} in {where} must be {_KINDS[kind]}, but is {found}.")
