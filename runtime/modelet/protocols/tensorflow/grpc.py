"""gRPC's `tensorflow.serving.PredictionService` and `ModelService`."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from modelet.errors import (
    InvalidRequest,
    InvalidSpec,
    ModelNotFound,
    NotFound,
    QueueTimeout,
    RequestError,
    StartupError,
    UnknownSignature,
    Unsupported,
    VersionNotFound,
    listed,
)
from modelet.protocols.errors import GRPC_CODES, StatusCodes
from modelet.protocols.routes import Route, default_version, grpc_route, lease
from modelet.protocols.tensorflow import descriptions, inference
from modelet.protocols.tensorflow.lookup import find_model
from modelet.protos import message
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.grpc.call import GrpcCall, StatusCode

_PREDICTION_SERVICE = "/tensorflow.serving.PredictionService"
_MODEL_SERVICE = "/tensorflow.serving.ModelService"
_CODES = {**GRPC_CODES, QueueTimeout: StatusCode.RESOURCE_EXHAUSTED}
_PREDICT_CODES = {**_CODES, UnknownSignature: StatusCode.FAILED_PRECONDITION}

Reload = Callable[[Any], None]
"""Takes a `ModelServerConfig`, blocks until it is served, and may raise a StartupError."""


def prediction_service(settings: TensorflowServing) -> list[Route]:
    def method(
        name: str,
        operation: str,
        run: Callable[[ServedModel, Any, Any, TensorflowServing], Awaitable[list[bytes]]],
        codes: StatusCodes = _CODES,
        model_specs: Callable[[Any], Sequence[Any]] = lambda request: (request.model_spec,),
    ) -> Route:
        async def answer(catalog: Catalog, call: GrpcCall) -> list[bytes]:
            if not (specs := model_specs(call.request)):
                raise InvalidRequest("The request has no tasks, and so no model_spec.")
            model = lease(call, _find, catalog, specs[0])
            return await run(model, call.request, call.reply, settings)

        def names_version(request: Any) -> bool:
            return any(spec.WhichOneof("version_choice") for spec in model_specs(request))

        return grpc_route(
            f"{_PREDICTION_SERVICE}/{name}", operation, "inference", answer, names_version, codes
        )

    return [
        method("Predict", "predict", inference.predict, _PREDICT_CODES),
        method("Classify", "classify", inference.classify),
        method("Regress", "regress", inference.regress),
        method("MultiInference", "multi_inference", inference.multi_inference, _CODES, _task_specs),
        grpc_route(
            f"{_PREDICTION_SERVICE}/GetModelMetadata",
            "metadata",
            "metadata",
            _metadata,
            status_codes=_CODES,
        ),
    ]


def _find(catalog: Catalog, spec: Any) -> ServedModel:
    if not spec.name:
        raise InvalidRequest(f"model_spec.name is missing. Served here: {listed(catalog.entries)}.")
    version = spec.version.value if spec.HasField("version") else None
    label = spec.version_label if spec.HasField("version_label") else None
    return find_model(catalog, spec.name, version, label)


def _task_specs(request: Any) -> list[Any]:
    return [task.model_spec for task in request.tasks]


async def _metadata(catalog: Catalog, call: GrpcCall) -> None:
    if set(fields := call.request.metadata_field) != {"signature_def"}:
        raise InvalidRequest(
            f"metadata_field must hold 'signature_def' and no other, but has {listed(fields)}."
        )
    model = lease(call, _find, catalog, call.request.model_spec)
    inference.write_model_spec(model, "", call.reply.model_spec)
    definitions = descriptions.signature_defs(model)
    packed = message("tensorflow.serving.SignatureDefMap")(signature_def=definitions)
    call.reply.metadata["signature_def"].Pack(packed)


class _NotLoaded(RequestError):
    """A model of the new config did not become available."""


class _NoSuchVersion(RequestError):
    pass


_RELOAD_ERRORS: dict[type[StartupError], type[RequestError]] = {
    InvalidSpec: InvalidRequest,
    ModelNotFound: NotFound,
    VersionNotFound: _NoSuchVersion,
}
_RELOAD_CODES = {
    **GRPC_CODES,
    _NotLoaded: StatusCode.UNKNOWN,
    _NoSuchVersion: StatusCode.FAILED_PRECONDITION,
}


def model_service(reload_config: Reload | None) -> list[Route]:
    return [
        grpc_route(f"{_MODEL_SERVICE}/GetModelStatus", "status", "probe", _status),
        grpc_route(
            f"{_MODEL_SERVICE}/HandleReloadConfigRequest",
            "reload_config",
            "metadata",
            partial(_reload, reload_config),
            status_codes=_RELOAD_CODES,
        ),
    ]


async def _status(catalog: Catalog, call: GrpcCall) -> None:
    if not call.request.HasField("model_spec"):
        raise InvalidRequest("model_spec is missing. Set its name.")
    spec = call.request.model_spec
    version = spec.version.value if spec.HasField("version") else None
    # As in TensorFlow Serving, a label is not read.
    statuses = catalog.statuses(spec.name, version)
    call.model = default_version(catalog, spec.name)
    call.reply.CopyFrom(descriptions.status(statuses))


async def _reload(reload_config: Reload | None, catalog: Catalog, call: GrpcCall) -> None:
    if reload_config is None:
        raise Unsupported(
            "Only `modelet tensorflow-model-server` takes a new config over gRPC. To change this "
            "server's models, change its InferenceService."
        )
    config = call.request.config
    if not config.HasField("model_config_list"):
        raise InvalidRequest("config must hold a model_config_list.")
    try:
        await asyncio.to_thread(reload_config, config)
    except StartupError as error:
        raise _RELOAD_ERRORS.get(type(error), _NotLoaded)(str(error)) from error
    call.reply.status.SetInParent()
