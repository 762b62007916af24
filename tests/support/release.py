"""What a released Modelet stored, and the stores that it downloaded from.

The release's own code imports this as it records, so nothing here may import Modelet.
"""

import json
from contextlib import contextmanager
from hashlib import sha1, sha256

from tests.support.paths import ROOT
from tests.support.stores.site import file_reply, running_site

RELEASE = ROOT / "tests/compatibility/6a98b82"
# The claim 'models'.
VOLUME = RELEASE / "volume"
_COMMIT = "c0ffee" * 6 + "0123"


def recorded(name):
    return json.loads((RELEASE / name).read_bytes())


@contextmanager
def running_stores():
    """A web server, a model hub and a registry. Gives their variables, and a list of downloads.

    A cache's keys hold URLs, which may not change with our port. So the hosts are made up, and
    one server on loopback answers for them as their proxy.
    """
    files, listings = _contents()
    downloads = []

    def respond(request):
        url = request.target.partition("?")[0]
        # One byte is how a client asks for a file's size and tag.
        if url in files and request.headers.get("Range") != "bytes=0-0":
            downloads.append(url)
        return file_reply(request, (files | listings).get(url))

    with running_site(respond) as site:
        variables = {
            "http_proxy": site.url,
            "no_proxy": "127.0.0.1",
            "HF_ENDPOINT": "http://hub.invalid",
            "HF_TOKEN": "made-up",
            "MODELET_PLAIN_HTTP_REGISTRIES": "registry.invalid",
        }
        yield variables, downloads


def _contents():
    half, config = (VOLUME / "half.onnx").read_bytes(), b"{}"
    hub, registry = "http://hub.invalid", "http://registry.invalid/v2/team/half"
    files = {
        f"http://files.invalid/{name}": (VOLUME / name).read_bytes()
        for name in ("dense/model.onnx", "dense/weights.bin", "dense.tar.gz")
    }
    files[f"{hub}/team/half/resolve/{_COMMIT}/model.onnx"] = half
    files[f"{hub}/team/half/resolve/{_COMMIT}/config.json"] = config
    files[f"{registry}/blobs/{_digest(half)}"] = half

    tree = [
        {"type": "file", "path": name, "size": len(content), "oid": sha1(content).hexdigest()}
        for name, content in {"model.onnx": half, "config.json": config}.items()
    ]
    tree[0]["lfs"] = {"oid": sha256(half).hexdigest()}
    layer = {"mediaType": "application/octet-stream", "digest": _digest(half), "size": len(half)}
    layer["annotations"] = {"org.opencontainers.image.title": "model.onnx"}
    manifest = {"schemaVersion": 2, "layers": [layer]}
    listings = {
        f"{hub}/api/models/team/half/revision/main": {"sha": _COMMIT},
        f"{hub}/api/models/team/half/revision/{_COMMIT}": {"sha": _COMMIT},
        f"{hub}/api/models/team/half/tree/{_COMMIT}": tree,
        f"{registry}/manifests/v1": manifest,
        f"{registry}/manifests/{_digest(json.dumps(manifest).encode())}": manifest,
    }
    return files, {url: json.dumps(each).encode() for url, each in listings.items()}


def _digest(content):
    return f"sha256:{sha256(content).hexdigest()}"
