"""gRPC's `tensorflow.serving.ModelService`."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from grpc import StatusCode

from modelet.errors import (
    InvalidRequest,
    InvalidSpec,
    ModelNotFound,
    NotFound,
    RequestError,
    StartupError,
    Unsupported,
    VersionNotFound,
)
from modelet.protocols.rpc import STATUS_CODES, GrpcCall, RpcMethod, RpcService
from modelet.protocols.tensorflow import PROTOCOL, descriptions
from modelet.serving.catalog import Catalog

Reload = Callable[[Any], None]
"""Takes a `ModelServerConfig`, blocks until it is served, and may raise a StartupError."""


class _NotLoaded(RequestError):
    """A model of the new config did not become available."""


class _NoSuchVersion(RequestError):
    pass


_RELOAD_ERRORS: dict[type[StartupError], type[RequestError]] = {
    InvalidSpec: InvalidRequest,
    ModelNotFound: NotFound,
    VersionNotFound: _NoSuchVersion,
}


def model_service(reload_config: Reload | None) -> RpcService:
    methods = {
        "GetModelStatus": RpcMethod("status", _status, STATUS_CODES),
        "HandleReloadConfigRequest": RpcMethod(
            "reload_config",
            partial(_reload, reload_config),
            {
                **STATUS_CODES,
                _NotLoaded: StatusCode.UNKNOWN,
                _NoSuchVersion: StatusCode.FAILED_PRECONDITION,
            },
        ),
    }
    return RpcService("tensorflow.serving.ModelService", PROTOCOL, methods)


async def _status(catalog: Catalog, rpc: GrpcCall) -> None:
    if not rpc.request.HasField("model_spec"):
        raise InvalidRequest("model_spec is missing. Set its name.")
    spec = rpc.request.model_spec
    version = spec.version.value if spec.HasField("version") else None
    # As in TensorFlow Serving, a label is not read.
    statuses = catalog.statuses(spec.name, version)
    rpc.model = catalog.get(spec.name)
    rpc.reply.CopyFrom(descriptions.status(statuses))


async def _reload(reload_config: Reload | None, catalog: Catalog, rpc: GrpcCall) -> None:
    if reload_config is None:
        raise Unsupported(
            "Only `modelet tensorflow-model-server` takes a new config over gRPC. To change this "
            "server's models, change its InferenceService."
        )
    config = rpc.request.config
    if not config.HasField("model_config_list"):
        raise InvalidRequest("config must hold a model_config_list.")
    try:
        await asyncio.to_thread(reload_config, config)
    except StartupError as error:
        raise _RELOAD_ERRORS.get(type(error), _NotLoaded)(str(error)) from error
    rpc.reply.status.SetInParent()
