"""Programs that tests run, installed from conda-forge on first use, with no conda and no root."""

import asyncio
import fcntl
import functools
import os
from pathlib import Path

import rattler

from tests.support.paths import CACHE

OLDEST_KUBERNETES = "1.29.4"
_ASKED = os.environ.get("TEST_KUBERNETES") or "1.34.3"
KUBERNETES = OLDEST_KUBERNETES if _ASKED == "oldest" else _ASKED

PACKAGE_OF = {
    "actionlint": ("actionlint", "1.7.12"),
    "coredns": ("coredns", "1.8.4"),
    "etcd": ("etcd", "3.4.16"),
    "helm": ("kubernetes-helm", "4.2.0"),
    "kubectl": ("kubernetes-client", KUBERNETES),
    "kube-apiserver": ("kubernetes-server", KUBERNETES),
    "kube-controller-manager": ("kubernetes-server", KUBERNETES),
    "kube-scheduler": ("kubernetes-server", KUBERNETES),
    "kube-proxy": ("kubernetes-node", KUBERNETES),
    "kubelet": ("kubernetes-node", KUBERNETES),
    "oras": ("oras", "1.2.3"),
    "prometheus": ("prometheus", "2.34.0"),
    "shellcheck": ("shellcheck", "0.11.0"),
    "traefik": ("traefik", "3.7.1"),
    "weed": ("seaweedfs", "4.18"),
}


@functools.cache
def tool(program: str) -> Path:
    """The path of the pinned build of `program`."""
    package, version = PACKAGE_OF[program]
    prefix = CACHE / "tools" / f"{package}-{version}"
    prefix.mkdir(parents=True, exist_ok=True)
    finished = prefix / ".finished"
    with (prefix / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            asyncio.run(_install(f"{package}=={version}", prefix))
            finished.touch()
    return prefix / "bin" / program


async def _install(spec: str, prefix: Path) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)
