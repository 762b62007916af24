"""The bodies of `/infer`: JSON, which raw tensors may follow."""

from collections.abc import Sequence
from typing import Any

import orjson

from modelet.budget import take
from modelet.errors import InvalidRequest, listed
from modelet.offload import joined, offload
from modelet.protocols.json.codec import dump, jsonable, map_strings, parse_object
from modelet.protocols.json.templates import HOLE, ReplyTemplate
from modelet.protocols.open_inference.envelope import Envelope, field, open_envelope
from modelet.protocols.open_inference.raw import from_raw, from_whole_body, to_raw
from modelet.protocols.open_inference.repeats import Repeat, head_key, read_repeat, remember
from modelet.protocols.open_inference.tables import start_inference
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.tensors import Tensor
from modelet.transport.http.call import BINARY, HttpCall
from modelet.values import STRICT, describe

_JSON_LENGTH = b"inference-header-content-length"
# A character of an id is written as up to six bytes, and those are copied.
_ECHO_GROWTH = 18


async def infer(model: ServedModel, call: HttpCall) -> bytes:
    model.require_room()
    repeat, request_id = None, b""
    if _JSON_LENGTH not in call.headers and (known := read_repeat(model, call.body)):
        repeat, tensors, request_id = known
        envelope = repeat.envelope
        if not repeat.is_arranged:
            tensors = await offload(envelope.inference.arrange, tensors)
    else:
        envelope, tensors, request_id, repeat = await offload(_read, model, call)
    call.body = b""  # It does not wait in the queue, and neither does what was parsed of it.
    results = await envelope.inference.run(model, tensors)
    if repeat and repeat.reply and (body := repeat.reply.fill(results, request_id)):
        return body
    return await offload(_write, model, call, request_id, envelope, results, repeat)


def _write(
    model: ServedModel,
    call: HttpCall,
    request_id: bytes,
    envelope: Envelope,
    results: Tensors,
    repeat: Repeat | None,
) -> bytes:
    reply: dict[str, Any] = {"model_name": model.name, "model_version": str(model.version)}
    if request_id:
        reply["id"] = orjson.Fragment(request_id)
    described, contents, has_binary = [], [], False
    for name, datatype, tensor in envelope.inference.present(model, results):
        output: dict[str, Any] = {"name": name, "datatype": datatype, "shape": tensor.shape}
        if content_type := envelope.inference.content_type(datatype):
            output["parameters"] = {"content_type": content_type}
        if envelope.binary.get(name, envelope.all_binary):
            contents += (raw := to_raw(tensor))
            output.setdefault("parameters", {})["binary_data_size"] = sum(map(len, raw))
            has_binary = True
        else:
            output["data"] = _json_data(name, datatype, tensor)
        described.append(output)
    reply["outputs"] = described
    header = dump(reply)
    if not has_binary:
        if repeat and not repeat.reply:
            repeat.reply = _template(reply, results, envelope.inference.sources())
        return header
    body = joined([header, *contents])
    call.reply_type = BINARY
    call.add_header(_JSON_LENGTH, b"%d" % len(header))
    return body


def _template(
    reply: dict[str, Any], results: Tensors, sources: list[int] | None
) -> ReplyTemplate | None:
    if sources is None or not ReplyTemplate.takes([results[at] for at in sources]):
        return None
    holes: dict[str, object] = {"outputs": [each | {"data": HOLE} for each in reply["outputs"]]}
    if "id" in reply:
        holes["id"] = HOLE
    return ReplyTemplate(reply | holes, results, sources)


