"""gRPC's `tensorflow.serving.PredictionService`."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from modelet.errors import InvalidRequest, QueueTimeout, UnknownSignature, listed
from modelet.protocols.errors import GRPC_CODES, StatusCodes
from modelet.protocols.routes import Route, grpc_route, lease
from modelet.protocols.tensorflow import descriptions, inference
from modelet.protocols.tensorflow.lookup import find_model
from modelet.protos import message
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.grpc.call import GrpcCall, StatusCode

_SERVICE = "/tensorflow.serving.PredictionService"
_CODES = {**GRPC_CODES, QueueTimeout: StatusCode.RESOURCE_EXHAUSTED}
_PREDICT_CODES = {**_CODES, UnknownSignature: StatusCode.FAILED_PRECONDITION}


def prediction_service(settings: TensorflowServing) -> list[Route]:
    def method(
        name: str,
        operation: str,
        run: Callable[[ServedModel, Any, Any, TensorflowServing], Awaitable[None]],
        codes: StatusCodes = _CODES,
        model_specs: Callable[[Any], Sequence[Any]] = lambda request: (request.model_spec,),
    ) -> Route:
        async def answer(catalog: Catalog, call: GrpcCall) -> None:
            if not (specs := model_specs(call.request)):
                raise InvalidRequest("The request has no tasks, and so no model_spec.")
            model = lease(call, _find, catalog, specs[0])
            await run(model, call.request, call.reply, settings)

        def names_version(request: Any) -> bool:
            return any(spec.WhichOneof("version_choice") for spec in model_specs(request))

        return grpc_route(
            f"{_SERVICE}/{name}", operation, "inference", answer, names_version, codes
        )

    return [
        method("Predict", "predict", inference.predict, _PREDICT_CODES),
        method("Classify", "classify", inference.classify),
        method("Regress", "regress", inference.regress),
        method("MultiInference", "multi_inference", inference.multi_inference, _CODES, _task_specs),
        grpc_route(
            f"{_SERVICE}/GetModelMetadata", "metadata", "metadata", _metadata, status_codes=_CODES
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
