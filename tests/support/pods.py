"""Real model pods with no cluster: each is a process with a loopback address of its own.

Run as a module, this is the pod, with its files in a folder instead of where a pod mounts them.
"""

import json
import os
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc
import httpx

from modelet.protos import message
from modelet.spec import pod_api
from tests.support.models import write_model
from tests.support.mounted_secrets import channel_to, trusting
from tests.support.server import Server, metric, running
from tests.support.text_models import text_model, write_embedder
from tests.support.waiting import eventually

NAMESPACE, STABLE, CANARY = "shop", "0123abcd", "c0ffee00"
ROUTE = f"{NAMESPACE}/m"
CANARY_ROUTE = f"{ROUTE}/{STABLE}"
INFER = "/inference.GRPCInferenceService/ModelInfer"

_FILES = (
    "SETTINGS_FILE",
    "NAMESPACE_FILE",
    "REVISION_CONFIG_FILE",
    "STAGING_FOLDER",
    "TERMINATION_LOG",
    "TOKENS_FOLDER",
    "TLS_FOLDER",
)


def free_ports():
    """As on a cluster, pods that work together share their port numbers."""
    with ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in ("HTTP_PORT", "GRPC_PORT", "ADMIN_PORT")
        }


@dataclass
class Pod:
    host: str
    folder: Path
    server: Server
    admin: httpx.Client
    channel: grpc.Channel

    @property
    def http(self):
        return self.server.client

    def load(self):
        return pod_api.Load.model_validate_json(self.admin.get(pod_api.LOAD_PATH).content)

    def forwards(self, outcome):
        return metric(self.admin, "modelet_canary_forwards_total", outcome=outcome)

    def guide(self, text):
        """As the kubelet does it, by swapping a link."""
        fresh = Path(tempfile.mkdtemp(dir=self.folder))
        (fresh / "guidance.json").write_text(text)
        (fresh / "link").symlink_to(fresh / "guidance.json")
        (fresh / "link").replace(self.folder / "REVISION_CONFIG_FILE")

    def share(self, percent, host, *, pods=1):
        """Waits until it is in effect."""
        self.guide(json.dumps({"canary": {"percent": percent, "host": host}}))
        eventually(lambda: self.canary() == (percent, pods))

    def canary(self):
        load = self.load()
        return load.canary_percent, load.canary_pods


@contextmanager
def pod(folder, host, constants, graph, *, model=None, embeds=False, authority=None, **settings):
    """`constants` replace those of `pod_api`. The service is named 'm' unless `settings` differ.

    With `embeds`, it has the model 'embedder' too. With `authority`, our clients use TLS.
    """
    write_model(folder / "source/pvc/models", graph)
    models = [{"uri": "pvc://models/model.onnx", **(model or {})}]
    if embeds:
        embedder = text_model(write_embedder(folder / "source/pvc/models/embedder"), "embedding")
        models = [{"name": "m", **models[0]}, embedder | {"uri": "pvc://models/embedder"}]
    settings = {"format": 1, "name": "m", "revision": STABLE, "models": models, **settings}
    env = os.environ | {pod_api.CONTRACT_SOURCE_VARIABLE: "server"}
    with pod_from(
        folder, host, constants, json.dumps(settings), authority=authority, env=env
    ) as started:
        yield started


@contextmanager
def pod_from(
    folder, host, constants, settings, config="{}", *, authority=None, withheld=(), env=None
):
    """`settings` and the revision's `config` are JSON. The claims are in `folder`/source/pvc.

    The `withheld` variables are for the init container alone.
    """
    (folder / "STAGING_FOLDER").mkdir()
    (folder / "NAMESPACE_FILE").write_text(NAMESPACE)
    (folder / "REVISION_CONFIG_FILE").write_text(config)
    (folder / "SETTINGS_FILE").write_text(settings)
    command = [sys.executable, "-m", __name__, folder, host, json.dumps(constants), *withheld]
    with (
        running(
            folder / "log",
            command,
            cwd=Path(__file__).parents[2],
            env=env,
            verify=trusting(authority),
        ) as server,
        httpx.Client(base_url=f"http://{host}:{constants['ADMIN_PORT']}", timeout=60) as admin,
        channel_to(server.grpc_address, authority) as to,
    ):
        yield Pod(host, folder, server, admin, to)


def infer_request(*values, steps=None, **fields):
    """For a model that takes 'x', and perhaps 'steps'."""
    x = {"name": "x", "datatype": "FP32", "shape": [len(values)]}
    inputs = [{**x, "contents": {"fp32_contents": values}}]
    if steps is not None:
        inputs += [{"name": "steps", "datatype": "INT64", "contents": {"int64_contents": [steps]}}]
    request = message("inference.ModelInferRequest")(model_name="m", inputs=inputs, **fields)
    return request.SerializeToString()


def _be_the_pod(folder, host, constants, *withheld):
    from modelet.cli import main, pod
    from modelet.transport import listeners

    files = {name: Path(folder) / name for name in _FILES}
    vars(pod_api).update(json.loads(constants), **files, SOURCE_FOLDER=Path(folder) / "source")
    listeners.every_address = lambda: host
    pod.fetch()
    for name in withheld:
        del os.environ[name]
    sys.argv = list(pod_api.SERVE_COMMAND)
    main()


if __name__ == "__main__":
    _be_the_pod(*sys.argv[1:])
