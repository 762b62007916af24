"""The Kubernetes API, as plain dictionaries. Every read is of the present, never of a cache."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from kubernetes.aio.client import ApiClient

from modelet_operator.kinds import Kind, Manifest
from modelet_operator.names import Key

FIELD_MANAGER = "modelet-operator"

_TIMEOUT_SECONDS = 30
_PAGE_SIZE = 250
_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, client: ApiClient) -> None:
        self._client = client

    async def get(self, kind: Kind, key: Key, *, metadata_only: bool = False) -> Manifest | None:
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        try:
            return await self._call("GET", kind.path(*key), headers=headers)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def list(
        self, kind: Kind, namespace: str | None = None, *, selector: str = ""
    ) -> list[Manifest]:
        # A limit beside a selector would make the API server walk etcd instead of its cache.
        query = {"labelSelector": selector} if selector else {"limit": str(_PAGE_SIZE)}
        found: list[Manifest] = []
        while True:
            page = await self._call("GET", kind.path(namespace), query=query)
            found += page["items"]
            if not page["metadata"].get("continue"):
                return found
            query["continue"] = page["metadata"]["continue"]

    async def check_access(self, kind: Kind) -> None:
        await self._call("GET", kind.path(), query={"limit": "1"})

    async def create(self, kind: Kind, manifest: Manifest) -> Manifest:
        return await self._call("POST", kind.path(manifest["metadata"]["namespace"]), body=manifest)

    async def apply(self, kind: Kind, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        query = {"fieldManager": FIELD_MANAGER, "force": "true", "fieldValidation": "Strict"}
        return await self._call(
            "PATCH",
            _path_of(kind, manifest),
            query=query | ({"dryRun": "All"} if dry_run else {}),
            # With a charset, the client sends the bytes as they are.
            headers={"Content-Type": "application/apply-patch+yaml; charset=utf-8"},
            body=_json_for_yaml_parser(manifest),
        )

    async def merge(
        self, kind: Kind, observed: Manifest, patch: Manifest, *, dry_run: bool = False
    ) -> None:
        """Unlike `apply`, it replaces a list whole. Fails with a conflict on a changed object."""
        version = {"resourceVersion": observed["metadata"]["resourceVersion"]}
        await self._call(
            "PATCH",
            _path_of(kind, observed),
            query={"fieldManager": FIELD_MANAGER} | ({"dryRun": "All"} if dry_run else {}),
            headers={"Content-Type": "application/merge-patch+json"},
            body=patch | {"metadata": patch.get("metadata", {}) | version},
        )

    async def replace_status(self, kind: Kind, manifest: Manifest) -> None:
        """Fails with a conflict if the object has changed since it was read."""
        path = f"{_path_of(kind, manifest)}/status"
        await self._call("PUT", path, query={"fieldManager": FIELD_MANAGER}, body=manifest)

    async def delete(self, kind: Kind, observed: Manifest) -> None:
        """Deletes that very object, and never a later one of the same name."""
        options = {"preconditions": {"uid": observed["metadata"]["uid"]}}
        try:
            await self._call("DELETE", _path_of(kind, observed), body=options)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise

    async def _call(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Manifest | bytes | None = None,
    ) -> Manifest:
        # The generated methods would turn each reply into models, which is slow and refuses
        # fields that are newer than the client.
        client: Any = self._client
        request = await client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", **(headers or {})},
            body=body,
            auth_settings=["BearerToken"],
        )
        response = await client.call_api(*request, _request_timeout=_TIMEOUT_SECONDS)
        content = await response.read()
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(response.status, _error_message(content))
        reply: Manifest = json.loads(content)
        return reply


def _path_of(kind: Kind, manifest: Manifest) -> str:
    return kind.path(manifest["metadata"]["namespace"], manifest["metadata"]["name"])


def _json_for_yaml_parser(manifest: Manifest) -> bytes:
    """YAML refuses raw control characters, and the surrogate pairs that JSON escapes emoji as."""
    text = json.dumps(manifest, ensure_ascii=False)
    return re.sub(r"[\x7f-\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text).encode()


def _error_message(content: bytes) -> str:
    try:
        return str(json.loads(content)["message"])
    except (ValueError, KeyError):
        return content.decode(errors="replace").strip()
