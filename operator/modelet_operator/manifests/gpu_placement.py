"""The affinity and tolerations that `spec.gpu` stands for."""

import math
from collections.abc import Iterator

from modelet.errors import InvalidSpec
from modelet.spec.gpu import Gpu
from modelet.spec.pod import required_node_terms, with_required_node_terms
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.gpu_labels import (
    BEFORE_TURING,
    CLOUDS,
    FAMILIES,
    MEASURED_MEMORY_LABEL,
    PRODUCTS,
    LabelFamily,
    find_product,
)

# Error correction and the driver keep some memory: a "16 GB" T4 reports 15360 MiB, and a "24 GB"
# L4 as little as 22888.
_REPORTED_SHARE = 0.92

# Requirements that a node must all meet.
Term = list[Manifest]


def gpu_tolerations(gpu: Gpu) -> list[Manifest]:
    keys = dict.fromkeys(["nvidia.com/gpu", gpu.resource_name])
    return [
        *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys),
        {"key": "sku", "operator": "Equal", "value": "gpu", "effect": "NoSchedule"},  # AKS
    ]


def gpu_affinity(gpu: Gpu, users_affinity: Manifest, *, default_image: bool) -> Manifest:
    """Terms are alternatives, so each of the user's is joined with each of ours."""
    ours = list(_terms(gpu))
    if default_image:
        recent = _turing_or_later(gpu)
        ours = [[*term, *recent] for term in ours or [[]]]
    if not ours:
        return users_affinity
    combined = [
        {**theirs, "matchExpressions": [*theirs.get("matchExpressions", []), *term]}
        for theirs in required_node_terms(users_affinity) or [{}]
        for term in ours
    ]
    return with_required_node_terms(users_affinity, combined)


def _turing_or_later(gpu: Gpu) -> Term:
    """A node that does not say what it has passes. Raises InvalidSpec if no product could."""
    if gpu.products and all(map(_is_before_turing, gpu.products)):
        raise InvalidSpec(
            f"spec.gpu.products: the default image uses CUDA 13, which cannot run on "
            f"{' or '.join(gpu.products)}. Ask for a T4 or a later GPU, or set spec.runtime.image "
            "to one that is built for an older CUDA."
        )
    return [_none_of(label, names) for label, names in BEFORE_TURING.items()]


def _is_before_turing(name: str) -> bool:
    product = find_product(name)
    return product.before_turing if product else any(name in old for old in BEFORE_TURING.values())


def _terms(gpu: Gpu) -> Iterator[Term]:
    products: list[Term] = [
        [_one_of(family.product_label, names)]
        for family in FAMILIES
        if (names := _spellings(family, gpu.products or []))
    ]
    mib = gpu.min_memory_mib
    if mib is None:
        yield from products
        return
    # What NVIDIA's labeller measured takes precedence, as it alone knows of MIG slices.
    for term in products or [[]]:
        yield [*term, _at_least(MEASURED_MEMORY_LABEL, mib)]
    for family in CLOUDS:
        for term in _by_advertised_memory(family, gpu.products or [], mib):
            whole = [_absent(family.partition_label)] if family.partition_label else []
            yield [*term, *whole, _absent(MEASURED_MEMORY_LABEL)]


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
