"""A whole Kubernetes cluster of one node, with an image registry, that needs root and no Docker.

It has no link to the machine's network. Its addresses exist only for commands run through it.
"""

import json
import os
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.control_plane import API_SERVER_ID, ControlPlane
from tests.support.daemons import Daemons
from tests.support.images import image_of_files
from tests.support.node import isolation, settings
from tests.support.tools import PACKAGE_OF, tool
from tests.support.waiting import eventually

# There is no provisioner, and each claim that a test makes uses one up.
_VOLUMES = 32


class Node(Cluster):
    name = settings.NAME

    def __init__(self, kubeconfig: Path, folder: Path, spaces: isolation.Namespaces):
        super().__init__(kubeconfig, launcher=spaces.network)
        self._inside = spaces.all
        self._api_server_id = folder / API_SERVER_ID
        clients = _write(folder / "registries.conf", settings.registry_clients())
        self.push_settings = {
            "REGISTRY": settings.REGISTRY,
            "CONTAINERS_REGISTRIES_CONF": clients,
            # Over loopback, the time goes to packing and unpacking, and this is quickest at both.
            "PUSH_FLAGS": "--compression-format=zstd --compression-level=1",
        }

    @classmethod
    @contextmanager
    def running(cls, folder: Path):
        """All state goes under `folder`, and its `logs` are left there."""
        for program in PACKAGE_OF:
            tool(program)
        with ExitStack() as stack:
            for bulky in ("containerd", "kubelet", "registry", "etcd"):
                (folder / bulky).mkdir()
                stack.callback(shutil.rmtree, folder / bulky)
            cgroup = stack.enter_context(isolation.cgroup())
            spaces = stack.enter_context(isolation.namespaces(settings.ADDRESS))
            plane = stack.enter_context(
                ControlPlane.running(folder, address=settings.ADDRESS, launcher=spaces.all)
            )
            daemons = stack.enter_context(Daemons(folder / "logs", launcher=spaces.all))
            node = cls(plane.kubeconfig, folder, spaces)
            node._start_registry(daemons, folder)
            node._start_kubelet(daemons, folder, cgroup)
            node._start_services(daemons, folder)
            node._add_volumes([folder / f"disk-{number}" for number in range(_VOLUMES)])
            eventually(
                lambda: node.kubectl("wait", "--for=condition=Ready", f"node/{node.name}"), 60
            )
            node._claim_gpus()
            yield node

    def restart_api_server(self):
        """Kills it, and returns once its successor is ready."""
        killed = self._api_server_id.read_text()
        self.run(*self._inside, "sh", "-c", f"kill -KILL {int(killed)}")
        eventually(lambda: self._api_server_id.read_text() not in ("", killed))
        eventually(lambda: self.kubectl("get", "--raw=/readyz"), timeout=120, interval=0.5)

    def _start_registry(self, daemons: Daemons, folder: Path):
        config = _write(folder / "registry.yaml", settings.registry(folder))
        daemons.start("docker-registry", "serve", config)
        # Each pod's namespaces are held open by a program that does nothing.
        sleep = '--entrypoint=["/busybox", "sleep", "inf"]'
        image_of_files(settings.PAUSE_IMAGE, Path("/bin/busybox"), sleep)
        eventually(
            lambda: self.run("buildah", "push", settings.PAUSE_IMAGE, env=self.push_settings)
        )
        self.run("buildah", "rmi", settings.PAUSE_IMAGE)

    def _start_kubelet(self, daemons: Daemons, folder: Path, cgroup: str):
        _write(folder / "cni" / "pods.conflist", settings.pod_network())
        config = _write(folder / "containerd.toml", settings.containerd(folder))
        daemons.start("containerd", config=config)
        eventually(lambda: self.run(*daemons.launcher, "ctr", "version"))
        daemons.start(
            tool("kubelet"),
            config=_write(folder / "kubelet.yaml", settings.kubelet(folder, cgroup)),
            kubeconfig=self.kubeconfig,
            root_dir=folder / "kubelet",
            hostname_override=self.name,
            node_ip=settings.ADDRESS,
        )

    def _start_services(self, daemons: Daemons, folder: Path):
        config = _write(folder / "kube-proxy.yaml", settings.kube_proxy(self.kubeconfig))
        daemons.start(tool("kube-proxy"), config=config)
        config = _write(folder / "Corefile", settings.coredns(self.kubeconfig))
        daemons.start(tool("coredns"), conf=config)

    def _add_volumes(self, paths: list[Path]):
        for path in paths:
            path.mkdir()
            path.chmod(0o777)
        self.kubectl("create", "--filename=-", stdin="\n".join(map(settings.volume, paths)))

    def _claim_gpus(self):
        """The node says that it has them, as one with a broken driver would."""
        capacity = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "2"}}})
        self.kubectl("patch", "node", self.name, "--subresource=status", "--patch", capacity)
        self.kubectl("label", "node", self.name, "nvidia.com/gpu.product=NVIDIA-L4")


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return os.fspath(path)