def _read(model: ServedModel, call: HttpCall) -> tuple[Envelope, Tensors, bytes, Repeat | None]:
    """With the request's id in JSON, if it has one."""
    body, request_id, key = call.body, b"", None
    position = len(body)
    if _JSON_LENGTH in call.headers:
        body, position = memoryview(body), _json_length(call.headers[_JSON_LENGTH], len(body))
        if position == 0:
            return *_read_whole_body(model, body), request_id, None
        key = head_key(body[:position])
        if repeat := model.cache.get(key):
            absent = [None] * len(repeat.envelope.inputs)
            tensors = _read_inputs(repeat.envelope, absent, body, position)
            return repeat.envelope, repeat.envelope.inference.arrange(tensors), b"", repeat
    document = parse_object(body[:position], packing=True)
    if document.get("id") is not None:
        request_id = _echoed(field(document, "id", str, "the request"))
    envelope, values = open_envelope(model, document)
    if position == len(body) and (cells := envelope.inference.read_cells(envelope.shapes, values)):
        return envelope, cells, request_id, None
    tensors = _read_inputs(envelope, values, body, position)
    arranged = envelope.inference.arrange(tensors)
    if type(body) is bytes and all(each.binary_size is None for each in envelope.inputs):
        remember(model, body, envelope, tensors, has_id=bool(request_id))
    elif key and not request_id and all(each.binary_size is not None for each in envelope.inputs):
        model.cache.keep(key, Repeat(envelope, [], None, is_arranged=False))
    return envelope, arranged, request_id, None


def _read_inputs(
    envelope: Envelope, values: Sequence[object], body: bytes | memoryview, position: int
) -> Tensors:
    """Each has its JSON in `values`, or its bytes in `body` from `position` on."""
    tensors = []
    for (entry, shape, size), data in zip(envelope.inputs, values, strict=True):
        if size is None:
            tensors.append(envelope.inference.read_json(entry, data, shape))
        elif 0 <= size <= len(body) - position:
            tensors.append(from_raw(body[position : position + size], entry, shape))
            position += size
        else:
            raise InvalidRequest(
                f"binary_data_size of input {entry.name!r} is {size}, but {len(body) - position} "
                "bytes are left after the JSON, whose length Inference-Header-Content-Length must "
                "give."
            )
    if position < len(body):
        raise InvalidRequest(
            f"The body ends in {len(body) - position} bytes that no input's binary_data_size "
            "accounts for."
        )
    return tensors


def _json_length(header: bytes, body_bytes: int) -> int:
    if not header.isdigit() or len(header) > 20 or int(header) > body_bytes:
        raise InvalidRequest(
            "Inference-Header-Content-Length must be the length of the JSON at the start of the "
            f"body, which has {body_bytes} bytes, but is {describe(header)}."
        )
    return int(header)


def _echoed(request_id: str) -> bytes:
    take(_ECHO_GROWTH * len(request_id))
    try:
        return orjson.dumps(request_id)
    except orjson.JSONEncodeError as error:
        raise InvalidRequest("'id' holds half of a surrogate pair, so it is not UTF-8.") from error


def _read_whole_body(model: ServedModel, body: memoryview) -> tuple[Envelope, Tensors]:
    inference = start_inference(model, {}, ())
    entry = inference.whole_input()
    if entry is None:
        raise InvalidRequest(
            "With Inference-Header-Content-Length 0 the body is the model's only input, but it "
            f"has the inputs {listed(each.name for each in inference.signature.inputs)}."
        )
    inference.admit(entry)
    tensors = inference.arrange([from_whole_body(body, entry)])
    return Envelope(inference, [], {}, all_binary=True), tensors


def _json_data(name: str, datatype: str, tensor: Tensor) -> object:
    if datatype == "BF16":
        raise _needs_binary(name, "is BF16")
    if datatype != "BYTES":
        return jsonable(tensor.ravel(), STRICT)
    try:
        return map_strings(tensor.ravel(), bytes.decode)
    except UnicodeError as error:
        raise _needs_binary(name, "holds bytes that are not UTF-8") from error


def _needs_binary(name: str, why: str) -> InvalidRequest:
    return InvalidRequest(
        f"Output {name!r} {why}, which JSON cannot carry. Set its parameter binary_data to true."
    )
