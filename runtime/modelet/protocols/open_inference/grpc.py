"""`inference.GRPCInferenceService`."""

from collections.abc import Sequence
from operator import methodcaller
from typing import Any

import numpy as np
from google.protobuf.json_format import ParseDict

from modelet.budget import take
from modelet.errors import InvalidRequest, NotFound, listed
from modelet.offload import PIECE_BYTES, offload
from modelet.protocols.open_inference import documents
from modelet.protocols.open_inference.inference import MAX_REMEMBERED_BYTES, Inference, Parameters
from modelet.protocols.open_inference.lookup import find_model, find_ready
from modelet.protocols.open_inference.raw import from_flat, from_raw, to_raw
from modelet.protocols.open_inference.tables import start_inference
from modelet.protocols.protobuf import numbers, record
from modelet.protocols.routes import (
    Route,
    grpc_route,
    lease,
)
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Input
from modelet.tensors import STRING, Tensor
from modelet.transport.grpc.call import GrpcCall
from modelet.values import MAX_RANK, strings

_SERVICE = "/inference.GRPCInferenceService"
_serialise = methodcaller("SerializeToString")
# The field of InferTensorContents for each datatype that has one, and the type of its values.
_FIELDS: dict[str, tuple[str, Any]] = {
    "BOOL": ("bool_contents", np.bool_),
    **dict.fromkeys(("INT8", "INT16", "INT32"), ("int_contents", np.int32)),
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), ("uint_contents", np.uint32)),
    "INT64": ("int64_contents", np.int64),
    "UINT64": ("uint64_contents", np.uint64),
    "FP32": ("fp32_contents", np.float32),
    "FP64": ("fp64_contents", np.float64),
    "BYTES": ("bytes_contents", STRING),
}


async def _infer(catalog: Catalog, call: GrpcCall) -> list[bytes]:
    request, reply = call.request, call.reply
    model = lease(call, find_model, catalog, request.model_name, request.model_version)
    model.require_room()
    inference, tensors = await offload(_read, model, request, reply, len(call.body))
    results = await inference.run(model, tensors)
    return await offload(_write, model, inference, results, reply)


def _write(model: ServedModel, inference: Inference, results: Tensors, reply: Any) -> list[bytes]:
    outputs, fields = inference.present(model, results), list[bytes]()
    contents = [to_raw(tensor) for _, _, tensor in outputs]
    for (name, datatype, tensor), pieces in zip(outputs, contents, strict=True):
        output = reply.outputs.add(name=name, datatype=datatype, shape=tensor.shape)
        if content_type := inference.content_type(datatype):
            output.parameters["content_type"].string_param = content_type
        if len(pieces) == 1 and not fields and len(pieces[0]) <= PIECE_BYTES:
            reply.raw_output_contents.append(pieces[0])
        else:
            fields += record(reply, "raw_output_contents", pieces)
    return fields


def _names_version(request: Any) -> bool:
    return bool(request.model_version)


def _read(model: ServedModel, request: Any, reply: Any, size: int) -> tuple[Inference, Tensors]:
    take(size + 4 * len(request.id))  # Its fields are copied as they are read.
    reply.model_name, reply.model_version, reply.id = model.name, str(model.version), request.id
    if not (raw := request.raw_input_contents[:]):
        inference, inputs = _check(model, request)
        return inference, inference.arrange(
            [
                from_flat(_typed_values(given, entry), entry, shape)
                for given, (entry, shape) in zip(request.inputs, inputs, strict=True)
            ]
        )
    # The rest is the same in each of a client's requests, so it is checked once.
    spelling = None
    if size - sum(map(len, raw)) <= MAX_REMEMBERED_BYTES:
        named = [*request.inputs, *request.outputs]
        options = repr(_parameters(request)) if request.parameters else ""
        spelling = (len(raw), len(request.inputs), options, *map(_serialise, named))
    if spelling is None or (checked := model.cache.get(spelling)) is None:
        _check_raw_count(request.inputs, len(raw))
        checked = _check(model, request)
        if spelling:
            model.cache.keep(spelling, checked)
    inference, inputs = checked
    tensors = [from_raw(each, *given) for each, given in zip(raw, inputs, strict=True)]
    return inference, inference.arrange(tensors)


