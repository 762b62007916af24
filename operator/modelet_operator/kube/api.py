"""The Kubernetes API, as plain dictionaries.

The generated client would turn each reply into models, which is slow and refuses fields that are
newer than the client.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from http import HTTPStatus

import aiohttp
from pydantic_core import from_json, to_json

from modelet_operator import metrics
from modelet_operator.kube.kinds import FIELD_MANAGER, POD, Key, Kind, Manifest

_TIMEOUT_SECONDS = 30.0
_WATCH_GRACE_SECONDS = 10
_PAGE_SIZE = 250
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

# Held for the length of a write. It gives the seconds within which the write must have ended.
WritePermit = Callable[[], AbstractAsyncContextManager[float]]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


API_FAILURES = (ApiError, aiohttp.ClientError, TimeoutError)


def _unconditional() -> AbstractAsyncContextManager[float]:
    return nullcontext(_TIMEOUT_SECONDS)


class Api:
    def __init__(
        self, session: aiohttp.ClientSession, server: str, *, permit: WritePermit = _unconditional
    ) -> None:
        self._session = session
        self._server = server.rstrip("/")
        self._permit = permit

    async def get(self, kind: Kind, key: Key, *, metadata_only: bool = False) -> Manifest | None:
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        try:
            return await self._call("GET", kind, kind.path(*key), headers=headers)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def listing(
        self, kind: Kind, namespace: str | None = None, selector: str | None = None
    ) -> tuple[list[Manifest], int]:
        """The objects, and the version to watch them from."""
        query = {"limit": str(_PAGE_SIZE), **_selecting(selector)}
        found: list[Manifest] = []
        while True:
            page = await self._call("GET", kind, kind.path(namespace), query=query)
            found += page["items"]
            if not page["metadata"].get("continue"):
                return found, int(page["metadata"]["resourceVersion"])
            query["continue"] = page["metadata"]["continue"]

    async def watch(
        self, kind: Kind, namespace: str | None, selector: str | None, *, since: int, seconds: int
    ) -> AsyncIterator[Manifest]:
        """The events of the next `seconds`."""
        query = {"watch": "true", "allowWatchBookmarks": "true", **_selecting(selector)}
        async with self._session.get(
            self._server + kind.path(namespace),
            params=query | {"resourceVersion": str(since), "timeoutSeconds": str(seconds)},
            timeout=aiohttp.ClientTimeout(total=seconds + _WATCH_GRACE_SECONDS),
        ) as response:
            if response.status >= HTTPStatus.BAD_REQUEST:
                raise ApiError(response.status, _error_message(await response.read()))
            rest = b""
            # aiohttp's own lines are too short for a large object.
            async for chunk in response.content.iter_any():
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    yield from_json(line)

    async def select(self, kind: Kind, key: Key, *, not_older_than: int) -> Sequence[Manifest]:
        """A service's objects, from the API server's memory. With no version named, it may decode
        every object of the namespace from etcd instead."""
        query = {
            "labelSelector": key.selector,
            "resourceVersion": str(not_older_than),
            "resourceVersionMatch": "NotOlderThan",
        }
        page = await self._call("GET", kind, kind.path(key.namespace), query=query)
        return tuple(page["items"])

    async def check_access(self, kind: Kind, namespace: str | None) -> None:
        await self._call("GET", kind, kind.path(namespace), query={"limit": "1"})

    async def create(self, kind: Kind, manifest: Manifest) -> Manifest:
        path = kind.path(manifest["metadata"]["namespace"])
        return await self._write("POST", kind, path, to_json(manifest))

    async def apply(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        return await self._write(
            "PATCH",
            kind,
            _path_of(kind, manifest),
            _json_for_yaml_parser(manifest),
            content_type="application/apply-patch+yaml",
            query={"force": "true", "fieldValidation": "Strict", **_dry(dry_run)},
        )

    async def merge(
        self, kind: Kind, observed: Manifest, patch: Manifest, *, dry_run: bool = False
    ) -> None:
        """Unlike `apply`, it replaces a list whole. Fails with a conflict on a changed object."""
        version = {"resourceVersion": observed["metadata"]["resourceVersion"]}
        await self._write(
            "PATCH",
            kind,
            _path_of(kind, observed),
            to_json(patch | {"metadata": patch.get("metadata", {}) | version}),
            content_type="application/merge-patch+json",
            query=_dry(dry_run),
        )

    async def patch(self, kind: Kind, observed: Manifest, parts: Mapping[str, object]) -> None:
        """Replaces whole parts, named by JSON pointers, with all that others have added to them."""
        # The UID cannot change, so naming it keeps this from a later object of the same name.
        parts = {"/metadata/uid": observed["metadata"]["uid"], **parts}
        steps = [{"op": "replace", "path": path, "value": value} for path, value in parts.items()]
        path, content_type = _path_of(kind, observed), "application/json-patch+json"
        await self._write("PATCH", kind, path, to_json(steps), content_type=content_type)

    async def scale(self, kind: Kind, key: Key, *, replicas: int) -> None:
        path, patch = f"{kind.path(*key)}/scale", to_json({"spec": {"replicas": replicas}})
        await self._write("PATCH", kind, path, patch, content_type="application/merge-patch+json")

    async def add_ephemeral_container(self, pod: Manifest, container: Manifest) -> None:
        path = f"{_path_of(POD, pod)}/ephemeralcontainers"
        patch = to_json({"spec": {"ephemeralContainers": [container]}})
        content_type = "application/strategic-merge-patch+json"
        await self._write("PATCH", POD, path, patch, content_type=content_type)

    async def replace(self, kind: Kind, manifest: Manifest) -> Manifest:
        """Fails with a conflict if the object has changed since it was read."""
        return await self._write("PUT", kind, _path_of(kind, manifest), to_json(manifest))

    async def replace_status(self, kind: Kind, manifest: Manifest) -> Manifest:
        """Fails with a conflict if the object has changed since it was read."""
        path = f"{_path_of(kind, manifest)}/status"
        return await self._write("PUT", kind, path, to_json(manifest))

    async def delete(self, kind: Kind, observed: Manifest) -> None:
        """Deletes that very object, and never a later one of the same name."""
        options = {"preconditions": {"uid": observed["metadata"]["uid"]}}
        try:
            await self._write("DELETE", kind, _path_of(kind, observed), to_json(options))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    async def _write(
        self,
        method: str,
        kind: Kind,
        path: str,
        body: bytes,
        *,
        content_type: str = "application/json",
        query: Mapping[str, str] | None = None,
    ) -> Manifest:
        # It must not land after our turn, whether it waits for a connection or in the API server.
        async with self._permit() as seconds, asyncio.timeout(seconds):
            options = {"fieldManager": FIELD_MANAGER, "timeout": f"{seconds:.3f}s", **(query or {})}
            headers = {"Content-Type": content_type}
            return await self._call(method, kind, path, query=options, headers=headers, body=body)

    async def _call(
        self,
        method: str,
        kind: Kind,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
    ) -> Manifest:
        code = "none"
        try:
            async with self._session.request(
                method,
                self._server + path,
                params=query,
                headers={"Accept": "application/json", **(headers or {})},
                data=body,
                timeout=aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS),
            ) as response:
                content = await response.read()
                code = str(response.status)
        finally:
            metrics.API_REQUESTS.labels(method, kind.plural, code).inc()
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(response.status, _error_message(content))
        reply: Manifest = from_json(content)
        return reply


def _path_of(kind: Kind, manifest: Manifest) -> str:
    return kind.path(manifest["metadata"]["namespace"], manifest["metadata"]["name"])


def _selecting(selector: str | None) -> dict[str, str]:
    return {"labelSelector": selector} if selector else {}


def _dry(dry_run: bool) -> dict[str, str]:
    return {"dryRun": "All"} if dry_run else {}


def _json_for_yaml_parser(manifest: Manifest) -> bytes:
    """YAML refuses raw control characters, and the surrogate pairs that JSON escapes emoji as."""
    text = json.dumps(manifest, ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _error_message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])
    except (ValueError, KeyError):
        return content.decode(errors="replace").strip()
