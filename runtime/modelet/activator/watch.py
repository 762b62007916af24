"""Keeps a copy of the EndpointSlices that concern InferenceServices."""

import asyncio
import json
import logging
import os
import ssl
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import httpx

from modelet.activator.slices import Slice, read_slice
from modelet.errors import StartupError
from modelet.spec.group import NAME_LABEL

logger = logging.getLogger(__name__)

PAGE_SIZE = 250
# The server is asked to end each watch this soon, so a longer silence is a dead connection. No
# held request sees its pod until that is noticed.
WATCH_SECONDS = 15
PATIENCE_SECONDS = 5
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 2.0

_Key = tuple[str, str]


def api_client(account: Path) -> httpx.AsyncClient:
    """Logs in as the pod's service account, whose folder holds `token` and `ca.crt`."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not port:
        raise StartupError(
            "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT are not set. The activator runs "
            "in a pod: install the chart."
        )
    try:
        (account / "token").read_bytes()
        trust = ssl.create_default_context(cafile=account / "ca.crt")
    except OSError as error:
        raise StartupError(
            f"Cannot read token and ca.crt in {account}: {error.strerror}. "
            "Set automountServiceAccountToken on the activator's pod."
        ) from error
    # As in Python before 3.13. The authorities of older clusters lack a key identifier.
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT

    def authorize(request: httpx.Request) -> httpx.Request:
        # Read for each request, as the kubelet replaces it.
        request.headers["Authorization"] = f"Bearer {(account / 'token').read_text().strip()}"
        return request

    return httpx.AsyncClient(
        base_url=httpx.URL(scheme="https", host=host, port=int(port)),
        auth=authorize,
        verify=trust,
        trust_env=False,  # A proxy that is injected into every pod is for the world outside.
        limits=httpx.Limits(max_connections=None),  # Each namespace's watch takes one.
    )


class _ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"The API server answered {code}: {message:.300}")
        self.code = code


class SliceWatch:
    """Of one namespace, or of all. While the API server is away, `slices` stays as it was."""

    def __init__(
        self, client: httpx.AsyncClient, namespace: str | None, on_change: Callable[[], None]
    ) -> None:
        self.slices: dict[_Key, Slice] = {}
        self.has_listed = False
        self.is_forbidden = False
        self._client = client
        self._on_change = on_change
        self._where = f"namespace {namespace}" if namespace else "all namespaces"
        scope = f"/namespaces/{namespace}" if namespace else ""
        self._path = f"/apis/discovery.k8s.io/v1{scope}/endpointslices"
        self._version: str | None = None
        self._warning: str | None = None

    async def run(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                if self._version is None:
                    await self._list()
                await self._watch()
            except (httpx.TransportError, OSError) as error:
                self._warn(f"{type(error).__name__} {error}".strip())
            except (_ApiError, httpx.HTTPError, ValueError, LookupError) as error:
                self._start_over(error)
            if time.monotonic() - started > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            else:
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    async def _list(self) -> None:
        found: dict[_Key, Slice] = {}
        query: dict[str, str | int] = {"labelSelector": NAME_LABEL, "limit": PAGE_SIZE}
        while True:
            reply = await self._client.get(self._path, params=query, timeout=WATCH_SECONDS)
            await _require_success(reply)
            page = reply.json()
            for document in page["items"] or ():
                _keep(found, document)
            if not (rest := page["metadata"].get("continue")):
                break
            query["continue"] = rest
        self.slices, self._version = found, page["metadata"]["resourceVersion"]
        self.has_listed = True
        self._on_change()

    async def _watch(self) -> None:
        query = {
            "labelSelector": NAME_LABEL,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": WATCH_SECONDS,
        }
        timeout = httpx.Timeout(PATIENCE_SECONDS, read=WATCH_SECONDS + PATIENCE_SECONDS)
        async with self._client.stream("GET", self._path, params=query, timeout=timeout) as reply:
            await _require_success(reply)
            if self._warning:
                logger.info("Watching the EndpointSlices of %s again.", self._where)
                self._warning = None
            async for line in _lines(reply):
                event = json.loads(line)
                self._apply(event["type"], event["object"])

    def _apply(self, kind: str, document: dict[str, Any]) -> None:
        if kind == "ERROR":
            raise _ApiError(document["code"], document.get("message", ""))
        self._version = document["metadata"]["resourceVersion"]
        if kind != "BOOKMARK":
            self.slices.pop(_key(document), None)
            if kind != "DELETED":
                _keep(self.slices, document)
            self._on_change()

    def _start_over(self, error: Exception) -> None:
        self._version = None
        code = error.code if isinstance(error, _ApiError) else None
        if code == httpx.codes.FORBIDDEN:
            self.is_forbidden = True
            self._on_change()
        if code != httpx.codes.GONE:  # Which only says that our version is too old to go on from.
            self._warn(str(error))

    def _warn(self, cause: str) -> None:
        if cause != self._warning:
            logger.warning(
                "Cannot watch the EndpointSlices of %s, so ports and pods stay as last seen. %s",
                *(self._where, cause),
            )
        self._warning = cause


def _key(document: dict[str, Any]) -> _Key:
    return document["metadata"]["namespace"], document["metadata"]["name"]


def _keep(slices: dict[_Key, Slice], document: dict[str, Any]) -> None:
    if kept := read_slice(document):
        slices[_key(document)] = kept


async def _require_success(reply: httpx.Response) -> None:
    if not reply.is_success:
        await reply.aread()
        raise _ApiError(reply.status_code, reply.text)


async def _lines(reply: httpx.Response) -> AsyncIterator[bytes]:
    """httpx's own also splits at characters that JSON allows in a string, such as U+0085."""
    rest = b""
    async for chunk in reply.aiter_bytes():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line
