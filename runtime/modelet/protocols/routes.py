"""What a protocol declares: its routes, its errors, and its part of the OpenAPI document."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVarTuple

from google.protobuf.message import DecodeError

from modelet.errors import InvalidRequest, RequestError
from modelet.offload import joined, offload
from modelet.protocols import protobuf
from modelet.protocols.errors import GRPC_CODES, HTTP_CODES, StatusCodes
from modelet.protocols.openapi.operation import Operation
from modelet.protos import message, pool
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.grpc.call import GRPC, GrpcCall
from modelet.transport.http.call import HttpCall

ANY_METHOD = "*"

_Selector = TypeVarTuple("_Selector")

Call = HttpCall | GrpcCall
Answer = Callable[[Catalog, Any], Awaitable[bytes]]
"""Gives the reply's body, or raises a RequestError. It finds its model through `lease`."""

Kind = Literal["inference", "metadata", "page", "probe", "other"]
"""The first three are use of a service: they count as load, and wake it from zero.

Only inference may go to a canary. Only a probe needs no token, and the activator answers it.
"""


def _has_version_in_path(call: Call) -> bool:
    return "version" in call.params or "label" in call.params


@dataclass(frozen=True)
class Route:
    method: str
    """One of HTTP's, ANY_METHOD, or GRPC."""
    path: str
    """A pattern, whose named groups become `call.params`; or `/package.Service/Method`."""
    operation: str
    """Its name in metrics."""
    kind: Kind
    answer: Answer
    names_version: Callable[[Any], bool] = _has_version_in_path
    """A call that does is never given to a canary."""
    status_codes: StatusCodes | None = None
    """In place of the protocol's."""
    parse: Callable[[Any], Awaitable[None]] | None = None
    """What `names_version` needs to have been done."""


@dataclass(frozen=True)
class ProtocolSettings:
    tensorflow: TensorflowServing = field(default_factory=TensorflowServing)
    reload_config: Callable[[Any], None] | None = None
    """Applies a `ModelServerConfig` that came over gRPC. It blocks, and raises a StartupError."""


@dataclass(frozen=True)
class WireProtocol:
    name: str
    """In metrics. A request is not counted there if its route has no protocol's name."""
    routes: Sequence[Route]
    prefixes: tuple[str, ...] = ()
    no_route: Callable[[HttpCall, str | None], RequestError] | None = None
    """For a path under `prefixes` that no route has, or a wrong method. It gets the right one."""
    status_codes: StatusCodes = field(default_factory=lambda: HTTP_CODES)
    failure_status: int = 500
    """For an error that `status_codes` lacks, which is the model's fault or the server's."""
    error_body: Callable[[RequestError], object] = lambda error: {"error": str(error)}
    compresses: bool = False
    """Whether replies honour Accept-Encoding, and an unknown Content-Encoding is refused."""
    openapi: Callable[[ServedModel, bool], Iterable[Operation]] = lambda model, named: ()
    """A model's operations. Unless `named`, it is the model that answers paths that name none."""
    server_paths: Mapping[str, object] = field(default_factory=dict)
    """OpenAPI's path items for the routes that concern no model."""


def lease(call: Call, find: Callable[[*_Selector], ServedModel], *by: *_Selector) -> ServedModel:
    """The version that `find` gives. It stays loaded until the dispatcher has the reply."""
    while not (model := find(*by)).leases.acquire():
        continue  # It was replaced just now.
    call.model = model
    call.leases += (model.leases,)
    return model


class VersionId(NamedTuple):
    """What a probe leaves in `call.model`. It needs nothing loaded, as in the activator."""

    name: str
    version: int


def default_version(catalog: Catalog, name: str) -> VersionId | None:
    entry = catalog.entries.get(name)
    return VersionId(name, entry.default) if entry and entry.default is not None else None


def grpc_route(
    path: str,
    operation: str,
    kind: Kind,
    fill: Callable[[Catalog, GrpcCall], Awaitable[list[bytes] | None]],
    names_version: Callable[[Any], bool] = lambda request: False,
    status_codes: StatusCodes = GRPC_CODES,
) -> Route:
    """For a method in `modelet.protos`. `fill` reads `call.request`, and fills `call.reply`.

    It may give the reply's long fields as they go on the wire.
    """
    types = pool().FindMethodByName(path[1:].replace("/", "."))
    request_type = message(types.input_type.full_name)
    reply_type = message(types.output_type.full_name)

    async def parse(call: GrpcCall) -> None:
        try:
            call.request = await offload(protobuf.parse, request_type, call.body)
        except (DecodeError, UnicodeError):
            name = types.input_type.full_name
            raise InvalidRequest(f"The request is not a valid {name}.") from None

    async def answer(catalog: Catalog, call: GrpcCall) -> bytes:
        if call.request is None:
            await parse(call)
        call.reply = reply_type()
        fields = await fill(catalog, call)
        body: bytes = call.reply.SerializeToString()
        return await offload(joined, [body, *fields]) if fields else body

    return Route(
        GRPC,
        path,
        operation,
        kind,
        answer,
        lambda call: names_version(call.request),
        status_codes,
        parse,
    )
