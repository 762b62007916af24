"""How each platform's node labels name a GPU and its memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Product:
    name: str
    # The advertised memory of its smallest variant.
    gib: int
    # What the driver calls it.
    nvidia: tuple[str, ...]
    # GKE's names, with the advertised memory of each.
    gke: Mapping[str, int] = field(default_factory=dict)
    # AWS's name, where it is not ours in lower case.
    aws: str | None = None
    # Why the default image cannot run on it.
    unfit: str | None = None


_TOO_OLD = "too old for CUDA 13"
# onnxruntime-gpu has neither sm_100 code nor PTX.
_NO_KERNELS = "without kernels in onnxruntime"


PRODUCTS = (
    Product("T4", 16, ("Tesla-T4",), {"nvidia-tesla-t4": 16, "nvidia-tesla-t4-vws": 16}),
    Product("L4", 24, ("NVIDIA-L4",), {"nvidia-l4": 24, "nvidia-l4-vws": 24}),
    Product("A10", 24, ("NVIDIA-A10", "NVIDIA-A10-24Q")),
    Product("A10G", 24, ("NVIDIA-A10G",)),
    Product("A30", 24, ("NVIDIA-A30",)),
    Product("A40", 48, ("NVIDIA-A40",)),
    Product("L40", 48, ("NVIDIA-L40",)),
    Product("L40S", 48, ("NVIDIA-L40S",)),
    Product(
        "A100",
        40,
        (
            "NVIDIA-A100-SXM4-40GB",
            "NVIDIA-A100-SXM4-80GB",
            "NVIDIA-A100-PCIE-40GB",
            "NVIDIA-A100-80GB-PCIe",
        ),
        {"nvidia-tesla-a100": 40, "nvidia-a100-80gb": 80},
    ),
    Product(
        "H100",
        80,
        ("NVIDIA-H100-80GB-HBM3", "NVIDIA-H100-PCIe", "NVIDIA-H100-NVL", "NVIDIA-H100"),
        {"nvidia-h100-80gb": 80, "nvidia-h100-mega-80gb": 80},
    ),
    Product("H200", 141, ("NVIDIA-H200", "NVIDIA-H200-NVL"), {"nvidia-h200-141gb": 141}),
    Product("B200", 180, ("NVIDIA-B200",), {"nvidia-b200": 180}, unfit=_NO_KERNELS),
    Product("B300", 268, ("NVIDIA-B300-SXM6-AC",), unfit=_NO_KERNELS),
    Product(
        "RTX-PRO-6000",
        96,
        tuple(
            f"NVIDIA-RTX-PRO-6000-Blackwell-{edition}-Edition"
            for edition in ("Server", "Workstation", "Max-Q-Workstation")
        ),
        {"nvidia-rtx-pro-6000": 96, "nvidia-rtx-pro-6000-vws": 96},
        aws="rtx-pro-server-6000",
    ),
    Product(
        "V100",
        16,
        (
            "Tesla-V100-SXM2-16GB",
            "Tesla-V100-SXM2-32GB",
            "Tesla-V100-PCIE-16GB",
            "Tesla-V100-PCIE-32GB",
            "Tesla-V100S-PCIE-32GB",
        ),
        {"nvidia-tesla-v100": 16},
        unfit=_TOO_OLD,
    ),
    Product(
        "P100",
        16,
        ("Tesla-P100-PCIE-16GB", "Tesla-P100-SXM2-16GB"),
        {"nvidia-tesla-p100": 16, "nvidia-tesla-p100-vws": 16},
        unfit=_TOO_OLD,
    ),
    Product("P40", 24, ("Tesla-P40",), unfit=_TOO_OLD),
    Product(
        "P4", 8, ("Tesla-P4",), {"nvidia-tesla-p4": 8, "nvidia-tesla-p4-vws": 8}, unfit=_TOO_OLD
    ),
    Product("M60", 8, ("Tesla-M60",), unfit=_TOO_OLD),
    Product("K80", 12, ("Tesla-K80",), {"nvidia-tesla-k80": 12}, unfit=_TOO_OLD),
)


def find_product(name: str) -> Product | None:
    """By the whole name, so that L4 is never an L40S."""
    short = name.upper().removeprefix("NVIDIA-").removeprefix("TESLA-")
    return next((product for product in PRODUCTS if product.name == short), None)


@dataclass(frozen=True)
class LabelFamily:
    product_label: str
    # The values of that label for a product, with the GiB that each one promises.
    spellings: Callable[[Product], Mapping[str, int]]
    # MiB for each device, where the family has such a label.
    memory_label: str | None = None
    # Set on a node whose devices are slices, with less memory than the product has.
    partition_label: str | None = None
    # Names the machine type. `machines` has, by product, the types whose devices have more or
    # less memory than the product's name promises, with their GiB.
    machine_label: str = "node.kubernetes.io/instance-type"
    machines: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    # Where Karpenter makes the nodes: a label that this provider's alone have.
    provider_label: str | None = None
    # The products to which this platform gives a driver from before CUDA 13.
    old_drivers: tuple[str, ...] = ()


def _as_nvidia(product: Product) -> dict[str, int]:
    # Older drivers leave out the prefix, and time-slicing adds the suffix.
    return {
        spelling + suffix: product.gib
        for name in product.nvidia
        for spelling in (name, name.removeprefix("NVIDIA-"))
        for suffix in ("", "-SHARED")
    }


def _as_aws(product: Product) -> dict[str, int]:
    return {product.aws or product.name.lower(): product.gib}


MEASURED_MEMORY_LABEL = "nvidia.com/gpu.memory"
NVIDIA = LabelFamily("nvidia.com/gpu.product", _as_nvidia, MEASURED_MEMORY_LABEL)
GKE = LabelFamily(
    "cloud.google.com/gke-accelerator",
    lambda product: product.gke,
    partition_label="cloud.google.com/gke-gpu-partition-size",
    machines={"RTX-PRO-6000": {"g4-standard-6": 12, "g4-standard-12": 24, "g4-standard-24": 48}},
)

# Unlike NVIDIA's labels, these are known before a node exists, so an autoscaler can add one.
CLOUDS = (
    GKE,
    *(
        LabelFamily(
            f"{domain}/instance-gpu-name",
            _as_aws,
            f"{domain}/instance-gpu-memory",
            provider_label=f"{domain}/instance-gpu-memory",
        )
        for domain in ("karpenter.k8s.aws", "eks.amazonaws.com")
    ),
    LabelFamily(
        "karpenter.azure.com/sku-gpu-name",
        lambda product: {product.name: product.gib},
        machine_label="karpenter.azure.com/sku-name",
        provider_label="karpenter.azure.com/sku-name",
        old_drivers=("A10",),  # GRID 570.
        machines={
            "A10": {
                "Standard_NV6ads_A10_v5": 4,
                "Standard_NV12ads_A10_v5": 8,
                "Standard_NV18ads_A10_v5": 12,
            },
            "A100": {
                "Standard_NC24ads_A100_v4": 80,
                "Standard_NC48ads_A100_v4": 80,
                "Standard_NC96ads_A100_v4": 80,
                "Standard_ND96amsr_A100_v4": 80,
            },
            "H100": {"Standard_NC40ads_H100_v5": 94, "Standard_NC80adis_H100_v5": 94},
        },
    ),
)
FAMILIES = (NVIDIA, *CLOUDS)

_OLD_DRIVER = "with a driver from before 580"
_OLD_BRANCHES = (418, 440, 450, 455, 460, 465, 470, 495, *range(510, 580, 5))


def unfit_labels(family: LabelFamily, *, drivers: bool = True) -> dict[str, dict[str, str]]:
    """By label and value, why the default image cannot run on a node that has it."""
    products: dict[str, str] = {}
    for product in PRODUCTS:
        has_old_driver = drivers and product.name in family.old_drivers
        if why := product.unfit or (has_old_driver and _OLD_DRIVER):
            products |= dict.fromkeys(family.spellings(product), why)
    labels = {family.product_label: products}
    if family is NVIDIA:
        before_turing = ("kepler", "maxwell", "pascal", "volta")
        labels["nvidia.com/gpu.family"] = dict.fromkeys(before_turing, _TOO_OLD)
        if drivers:  # The second name is the older.
            for label in ("nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major"):
                labels[label] = dict.fromkeys(map(str, _OLD_BRANCHES), _OLD_DRIVER)
    return labels