def _check(model: ServedModel, request: Any) -> tuple[Inference, list[tuple[Input, list[int]]]]:
    announced = ((given.name, given.datatype) for given in request.inputs)
    inference = start_inference(model, _parameters(request), announced)
    inputs = []
    for given in request.inputs:
        shape = given.shape[: MAX_RANK + 1]
        entry = inference.expect(given.name, given.datatype, shape, _parameters(given))
        inputs.append((entry, shape))
    for output in request.outputs:
        inference.ask_for(output.name, _parameters(output))
    return inference, inputs


def _check_raw_count(inputs: Sequence[Any], count: int) -> None:
    if count != len(inputs) or any(each.contents.ListFields() for each in inputs):
        raise InvalidRequest(
            "raw_input_contents needs one entry for each input, and then no input may have "
            f"contents. It has {count}, for {len(inputs)} inputs."
        )


def _typed_values(given: Any, entry: Input) -> Tensor:
    if given.datatype not in _FIELDS:
        raise InvalidRequest(f"{entry.title} is {given.datatype}, so use raw_input_contents.")
    field, carrier = _FIELDS[given.datatype]
    if others := [each.name for each, _ in given.contents.ListFields() if each.name != field]:
        raise InvalidRequest(
            f"{entry.title} is {given.datatype}, which goes in {field}, but has {listed(others)}."
        )
    sent = getattr(given.contents, field)
    values = strings(sent, len(sent), entry.title) if carrier is STRING else numbers(sent, carrier)
    if values.dtype == entry.spec.dtype:
        return values
    narrowed = values.astype(entry.spec.dtype)
    if (wrapped := values[narrowed != values]).size:
        raise InvalidRequest(f"{entry.title} is {given.datatype}, which cannot hold {wrapped[0]}.")
    return narrowed


def _parameters(holder: Any) -> Parameters:
    return {
        key: value for key in holder.parameters for _, value in holder.parameters[key].ListFields()
    }


async def _server_live(catalog: Catalog, call: GrpcCall) -> None:
    call.reply.live = catalog.is_alive


async def _server_ready(catalog: Catalog, call: GrpcCall) -> None:
    call.reply.ready = catalog.is_ready


async def _server_metadata(catalog: Catalog, call: GrpcCall) -> None:
    ParseDict(documents.server_metadata(), call.reply)


async def _model_ready(catalog: Catalog, call: GrpcCall) -> None:
    try:
        call.model = find_ready(catalog, call.request.name, call.request.version)
    except NotFound:
        return
    call.reply.ready = True


async def _model_metadata(catalog: Catalog, call: GrpcCall) -> None:
    model = lease(call, find_model, catalog, call.request.name, call.request.version)
    one_version = bool(call.request.version)
    ParseDict(documents.model_metadata(catalog, model, one_version=one_version), call.reply)


async def _model_config(catalog: Catalog, call: GrpcCall) -> None:
    model = lease(call, find_model, catalog, call.request.name, call.request.version)
    ParseDict(documents.model_config(model), call.reply.config)


async def _index(catalog: Catalog, call: GrpcCall) -> None:
    if call.request.repository_name:
        raise InvalidRequest("There is one repository, so leave repository_name empty.")
    for row in documents.repository_index(catalog, only_ready=call.request.ready):
        call.reply.models.add(**row)


async def _load(catalog: Catalog, call: GrpcCall) -> None:
    raise documents.no_model_control("load", call.request.model_name)


async def _unload(catalog: Catalog, call: GrpcCall) -> None:
    raise documents.no_model_control("unload", call.request.model_name)


def inference_service() -> list[Route]:
    return [
        grpc_route(f"{_SERVICE}/ServerLive", "health", "probe", _server_live),
        grpc_route(f"{_SERVICE}/ServerReady", "health", "probe", _server_ready),
        grpc_route(f"{_SERVICE}/ServerMetadata", "server_metadata", "metadata", _server_metadata),
        grpc_route(f"{_SERVICE}/ModelReady", "ready", "probe", _model_ready),
        grpc_route(f"{_SERVICE}/ModelMetadata", "metadata", "metadata", _model_metadata),
        grpc_route(f"{_SERVICE}/ModelConfig", "config", "metadata", _model_config),
        grpc_route(f"{_SERVICE}/ModelInfer", "infer", "inference", _infer, _names_version),
        grpc_route(f"{_SERVICE}/RepositoryIndex", "index", "metadata", _index),
        grpc_route(f"{_SERVICE}/RepositoryModelLoad", "load", "metadata", _load),
        grpc_route(f"{_SERVICE}/RepositoryModelUnload", "unload", "metadata", _unload),
    ]
