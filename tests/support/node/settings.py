"""The configuration file of each program on the node."""

import json
from pathlib import Path

NAME = "node"
ADDRESS = "10.88.0.1"
POD_NETWORK = "10.244.0.0/24"
REGISTRY = "localhost:5000"
PAUSE_IMAGE = f"{REGISTRY}/pause:busybox"


def containerd(folder: Path) -> str:
    return f"""
version = 2
root = "{folder}/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{PAUSE_IMAGE}"
# Neither is within the rights of root in a sandboxed CI machine.
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni" }}
stats_collect_period = 3600

# runc took a seventh of the CPU, on compiling the same seccomp filter for each process.
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "crun" }}
"""


def pod_network() -> str:
    # Routed links, because Services over a bridge need the br_netfilter module.
    addresses = {"type": "host-local", "subnet": POD_NETWORK, "routes": [{"dst": "0.0.0.0/0"}]}
    plugin = {"type": "ptp", "ipam": addresses}
    return json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [plugin]})


def kubelet(folder: Path, cgroup: str) -> str:
    return json.dumps(
        {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            "cgroupDriver": "cgroupfs",
            "cgroupRoot": f"/{cgroup}",
            "clusterDNS": [ADDRESS],
            "clusterDomain": "cluster.local",
            "resolvConf": "",
            "podLogsDir": f"{folder}/logs/pods",
            "volumePluginDir": f"{folder}/volume-plugins",
            # Only the node itself can reach the kubelet.
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            # Take the machine as it is.
            "failCgroupV1": False,
            "failSwapOn": False,
            "oomScoreAdj": 0,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"imagefs.available": "0%", "nodefs.available": "0%"},
        }
    )


def kube_proxy(kubeconfig: Path) -> str:
    return json.dumps(
        {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": str(kubeconfig)},
            "hostnameOverride": NAME,
            "clusterCIDR": POD_NETWORK,
            # Zero leaves the machine's own settings alone.
            "oomScoreAdj": 0,
            "conntrack": {
                "maxPerCore": 0,
                "tcpEstablishedTimeout": "0s",
                "tcpCloseWaitTimeout": "0s",
            },
        }
    )


def coredns(kubeconfig: Path) -> str:
    return f"""
. {{
    bind {ADDRESS}
    kubernetes cluster.local {{
        kubeconfig {kubeconfig} test
    }}
}}
"""


def registry(folder: Path) -> str:
    storage = {"filesystem": {"rootdirectory": f"{folder}/registry"}}
    return json.dumps({"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}})


def registry_clients() -> str:
    return f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n'


def volume(path: Path) -> str:
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": path.name},
            "spec": {
                "capacity": {"storage": "1Gi"},
                "accessModes": ["ReadWriteOnce"],
                "hostPath": {"path": str(path)},
            },
        }
    )
