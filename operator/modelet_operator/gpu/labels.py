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


PRODUCTS = (
    Product("T4", 16, ("Tesla-T4",), {"nvidia-tesla-t4": 16}),
    Product("L4", 24, ("NVIDIA-L4",), {"nvidia-l4": 24}),
    Product("A10", 24, ("NVIDIA-A10",)),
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
    Product("B200", 180, ("NVIDIA-B200",), {"nvidia-b200": 180}),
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


def _as_nvidia(product: Product) -> dict[str, int]:
    # Time-slicing adds the suffix.
    return {name + suffix: product.gib for name in product.nvidia for suffix in ("", "-SHARED")}


def _as_aws(product: Product) -> dict[str, int]:
    return {product.name.lower(): product.gib}


MEASURED_MEMORY_LABEL = "nvidia.com/gpu.memory"
NVIDIA = LabelFamily("nvidia.com/gpu.product", _as_nvidia, MEASURED_MEMORY_LABEL)

# Unlike NVIDIA's labels, these are known before a node exists, so an autoscaler can add one.
CLOUDS = (
    LabelFamily(
        "cloud.google.com/gke-accelerator",
        lambda product: product.gke,
        partition_label="cloud.google.com/gke-gpu-partition-size",
    ),
    LabelFamily(
        "karpenter.k8s.aws/instance-gpu-name", _as_aws, "karpenter.k8s.aws/instance-gpu-memory"
    ),
    LabelFamily(
        "eks.amazonaws.com/instance-gpu-name", _as_aws, "eks.amazonaws.com/instance-gpu-memory"
    ),
    LabelFamily("karpenter.azure.com/sku-gpu-name", lambda product: {product.name: product.gib}),
)
FAMILIES = (NVIDIA, *CLOUDS)
