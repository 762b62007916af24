"""`spec.gpu`: how many devices each replica gets, and of what kind."""

import re
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel, refuse_repeats, requiring

_MIB_PER_UNIT = {"Mi": 1, "Gi": 1024, "M": 10**6 / 2**20, "G": 10**9 / 2**20}
_MEMORY = "([1-9][0-9]*(?:[.][0-9]+)?)(Mi|Gi|M|G)"
_MEMORY_FORM = "must be an amount with the unit Gi, G, Mi or M, such as 16Gi"
_MIG_PREFIX = "nvidia.com/mig-"
_MIG_FIXES_MEMORY = "minMemory has no effect on a MIG resource, whose name fixes its memory"

# It ends up as a label's value.
Product = Annotated[str, Field(max_length=63, pattern="^[A-Za-z0-9]([-._A-Za-z0-9]*[A-Za-z0-9])?$")]
_Memory = Annotated[
    str, Field(max_length=16), requiring(re.compile(_MEMORY).fullmatch, _MEMORY_FORM)
]


class Gpu(Schema):
    """NVIDIA GPUs for each replica."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "!(has(self.minMemory) && has(self.resourceName)"
                f" && self.resourceName.startsWith('{_MIG_PREFIX}'))",
                _MIG_FIXES_MEMORY,
            )
        )
    )

    count: int = Field(
        1,
        ge=1,
        le=64,
        description="Devices for each replica. Each holds its own copy of the model. Default: 1.",
    )
    products: list[Product] | None = Field(
        None,
        min_length=1,
        max_length=32,
        json_schema_extra={"x-kubernetes-list-type": "set"},
        description="Run only on one of these, named as people say them: T4, L4, A10G, L40S, "
        "A100, H100 and others. Any other name must equal a node's GPU label. Default: any.",
    )
    min_memory: _Memory | None = Field(
        None,
        json_schema_extra=cel((f"self.matches('^{_MEMORY}$')", _MEMORY_FORM)),
        description="The least memory of each device, as advertised: 16Gi admits a T4, which "
        "reports 15Gi. Default: any.",
    )
    resource_name: str = Field(
        "nvidia.com/gpu",
        max_length=316,
        pattern="^[a-z0-9][-.a-z0-9]*/[A-Za-z0-9][-._A-Za-z0-9]*$",
        description="The extended resource to ask for, such as nvidia.com/mig-1g.5gb or "
        "nvidia.com/gpu.shared. Default: nvidia.com/gpu.",
    )
    allow_cpu_fallback: bool = Field(
        False,
        description="Serve on the CPU when CUDA does not start on the node, or has no kernels for "
        "the model. Pods still need a free GPU to be scheduled. Default: false.",
    )

    @property
    def min_memory_mib(self) -> float | None:
        amount = re.fullmatch(_MEMORY, self.min_memory or "")
        return float(amount[1]) * _MIB_PER_UNIT[amount[2]] if amount else None

    @model_validator(mode="after")
    def _check(self) -> Self:
        refuse_repeats(self.products or [], among="products")
        if self.min_memory and self.resource_name.startswith(_MIG_PREFIX):
            raise ValueError(_MIG_FIXES_MEMORY)
        return self
