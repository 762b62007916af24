"""The affinity, tolerations and node selector that `spec.gpu` stands for.

Karpenter makes a node for the first term that it can meet. It cannot meet one that needs a label
which it does not know, but it meets `NotIn` by giving the node that label, with a random number.
So a term rules out a family's values only beside a label that is known just where that family is.
"""

import math
from collections.abc import Iterator

from modelet.errors import InvalidSpec
from modelet.spec.gpu import Gpu
from modelet.spec.pod import Pod, required_node_terms, with_required_node_terms
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.gpu_labels import (
    CLOUDS,
    FAMILIES,
    GKE,
    MEASURED_MEMORY_LABEL,
    NVIDIA,
    PRODUCTS,
    LabelFamily,
    find_product,
    unfit_labels,
)

# Error correction and the driver keep some memory: a "16 GB" T4 reports 15360 MiB, and a "24 GB"
# L4 as little as 22888.
_REPORTED_SHARE = 0.92

# Every node that Karpenter makes has it.
_NODE_POOL_LABEL = "karpenter.sh/nodepool"
_COMPUTE_CLASS_LABEL = "cloud.google.com/compute-class"
_GKE_DRIVER_LABEL = "cloud.google.com/gke-gpu-driver-version"

# Requirements that a node must all meet.
Term = list[Manifest]


def gpu_tolerations(gpu: Gpu) -> list[Manifest]:
    keys = dict.fromkeys(["nvidia.com/gpu", gpu.resource_name])
    return [
        *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys),
        {"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"},  # AKS
    ]


def gpu_affinity(gpu: Gpu, users_affinity: Manifest, *, default_image: bool) -> Manifest:
    """Raises InvalidSpec if the default image could run on none of the products."""
    if not default_image:
        return _joined(users_affinity, [term for _, term in _terms(gpu)])
    _require_fit(gpu)
    if not (gpu.products or gpu.min_memory):
        return _joined(users_affinity, _any_that_fits(gpu))
    terms = ([*term, *_fit(family, gpu)] for family, term in _terms(gpu))
    return _joined(users_affinity, list(filter(_can_be_met, terms)))


def autopilot_placement(gpu: Gpu, pod: Pod, *, default_image: bool) -> Manifest:
    """GKE Autopilot refuses other platforms' labels, and needs one accelerator or a compute class
    to be selected. It gets the first of the products that will do, or else the smallest."""
    if default_image:
        _require_fit(gpu)
    named = _spellings(GKE, gpu.products or [])
    sizes = {name: gib for product in PRODUCTS for name, gib in product.gke.items()}
    unfit = unfit_labels(GKE)[GKE.product_label] if default_image else {}
    names = [
        name
        for name in (named if gpu.products else sizes)
        if name not in unfit and sizes.get(name, 0) * 1024 >= (gpu.min_memory_mib or 0)
    ]
    if not names:
        raise InvalidSpec(
            "spec.gpu: GKE Autopilot has no GPU of those products and that memory. Ask for "
            "another, such as an L4, or put GKE's name for one in products, with no minMemory."
        )
    chosen = pod.node_selector.get(GKE.product_label)
    has_class = pod.node_selector.get(_COMPUTE_CLASS_LABEL, "Accelerator") != "Accelerator"
    is_limited = bool(gpu.products or gpu.min_memory)
    if has_class:  # Which names the GPUs and their drivers.
        terms = [[_one_of(GKE.product_label, names)]] if is_limited else []
        return {"affinity": _joined(pod.affinity, terms)}
    if chosen and is_limited and chosen not in names:
        raise InvalidSpec(
            f"spec.pod.nodeSelector asks for {chosen}, which spec.gpu rules out. Remove either."
        )
    # The default driver of many releases is from before CUDA 13.
    driver = {_GKE_DRIVER_LABEL: "latest"} if default_image else {}
    return {"nodeSelector": {GKE.product_label: names[0]} | driver | pod.node_selector}


def _joined(users_affinity: Manifest, ours: list[Term]) -> Manifest:
    """Terms are alternatives, so each of the user's is joined with each of ours."""
    if not ours:
        return users_affinity
    combined = [
        {**theirs, "matchExpressions": [*theirs.get("matchExpressions", []), *term]}
        for theirs in required_node_terms(users_affinity) or [{}]
        for term in ours
    ]
    return with_required_node_terms(users_affinity, combined)


