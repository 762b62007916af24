"""Answers probes for a service that has no pod.

The protocols' own code does it, from a catalog of the versions that the route names. So the
replies are a pod's.
"""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import cast

from google.protobuf.message import DecodeError
from grpc import StatusCode

from modelet.errors import NotFound, QueueFull, RequestError
from modelet.forwarding.grpc import GrpcReply
from modelet.protocols.http import HttpCall
from modelet.protocols.json.codec import dump
from modelet.protocols.registry import http_protocols, rpc_services
from modelet.protocols.rpc import GrpcCall
from modelet.protos import message, pool
from modelet.serving.catalog import Catalog, Entry, VersionStatus
from modelet.serving.model import ServedModel
from modelet.spec.activator_api import Route
from modelet.spec.tensorflow import TensorflowServing

PAGES = {"/": "alive", "/healthz": "alive", "/readyz": "ready"}
RPC_SERVICES = {each.name: each for each in rpc_services(TensorflowServing(), reload_config=None)}
_PROTOCOLS = http_protocols(TensorflowServing())


def has_http_probe(path: str) -> bool:
    """A pod has /metrics and /status only on its admin port."""
    return path in PAGES or any(each.claims(path) for each in _PROTOCOLS)


def busy_status(path: str) -> int | None:
    """What a pod answers there when its queue is full."""
    return next((each.status_codes[QueueFull] for each in _PROTOCOLS if each.claims(path)), None)


async def answer_http(route: Route, call: HttpCall) -> bytes | None:
    """None, with the call as it was, if only a pod can tell."""
    if call.path in PAGES:
        return dump({"status": PAGES[call.path]})
    protocol = next(each for each in _PROTOCOLS if each.claims(call.path))
    trial = HttpCall(call.method, call.path, call.query, call.headers)
    try:
        body = await protocol.answer(_catalog(route.models), trial)
    except NotFound:
        return None
    except RequestError as error:
        call.reply_status = protocol.status_codes[type(error)]
        return dump({"error": str(error)})
    if trial.reply_status != 200:
        return None
    if trial.model:
        call.add_header(b"modelet-model-version", b"%d" % trial.model.version)
    return body


async def answer_grpc(route: Route, path: str, body: bytes) -> GrpcReply | None:
    """None if only a pod can tell."""
    _, service, name = path.split("/")
    method = RPC_SERVICES[service].methods[name]
    types = pool().FindServiceByName(service).methods_by_name[name]
    rpc = GrpcCall(message(types.input_type.full_name)(), message(types.output_type.full_name)())
    try:
        rpc.request.ParseFromString(body)
        await method.answer(_catalog(route.models), rpc)
    except DecodeError:
        cause = f"The request is not a valid {types.input_type.full_name}."
        return GrpcReply(StatusCode.INVALID_ARGUMENT, cause)
    except NotFound:
        return None
    except RequestError as error:
        return GrpcReply(method.status_codes[type(error)], str(error))
    if not rpc.model and name == "ModelReady":
        return None
    version = (("modelet-model-version", str(rpc.model.version)),) if rpc.model else ()
    return GrpcReply(StatusCode.OK, "", rpc.reply.SerializeToString(), version, version)


def _catalog(models: Mapping[str, Sequence[int]]) -> Catalog:
    catalog = Catalog()
    catalog.entries = {name: _entry(name, each) for name, each in models.items() if each}
    return catalog


def _entry(name: str, versions: Sequence[int]) -> Entry:
    # A probe asks a loaded version for nothing but its number.
    loaded = {each: cast(ServedModel, SimpleNamespace(version=each)) for each in versions}
    statuses = tuple(VersionStatus(each, "AVAILABLE") for each in sorted(loaded, reverse=True))
    return Entry(name, loaded, max(loaded), statuses=statuses)
