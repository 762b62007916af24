"""What answers the records again: a model that is loaded here, or a running service."""

import asyncio
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from ssl import SSLContext
from typing import Any, Protocol
from urllib.parse import quote

import httpx

from modelet.cli.models import load
from modelet.cli.score.remote import SILENT_SECONDS, RemoteService, base_url, token_advice
from modelet.cli.score.retries import Patient
from modelet.cli.score.service import Refused, Request
from modelet.cli.target import Target
from modelet.errors import ModeletError, listed
from modelet.gate.replay.run import Outcome, judge, names_version, replay_here, require_no_state
from modelet.protocols.captures import CapturedRequest
from modelet.protocols.classes import ClassOutputs, in_document
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.protocols.table import RouteTable
from modelet.serving.catalog import Catalog, Entry
from modelet.spec.checks import Tolerance
from modelet.spec.pod_api import GRPC_PORT, HTTP_PORT
from modelet.storage.remote import CONNECT_SECONDS
from modelet.storage.stores.ca_bundle import tls_context
from modelet.transport.grpc.call import GRPC, StatusCode
from modelet.transport.grpc.channel import Channel, GrpcReply
from modelet.transport.grpc.exchanges import CallFailed

_IN_QUERY = "%&=+/:@!$'()*,;?"
_AS_HTTP = {StatusCode.UNAVAILABLE: 503, StatusCode.NOT_FOUND: 404, StatusCode.UNAUTHENTICATED: 401}


class Answerer(Protocol):
    table: RouteTable
    concurrency: int

    def has(self, model: str) -> bool: ...

    async def replay(self, record: CapturedRequest) -> Outcome | None:
        """None if the record names a version or a label that is not there."""

    async def close(self) -> None: ...


def is_service_url(target: str) -> bool:
    """A model at a URL is one file, so its URL has a suffix or a query."""
    if not target.startswith(("http://", "https://")) or "?" in target:
        return False
    return not PurePosixPath(base_url(target, "TARGET").path).suffix


class Here:
    concurrency = 1  # More could fill its queue, and be refused.

    def __init__(
        self, target: Target, recorded: Collection[str], margins: Mapping[str, float]
    ) -> None:
        """A lone model stands in for the one that was `recorded`, whatever its own name."""
        loaded, self._margins = load(target), margins
        self.table = route_table(ProtocolSettings(target.tensorflow))
        self._models, entries = list(loaded.versions()), loaded.entries
        if entries.keys().isdisjoint(recorded):
            if len(entries) > 1 or len(recorded) > 1:
                remedy = "Pick one with --model." if len(entries) == 1 else "Rename a model."
                raise ModeletError(
                    f"The records are of {listed(recorded)}, but the target has "
                    f"{listed(entries)}. {remedy}"
                )
            entries = dict(zip(recorded, entries.values(), strict=True))
        # One for each, so that a route which names no model reaches the one that answered it.
        self._catalogs = {name: Catalog(_patient(name, each)) for name, each in entries.items()}

    def has(self, model: str) -> bool:
        return model in self._catalogs

    async def replay(self, record: CapturedRequest) -> Outcome | None:
        catalog = self._catalogs[record.model]
        require_no_state(record.model, catalog.first.has_state)
        own = replay.tolerance.as_written() if (replay := catalog.first.source.spec.replay) else {}
        tolerance = Tolerance.parse({**own, **self._margins})
        return await replay_here(record, self.table, catalog, tolerance)

    async def close(self) -> None:
        for model in self._models:
            model.close()


def _patient(name: str, entry: Entry) -> Entry:
    """No caller waits here, so a busy machine must not make a request fail."""
    loaded = {version: each.for_self_test() for version, each in entry.loaded.items()}
    return replace(entry, name=name, loaded=loaded)


class There:
    concurrency = 8

    def __init__(
        self, url: str, grpc_url: str | None, token_file: Path | None, tolerance: Tolerance
    ) -> None:
        self.table = route_table(ProtocolSettings())
        self._http = RemoteService(url, "", token_file, self.concurrency, flag="TARGET")
        own = base_url(url, "TARGET")
        own = own.copy_with(port=GRPC_PORT) if own.port == HTTP_PORT else own
        self._grpc_url = base_url(grpc_url, "--grpc-url") if grpc_url else own
        self._channel: Channel | None = None
        self._has_grpc = False
        self._tolerance = tolerance
        self._patient = Patient(self._send)
        self._outputs: dict[str, asyncio.Task[Any]] = {}

    def has(self, model: str) -> bool:
        return True  # If it has not, its callers' requests now fail.

    async def replay(self, record: CapturedRequest) -> Outcome | None:
        if record.model not in self._outputs:
            self._outputs[record.model] = asyncio.create_task(self._read_outputs(record.model))
        document = await self._outputs[record.model]
        if ".." in record.path.split("/"):  # A client would resolve it, to any path of the host.
            return Outcome(record, error="Its path has '..', so it was not sent.")
        call, query = record.as_call(), quote(record.query.encode("latin-1"), safe=_IN_QUERY)
        headers = {name.decode(): value for name, value in call.headers.items()}
        request = Request(record.method, record.path, query, "", bytes(call.body), headers)
        try:
            reply = await self._patient.send(request)
        except Refused as error:
            if error.status == 401:
                raise
            if error.status == 404 and await names_version(record, self.table):
                return None
            return Outcome(record, error=str(error))
        describe = partial(in_document, document) if document else lambda _: ClassOutputs()
        return judge(record, reply, self.table, describe, self._tolerance)

    async def close(self) -> None:
        await self._http.close()
        if self._channel:
            self._channel.close()

    async def _read_outputs(self, name: str) -> Any:
        """None from a server that does not tell, whose answers are all held to the tolerance."""
        try:
            document = json.loads(
                await self._patient.send(Request("GET", f"/v1/models/{name}/outputs"))
            )
            has_state = document["hasState"]
        except Refused as error:
            if error.status == 401:
                raise
            return None
        except (ValueError, KeyError, TypeError):
            return None
        require_no_state(name, has_state)
        return document

    async def _send(self, request: Request) -> bytes:
        if request.method != GRPC:
            return await self._http.send(request)
        self._channel = self._channel or _channel_to(self._grpc_url)
        token = self._http.token
        metadata = [(b"authorization", f"Bearer {token}".encode())] if token else []
        try:
            reply = await self._channel.call(request.path, request.body, metadata, SILENT_SECONDS)
        except CallFailed as error:
            reply = GrpcReply(StatusCode.UNAVAILABLE, f"The gRPC call failed: {error}")
        # Each reply of Modelet's has this, so a busy server can be told from a wrong address.
        self._has_grpc |= reply.code is not StatusCode.UNAVAILABLE or bool(reply.trailing)
        if not self._has_grpc:
            raise ModeletError(
                f"Some records are of gRPC calls, but {self._grpc_url.netloc.decode()} takes none. "
                "Give the service's address for gRPC with --grpc-url."
            )
        if reply.code is not StatusCode.OK:
            status = _AS_HTTP.get(reply.code, 500)
            raise Refused(status, (reply.details or reply.code) + token_advice(status))
        return reply.body


def _channel_to(url: httpx.URL) -> Channel:
    tls = _tls_for_grpc if url.scheme == "https" else None
    host, port = url.raw_host.decode(), url.port or (443 if tls else 80)
    return Channel(host, port, tls, connect_seconds=CONNECT_SECONDS, idle_seconds=SILENT_SECONDS)


def _tls_for_grpc() -> SSLContext:
    context = tls_context()
    context.set_alpn_protocols(["h2"])
    return context
