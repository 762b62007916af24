"""Distribution's own registry, with a login, and two ways to push to it."""

import hashlib
import json
from contextlib import contextmanager

import httpx

from tests.support.commands import run
from tests.support.daemons import Daemons
from tests.support.stores.ports import free_ports
from tests.support.tools import tool
from tests.support.waiting import eventually

USER, PASSWORD = "tests", "the-right-password"
_BCRYPT = "$2b$04$B6ry4aM4ZceZxLro3cP3E.H3IGLfP1VU9B1iJK8fq5Z.BA7ZJnDT."
LAYER = "application/vnd.oci.image.layer.v1.tar"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
INDEX = "application/vnd.oci.image.index.v1+json"


class Registry:
    def __init__(self, port):
        self.host = f"127.0.0.1:{port}"
        # Now, as it cannot be downloaded once a test has replaced the system's roots.
        self._oras = tool("oras")
        self.client = httpx.Client(base_url=f"http://{self.host}/v2/", auth=(USER, PASSWORD))

    def oras_push(self, name, folder, *paths):
        login = ("--plain-http", "--username", USER, "--password", PASSWORD)
        run(self._oras, "push", *login, f"{self.host}/{name}", *paths, cwd=folder)
        return f"oci://{self.host}/{name}"

    def push_image(self, name, tag, *layers):
        """A layer is its bytes, or those, its annotations and its media type. Gives the manifest's
        descriptor."""
        manifest = {
            "config": self._blob(name, b"{}", {}, "application/vnd.oci.image.config.v1+json"),
            "layers": [
                self._blob(name, *parts)
                for parts in (each if isinstance(each, tuple) else (each,) for each in layers)
            ],
        }
        return self._manifest(name, tag, MANIFEST, manifest)

    def push_index(self, name, tag, manifests):
        return self._manifest(name, tag, INDEX, {"manifests": manifests})

    def _manifest(self, name, tag, kind, fields):
        content = json.dumps({"schemaVersion": 2, "mediaType": kind, **fields}).encode()
        url, headers = f"{name}/manifests/{tag}", {"Content-Type": kind}
        self.client.put(url, content=content, headers=headers).raise_for_status()
        return _descriptor(kind, content)

    def _blob(self, name, content, annotations=None, kind=f"{LAYER}+gzip"):
        descriptor = _descriptor(kind, content) | {"annotations": annotations or {}}
        location = self.client.post(f"{name}/blobs/uploads/").headers["Location"]
        url = f"{location}&digest={descriptor['digest']}"
        self.client.put(url, content=content).raise_for_status()
        return descriptor


def _descriptor(kind, content):
    digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
    return {"mediaType": kind, "digest": digest, "size": len(content)}


@contextmanager
def running_registry(folder):
    (port,) = free_ports(1)
    registry = Registry(port)
    (folder / "htpasswd").write_text(f"{USER}:{_BCRYPT}\n")
    config = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": registry.host},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    with Daemons(folder) as daemons, registry.client:
        daemons.start("docker-registry", "serve", folder / "config.yaml")
        eventually(lambda: registry.client.get("").raise_for_status())
        yield registry
