"""gRPC's `tensorflow.serving.ModelService`."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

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
from modelet.protocols.errors import GRPC_CODES
from modelet.protocols.routes import (
    Route,
    default_version,
    grpc_route,
)
from modelet.protocols.tensorflow import descriptions
from modelet.serving.catalog import Catalog
from modelet.transport.grpc.call import GrpcCall, StatusCode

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
_RELOAD_CODES = {
    **GRPC_CODES,
    _NotLoaded: StatusCode.UNKNOWN,
    _NoSuchVersion: StatusCode.FAILED_PRECONDITION,
}
_SERVICE = "/tensorflow.serving.ModelService"


def model_service(reload_config: Reload | None) -> list[Route]:
    return [
        grpc_route(f"{_SERVICE}/GetModelStatus", "status", "probe", _status),
        grpc_route(
            f"{_SERVICE}/HandleReloadConfigRequest",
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
