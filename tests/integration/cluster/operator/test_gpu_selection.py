"""The real scheduler, choosing among hand-made nodes with each platform's labels and taints."""

import pytest

from tests.support.operator.api import add_node, path_of
from tests.support.operator.autopilot import autopilot
from tests.support.operator.namespace import NAME
from tests.support.operator.process import CUDA_IMAGE
from tests.support.resources import a_service, requiring
from tests.support.waiting import eventually

GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}
AKS_TAINT = {"key": "sku", "value": "gpu", "effect": "NoSchedule"}
KARPENTER = {"karpenter.sh/nodepool": "gpus"}


def nvidia(product, mib):
    return {"nvidia.com/gpu.product": product, "nvidia.com/gpu.memory": str(mib)}


def gke(name):
    return {"cloud.google.com/gke-accelerator": name}


def aws(domain, name, mib):
    gpu = {f"{domain}/instance-gpu-name": name, f"{domain}/instance-gpu-memory": str(mib)}
    return gpu | KARPENTER


def aks(name, size):
    return KARPENTER | {
        "kubernetes.azure.com/accelerator": "nvidia",
        "karpenter.azure.com/sku-gpu-name": name,
        "karpenter.azure.com/sku-name": f"Standard_{size}",
    }


NODES = {
    "nvidia-t4": nvidia("Tesla-T4", 15360) | {"zone": "a"},
    "nvidia-l4": nvidia("NVIDIA-L4", 23034) | {"zone": "a"},
    "nvidia-l4-shared": nvidia("NVIDIA-L4-SHARED", 23034) | {"zone": "b"},
    "nvidia-l40s": nvidia("NVIDIA-L40S", 46068) | {"zone": "a"},
    "nvidia-a100-80": nvidia("NVIDIA-A100-SXM4-80GB", 81920),
    "nvidia-a100-unprefixed": nvidia("A100-SXM4-40GB", 40536),
    "nvidia-a10-virtual": nvidia("NVIDIA-A10-24Q", 24512),
    "nvidia-rtx": nvidia("NVIDIA-RTX-A2000-12GB", 12282),
    "gke-t4": gke("nvidia-tesla-t4"),
    "gke-l4": gke("nvidia-l4") | {"zone": "c"},
    "gke-a100-40": gke("nvidia-tesla-a100"),
    "gke-a100-80": gke("nvidia-a100-80gb"),
    "gke-a100-sliced": gke("nvidia-a100-80gb")
    | {"cloud.google.com/gke-gpu-partition-size": "1g.10gb"},
    "gke-pro": gke("nvidia-rtx-pro-6000"),
    "gke-pro-sliced": gke("nvidia-rtx-pro-6000")
    | {"node.kubernetes.io/instance-type": "g4-standard-6"},
    "karpenter-t4": aws("karpenter.k8s.aws", "t4", 16384),
    "karpenter-l4": aws("karpenter.k8s.aws", "l4", 22888),
    "karpenter-l40s": aws("karpenter.k8s.aws", "l40s", 45776),
    "karpenter-a100-sliced": aws("karpenter.k8s.aws", "a100", 81920)
    | nvidia("NVIDIA-A100-SXM4-80GB-MIG-1g.10gb", 9728),
    "eks-l4": aws("eks.amazonaws.com", "l4", 22888),
    "eks-l40s": aws("eks.amazonaws.com", "l40s", 45776),
    "aks-t4": aks("T4", "NC4as_T4_v3"),
    "aks-h100": aks("H100", "NC40ads_H100_v5"),
    "aks-a100-40": aks("A100", "ND96asr_v4"),
    "aks-a100-80": aks("A100", "NC24ads_A100_v4"),
    "unlabelled": {},
}
UNFIT = {
    "nvidia-b200": nvidia("NVIDIA-B200", 183359),
    "nvidia-l4-535": nvidia("NVIDIA-L4", 23034) | {"nvidia.com/cuda.driver-version.major": "535"},
    "gke-b200": gke("nvidia-b200"),
    "karpenter-b300": aws("karpenter.k8s.aws", "b300", 275040),
    "aks-a10": aks("A10", "NV36ads_A10_v5"),
    "aks-a10-sliced": aks("A10", "NV6ads_A10_v5"),
    "nvidia-v100": nvidia("Tesla-V100-SXM2-32GB", 32768),
    "nvidia-p6000": nvidia("Quadro-P6000", 24576) | {"nvidia.com/gpu.family": "pascal"},
    "gke-v100": gke("nvidia-tesla-v100"),
    "karpenter-v100": aws("karpenter.k8s.aws", "v100", 32768),
}


def nodes(*words):
    return {name for name in NODES if any(word in name.split("-") for word in words)}


@pytest.fixture(scope="module", autouse=True)
def fleet(api, operator):
    for name, labels in (NODES | UNFIT).items():
        taint = AKS_TAINT if name.startswith("aks") else GPU_TAINT
        add_node(api, name, labels=labels, offers={"nvidia.com/gpu": "1"}, taints=[taint])
    mig = {"nvidia.com/mig-1g.5gb": "1"}
    add_node(api, "mixed-mig", labels=nvidia("NVIDIA-A100-SXM4-40GB", 40960), offers=mig)
    operator.stop()  # It remembers for a while which nodes an earlier test had.
    operator.start()
    yield
    for name in [*NODES, *UNFIT, "mixed-mig"]:
        api.delete(path_of("nodes", name=name))


