"""What was asked for and what the cluster has, in words. Pure."""

from collections import Counter
from collections.abc import Iterable

from modelet.spec.gpu import Gpu
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.gpu_labels import BEFORE_TURING, FAMILIES, PRODUCTS
from modelet_operator.problem import counted

_SHOWN_GROUPS = 10


def describe_request(gpu: Gpu) -> str:
    products = f" ({' or '.join(gpu.products)})" if gpu.products else ""
    memory = f" with at least {gpu.min_memory}" if gpu.min_memory else ""
    return f"{gpu.count} x {gpu.resource_name}{products}{memory}"


def describe_nodes(nodes: Iterable[Manifest], resource_name: str) -> str:
    """Nodes with the same GPUs are counted together."""
    groups = Counter(filter(None, (_describe_node(node, resource_name) for node in nodes)))
    if not groups:
        return f"no node that offers {resource_name}"
    ranked = sorted(groups.items(), key=lambda group: (-group[1], group[0]))
    shown = [f"{counted(count, 'node')} with {gpus}" for gpus, count in ranked[:_SHOWN_GROUPS]]
    if hidden := ranked[_SHOWN_GROUPS:]:
        shown.append(counted(sum(count for _, count in hidden), "other GPU node"))
    return "; ".join(shown)


def _describe_node(node: Manifest, resource_name: str) -> str | None:
    labels = node["metadata"].get("labels", {})
    offered = [
        f"{amount} x {name}"
        for name, amount in sorted(node.get("status", {}).get("allocatable", {}).items())
        if (name == resource_name or name.startswith("nvidia.com/")) and amount != "0"
    ]
    hardware = _describe_hardware(labels)
    if hardware and any(labels.get(label) in old for label, old in BEFORE_TURING.items()):
        hardware += ", too old for the default image"
    if offered:
        return f"{' and '.join(offered)} ({hardware or 'no product label'})"
    return hardware and f"{hardware} but no device on offer, so check its device plugin"


def _describe_hardware(labels: dict[str, str]) -> str | None:
    for family in FAMILIES:
        if name := labels.get(family.product_label):
            if family.memory_label in labels:
                return f"{name}, {labels[family.memory_label]} MiB"
            for product in PRODUCTS:
                if gib := family.spellings(product).get(name):
                    machines = family.machines.get(product.name, {})
                    return f"{name}, {machines.get(labels.get(family.machine_label, ''), gib)}Gi"
            return name
    return None
