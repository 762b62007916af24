"""Reads manifests and layers."""

import hashlib
import os
import platform

import httpx
from pydantic import BaseModel, Field, ValidationError

from modelet.errors import (
    AccessDenied,
    FetchFailed,
    ModelNotFound,
    StartupError,
    StoreUnreachable,
)
from modelet.spec.uri import OciUri
from modelet.storage.remote import RemoteFile
from modelet.storage.stores.http_client import HttpClient, status_of
from modelet.storage.stores.oci.auth import RegistryAuth

_PLAIN_HTTP = "MODELET_PLAIN_HTTP_REGISTRIES"
_ACCEPTED = (
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Descriptor(BaseModel):
    media_type: str = Field("", alias="mediaType")
    digest: str = Field(pattern="^sha256:[0-9a-f]{64}$")
    size: int = Field(ge=0)
    annotations: dict[str, str] = {}
    platform: dict[str, object] = {}


class Manifest(BaseModel):
    """An index has `manifests`, and anything else `layers`."""

    schema_version: int = Field(alias="schemaVersion", ge=2)
    manifests: list[Descriptor] = []
    layers: list[Descriptor] = []


class Registry:
    def __init__(self, source: OciUri) -> None:
        self._source = source
        self._auth = RegistryAuth(source)
        self._client = HttpClient(self._refusal, auth=self._auth)
        host = "registry-1.docker.io" if source.registry == "docker.io" else source.registry
        plain = os.environ.get(_PLAIN_HTTP, "").replace(",", " ").split()
        is_plain = host in plain or host.partition(":")[0] == "localhost"
        self._url = f"{'http' if is_plain else 'https'}://{host}/v2/{source.repository}"

    def close(self) -> None:
        self._client.close()

    def resolve(self) -> tuple[str, Manifest]:
        """The digest of what the URI names, and the manifest in that which is for this machine."""
        digest, manifest = self._manifest(self._source.reference)
        while manifest.manifests:
            _, manifest = self._manifest(min(manifest.manifests, key=_distance).digest)
        return digest, manifest

    def layer(self, layer: Descriptor) -> RemoteFile:
        return self._client.known_file(
            f"{self._url}/blobs/{layer.digest}",
            f"the layer {layer.digest[:19]} of {self._source}",
            identity=layer.digest,
            size=layer.size,
            digest=layer.digest,
        )

    def _manifest(self, reference: str) -> tuple[str, Manifest]:
        uri, accept = str(self._source), {"Accept": ", ".join(_ACCEPTED)}
        try:
            content = self._client.get(f"{self._url}/manifests/{reference}", uri, accept).content
        except StoreUnreachable as error:
            if "wrong version number" not in str(error) and "record layer" not in str(error):
                raise
            raise StoreUnreachable(
                f"Cannot reach {uri}: its registry does not speak TLS. If that is intended, set "
                f"{_PLAIN_HTTP}={self._source.registry}."
            ) from None
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        if ":" in reference and reference != digest:
            raise FetchFailed(
                f"The manifest {reference} of {uri} arrived with the digest {digest}. Check the "
                "registry, and any proxy."
            )
        try:
            return digest, Manifest.model_validate_json(content)
        except ValidationError:
            raise FetchFailed(
                f"{uri} has no OCI or Docker manifest with SHA-256 digests. Check that its host is "
                "a registry, or push it again with a current tool."
            ) from None

    def _refusal(self, response: httpx.Response, uri: str) -> StartupError | None:
        registry = self._source.registry
        if response.status_code == 404:
            return ModelNotFound(f"{uri} does not exist. Check its name and tag, or push it there.")
        if response.status_code not in (401, 403):
            return None
        fault = "refused the login" if self._auth.login else "wants a login"
        return AccessDenied(
            f"{registry} {fault} for {uri} ({status_of(response)}), as some registries also do for "
            f"a name that they lack. Name a pull Secret for {registry} in spec.storage.secretName, "
            f"or off the cluster run `docker login {registry}`."
        )


def _distance(entry: Descriptor) -> int:
    """A model's files suit any machine, so another architecture's will do. An attestation, whose
    platform is unknown, comes last."""
    ours = _ARCHITECTURES.get(platform.machine(), platform.machine())
    if entry.platform.get("os") == "unknown":
        return 2
    return 0 if entry.platform.get("architecture") == ours else 1
