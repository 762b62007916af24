"""A small model goes into a ConfigMap, which needs no storage and reaches every node."""

import base64
import hashlib
import io
import re
from dataclasses import dataclass

from modelet.cli.deploy.kubectl import Kubectl, Manifest, say
from modelet.cli.deploy.package import Package
from modelet.cli.deploy.uploads import upload_metadata, upload_name
from modelet.storage.layout import version_number

MAX_BYTES = 2**20
_KEY = re.compile("[-._a-zA-Z0-9]{1,253}")
_ARCHIVE = "model.tar"


@dataclass(frozen=True)
class ConfigMapUpload:
    name: str
    keys: dict[str, bytes]
    path: str
    digest: str

    @property
    def uri(self) -> str:
        return f"configmap://{self.name}/{self.path}".rstrip("/")

    @property
    def holder(self) -> str:
        return f"configmap/{self.name}"

    def send(self, kubectl: Kubectl, resource: Manifest) -> None:
        if kubectl.run("get", self.holder, "--ignore-not-found", "--output=name"):
            say(f"The model is already in {self.holder}")
            return
        manifest = {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": upload_metadata(self.name, resource),
            "immutable": True,
            "binaryData": {key: base64.b64encode(data).decode() for key, data in self.keys.items()},
        }
        # Applying would copy it all into an annotation, which holds only 256 KiB.
        kubectl.send("create", manifest)
        say(f"Uploaded the model to {self.holder}")


def fit_in_config_map(package: Package, service: str) -> ConfigMapUpload | None:
    if package.size > MAX_BYTES:
        return None
    if all(map(_KEY.fullmatch, package.members)):
        keys = {name: file.read_bytes() for name, file in package.members.items()}
        path = "" if package.root.is_dir() else package.name
        return ConfigMapUpload(upload_name(service, package.digest), keys, path, package.digest)

    # Keys cannot nest, so the folder travels as an archive.
    archive = io.BytesIO()
    package.write_tar(archive)
    content = archive.getvalue()
    if len(content) > MAX_BYTES or _would_be_unwrapped(package):
        return None
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return ConfigMapUpload(upload_name(service, digest), {_ARCHIVE: content}, _ARCHIVE, digest)


def _would_be_unwrapped(package: Package) -> bool:
    """Unpacking takes a lone folder for wrapping, but its name may be a model's, or in `file`."""
    tops = {name.partition("/")[0] for name in package.members}
    return len(tops) == 1 and version_number(tops.pop()) is None