def _require_fit(gpu: Gpu) -> None:
    reasons = {name: _why_unfit(name) for name in gpu.products or []}
    if reasons and all(reasons.values()):
        asked = " or ".join(f"{name} ({why})" for name, why in reasons.items())
        raise InvalidSpec(
            f"spec.gpu.products: the default image cannot run on {asked}. Ask for another GPU, "
            "such as an L4, or set spec.runtime.image to one that is built for yours."
        )


def _why_unfit(name: str) -> str | None:
    if product := find_product(name):
        return product.unfit
    labels = (each for family in FAMILIES for each in unfit_labels(family).values())
    return next((values[name] for values in labels if name in values), None)


def _fit(family: LabelFamily, gpu: Gpu) -> Term:
    """A node that does not say what it has passes. So does an old driver, if the CPU will do."""
    unfit = unfit_labels(family, drivers=not gpu.allow_cpu_fallback)
    return [_none_of(label, list(values)) for label, values in unfit.items()]


def _can_be_met(term: Term) -> bool:
    """Karpenter takes a contradiction to mean that the label is absent, and starts any node."""
    barred = {each["key"]: each["values"] for each in term if each["operator"] == "NotIn"}
    wanted = (each for each in term if each["operator"] == "In")
    return all(set(each["values"]).difference(barred.get(each["key"], ())) for each in wanted)


def _any_that_fits(gpu: Gpu) -> list[Term]:
    providers = {family.provider_label: family for family in CLOUDS if family.provider_label}
    return [
        [_absent(_NODE_POOL_LABEL), *(each for family in FAMILIES for each in _fit(family, gpu))],
        *(
            [_present(_NODE_POOL_LABEL), _present(label), *_fit(family, gpu)]
            for label, family in providers.items()
        ),
        [_present(_NODE_POOL_LABEL), *map(_absent, providers)],
    ]


def _terms(gpu: Gpu) -> Iterator[tuple[LabelFamily, Term]]:
    """Each with the family whose labels it needs."""
    products = [
        (family, [_one_of(family.product_label, names)])
        for family in FAMILIES
        if (names := _spellings(family, gpu.products or []))
    ]
    mib = gpu.min_memory_mib
    if mib is None:
        yield from products
        return
    # What NVIDIA's labeller measured takes precedence, as it alone knows of MIG slices.
    for family, term in products or [(NVIDIA, [])]:
        yield family, [*term, _at_least(MEASURED_MEMORY_LABEL, mib)]
    for family in CLOUDS:
        for term in _by_advertised_memory(family, gpu.products or [], mib):
            whole = [_absent(family.partition_label)] if family.partition_label else []
            yield family, [*term, *whole, _absent(MEASURED_MEMORY_LABEL)]


def _by_advertised_memory(family: LabelFamily, products: list[str], mib: float) -> Iterator[Term]:
    """Nothing when the family's labels can promise no such GPU."""
    names = _spellings(family, products)
    if family.memory_label:
        term = [_one_of(family.product_label, names)] if products else []
        yield [*term, _at_least(family.memory_label, mib)]
        return
    large_enough: list[str] = []
    larger_machines: list[str] = []
    smaller_machines: list[str] = []
    for product in PRODUCTS:
        for name, gib in family.spellings(product).items():
            if products and name not in names:
                continue
            machines = family.machines.get(product.name, {}).items()
            if gib * 1024 >= mib:
                large_enough.append(name)
                smaller_machines += (machine for machine, has in machines if has * 1024 < mib)
            else:
                larger_machines += (machine for machine, has in machines if has * 1024 >= mib)
    if large_enough:
        not_smaller = [_none_of(family.machine_label, smaller_machines)] if smaller_machines else []
        yield [_one_of(family.product_label, large_enough), *not_smaller]
    if larger_machines:
        yield [_one_of(family.machine_label, larger_machines)]


def _spellings(family: LabelFamily, products: list[str]) -> list[str]:
    names: list[str] = []
    for name in products:
        product = find_product(name)
        names += family.spellings(product) if product else [name]
    return list(dict.fromkeys(names))


def _one_of(label: str, values: list[str]) -> Manifest:
    return {"key": label, "operator": "In", "values": values}


def _none_of(label: str, values: list[str]) -> Manifest:
    return {"key": label, "operator": "NotIn", "values": list(dict.fromkeys(values))}


def _at_least(label: str, advertised_mib: float) -> Manifest:
    reported = math.floor(advertised_mib * _REPORTED_SHARE)
    return {"key": label, "operator": "Gt", "values": [str(reported)]}


def _absent(label: str) -> Manifest:
    return {"key": label, "operator": "DoesNotExist"}


def _present(label: str) -> Manifest:
    return {"key": label, "operator": "Exists"}
