"""gRPC's `tensorflow.serving.PredictionService`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from grpc import StatusCode

from modelet.errors import InvalidRequest, QueueTimeout, RequestError, UnknownSignature, listed
from modelet.protocols.rpc import STATUS_CODES, GrpcCall, RpcMethod, RpcService
from modelet.protocols.tensorflow import PROTOCOL, descriptions, inference
from modelet.protocols.tensorflow.lookup import find_model
from modelet.protos import message
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing

_CODES = {**STATUS_CODES, QueueTimeout: StatusCode.RESOURCE_EXHAUSTED}
_PREDICT_CODES = {**_CODES, UnknownSignature: StatusCode.FAILED_PRECONDITION}


def prediction_service(settings: TensorflowServing) -> RpcService:
    def method(
        operation: str,
        call: Callable[[ServedModel, Any, Any, TensorflowServing], Awaitable[None]],
        codes: Mapping[type[RequestError], StatusCode] = _CODES,
        model_specs: Callable[[Any], Sequence[Any]] = lambda request: (request.model_spec,),
    ) -> RpcMethod:
        async def answer(catalog: Catalog, rpc: GrpcCall) -> None:
            if not (specs := model_specs(rpc.request)):
                raise InvalidRequest("The request has no tasks, and so no model_spec.")
            rpc.model = _find(catalog, specs[0])
            await call(rpc.model, rpc.request, rpc.reply, settings)

        def names_no_version(request: Any) -> bool:
            return not any(spec.WhichOneof("version_choice") for spec in model_specs(request))

        return RpcMethod(operation, answer, codes, names_no_version)

    methods = {
        "Predict": method("predict", inference.predict, _PREDICT_CODES),
        "Classify": method("classify", inference.classify),
        "Regress": method("regress", inference.regress),
        "MultiInference": method("multi_inference", inference.multi_inference, _CODES, _task_specs),
        "GetModelMetadata": RpcMethod("metadata", _metadata, _CODES),
    }
    return RpcService("tensorflow.serving.PredictionService", PROTOCOL, methods)


def _find(catalog: Catalog, spec: Any) -> ServedModel:
    if not spec.name:
        raise InvalidRequest(f"model_spec.name is missing. Served here: {listed(catalog.entries)}.")
    version = spec.version.value if spec.HasField("version") else None
    label = spec.version_label if spec.HasField("version_label") else None
    return find_model(catalog, spec.name, version, label)


def _task_specs(request: Any) -> list[Any]:
    return [task.model_spec for task in request.tasks]


async def _metadata(catalog: Catalog, rpc: GrpcCall) -> None:
    if set(fields := rpc.request.metadata_field) != {"signature_def"}:
        raise InvalidRequest(
            f"metadata_field must hold 'signature_def' and no other, but has {listed(fields)}."
        )
    rpc.model = _find(catalog, rpc.request.model_spec)
    inference.write_model_spec(rpc.model, "", rpc.reply.model_spec)
    definitions = descriptions.signature_defs(rpc.model)
    packed = message("tensorflow.serving.SignatureDefMap")(signature_def=definitions)
    rpc.reply.metadata["signature_def"].Pack(packed)