@pytest.mark.parametrize(
    ("gpu", "pod", "expected"),
    [
        ({}, {}, set(NODES)),
        ({"products": ["L4"]}, {}, nodes("l4")),
        ({"products": ["l40s", "H100"]}, {}, nodes("l40s", "h100")),
        ({"products": ["T4"], "minMemory": "16Gi"}, {}, nodes("t4")),
        ({"minMemory": "16Gi"}, {}, set(NODES) - nodes("rtx", "sliced", "unlabelled")),
        ({"minMemory": "24Gi"}, {}, set(NODES) - nodes("t4", "rtx", "sliced", "unlabelled")),
        ({"products": ["A100"], "minMemory": "80Gi"}, {}, nodes("80")),
        ({"products": ["A10", "A100"]}, {}, nodes("a10", "a100")),
        (
            {"products": ["A10"], "minMemory": "24Gi", "allowCpuFallback": True},
            {},
            {"nvidia-a10-virtual", "aks-a10"},
        ),
        ({"products": ["nvidia-rtx-pro-6000"], "minMemory": "48Gi"}, {}, {"gke-pro"}),
        ({"products": ["NVIDIA-RTX-A2000-12GB"]}, {}, nodes("rtx")),
        ({"products": ["L4"]}, requiring({"zone": "a"}, {"zone": "c"}), {"nvidia-l4", "gke-l4"}),
        ({"products": ["L4"]}, {"nodeSelector": {"zone": "b"}}, {"nvidia-l4-shared"}),
        ({"resourceName": "nvidia.com/mig-1g.5gb"}, {}, {"mixed-mig"}),
    ],
    ids=[
        "any GPU",
        "L4 is never an L40S",
        "either product",
        "a T4 has 16Gi",
        "16Gi",
        "24Gi",
        "product and memory",
        "every spelling",
        "an old driver, where the CPU will do",
        "a whole RTX PRO 6000",
        "an exact label",
        "the user's own terms",
        "the user's node selector",
        "a MIG resource",
    ],
)
def test_pods_land_on_exactly_the_nodes_that_fit(namespace, gpu, pod, expected):
    """Each node has one device, and there is one replica too many."""
    replicas = len(expected) + 1

    def judged_pods():
        namespace.finish_stopping()
        pods = namespace.pods()
        assert len(pods) == replicas and all(pod["status"].get("conditions") for pod in pods)
        placed = {pod["spec"].get("nodeName") for pod in pods}
        assert placed == expected | {None}
        return pods

    namespace.apply(a_service(gpu=gpu, pod=pod, replicas=replicas))

    assert eventually(judged_pods)[0]["spec"]["containers"][0]["image"] == CUDA_IMAGE


def test_gpus_from_before_turing_take_an_image_of_ones_own(namespace):
    spec = {"gpu": {"products": ["V100"]}, "replicas": 3}
    namespace.apply(a_service(**spec))
    assert "cannot run on V100" in namespace.wait_for("Stalled", "True", "InvalidSpec")

    namespace.serve(a_service(runtime={"image": "localhost/cuda-12:1"}, **spec))

    placed = {pod["spec"]["nodeName"] for pod in namespace.pods()}
    assert placed == {"nvidia-v100", "gke-v100", "karpenter-v100"}


def test_a_pod_without_gpu_stays_off_the_gpu_nodes(namespace):
    namespace.apply(a_service(pod={"nodeSelector": {"zone": "a"}}))

    assert "untolerated taint" in namespace.wait_for("Stalled", "True", "Unschedulable")


def test_no_fit_says_what_was_asked_and_what_there_is_and_waits_for_a_node(namespace):
    gpu = {"count": 2, "products": ["H200"], "minMemory": "100Gi", "allowCpuFallback": True}
    revision = namespace.apply(a_service(gpu=gpu))

    message = namespace.wait_for("Stalled", "True", "Unschedulable")

    assert "asks for 2 x nvidia.com/gpu (H200) with at least 100Gi." in message
    assert "2 nodes with 1 x nvidia.com/gpu (l4, 22888 MiB)" in message
    assert "preemption" not in message

    add_node(namespace.api, "new", labels=gke("nvidia-h200-141gb"), offers={"nvidia.com/gpu": "2"})
    namespace.roll_out(revision)
    assert [pod["spec"]["nodeName"] for pod in namespace.list("pods", NAME)] == ["new"]
    namespace.api.delete(path_of("nodes", name="new"))


def test_a_pod_for_gke_autopilot_is_admitted_and_asks_for_a_recent_driver(namespace, operator):
    try:
        with autopilot(namespace):
            operator.stop()  # A cluster does not turn into Autopilot, so it is asked only once.
            operator.start()
            revision = namespace.apply(a_service(gpu={"products": ["A10G", "L4"]}))
            (pod,) = eventually(lambda: namespace.pods(revision))

        assert "affinity" not in pod["spec"]
        assert pod["spec"]["nodeSelector"] == gke("nvidia-l4") | {
            "cloud.google.com/gke-gpu-driver-version": "latest"
        }
    finally:
        operator.stop()
        operator.start()
