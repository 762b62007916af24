"""Which GPUs the cluster has, for the owner of a pod that no node fits, and how to ask for one."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import replace

from modelet.spec.gpu import Gpu
from modelet.spec.pod import with_required_node_terms
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.kinds import DEPLOYMENT, NODE, Manifest
from modelet_operator.manifests.gpu_labels import FAMILIES, NVIDIA, PRODUCTS, unfit_labels
from modelet_operator.problem import counted
from modelet_operator.rollout.diagnosis import UNSCHEDULABLE
from modelet_operator.rollout.revisions import Revision

_FRESH_SECONDS = 30
_SHOWN_GROUPS = 10
_UNFIT = {label: why for family in FAMILIES for label, why in unfit_labels(family).items()}


class GpuInventory:
    """Nodes are many and busy, so they are listed on demand and never watched."""

    def __init__(self, api: Api, *, may_list_nodes: bool) -> None:
        self._api = api
        self._may_list_nodes = may_list_nodes
        self._lock = asyncio.Lock()
        self._descriptions: dict[str, tuple[float, str]] = {}
        self._is_autopilot: bool | None = None

    async def is_autopilot(self, deployment: Manifest) -> bool:
        """Asks the cluster's admission about a Deployment of a service's, with a label that GKE
        Autopilot forbids. That takes no rights, and no guess from the API's groups."""
        if self._is_autopilot is None:
            trial = deepcopy(deployment)
            term = {"matchExpressions": [{"key": NVIDIA.product_label, "operator": "Exists"}]}
            trial["spec"]["template"]["spec"]["affinity"] = with_required_node_terms({}, [term])
            try:
                await self._api.apply(DEPLOYMENT, trial, dry_run=True)
                self._is_autopilot = False
            except ApiError as error:
                # Any other refusal says nothing, and the Deployment itself will meet it.
                if "denied by autogke-" in str(error):
                    self._is_autopilot = True
        return bool(self._is_autopilot)

    async def explain(self, revision: Revision, gpu: Gpu) -> Revision:
        """If no node fits its pods, adds to the message what they ask for and what there is."""
        problem = revision.problem
        if not (problem and problem.reason == UNSCHEDULABLE):
            return revision
        message = f"{await self._compare(gpu)} {problem.message}"
        return replace(revision, problem=replace(problem, message=message))

    async def _compare(self, gpu: Gpu) -> str:
        demand = f"Each pod asks for {describe_request(gpu)}."
        if not self._may_list_nodes:
            return f"{demand} The operator is confined to namespaces, so it cannot see the nodes."
        async with self._lock:
            expiry, supply = self._descriptions.get(gpu.resource_name, (0.0, ""))
            if time.monotonic() >= expiry:
                nodes, _ = await self._api.listing(NODE)
                supply = describe_nodes(nodes, gpu.resource_name)
                self._descriptions[gpu.resource_name] = time.monotonic() + _FRESH_SECONDS, supply
        return f"{demand} The cluster has {supply}."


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
    reasons = (unfit.get(labels.get(label, "")) for label, unfit in _UNFIT.items())
    if hardware and (why := next(filter(None, reasons), None)):
        hardware += f", {why}, so not for the default image"
    if offered:
        return f"{' and '.join(offered)} ({hardware or 'no product label'})"
    return hardware and f"{hardware} but no device on offer, so check its device plugin"


def _describe_hardware(labels: dict[str, str]) -> str | None:
    for family in FAMILIES:
        # Karpenter made up a number for this label, at the word of an earlier release's pods.
        if (name := labels.get(family.product_label)) and not name.isdigit():
            if family.memory_label in labels:
                return f"{name}, {labels[family.memory_label]} MiB"
            for product in PRODUCTS:
                if gib := family.spellings(product).get(name):
                    machines = family.machines.get(product.name, {})
                    return f"{name}, {machines.get(labels.get(family.machine_label, ''), gib)}Gi"
            return name
    return None
