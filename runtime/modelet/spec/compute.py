"""`spec.resources`: the CPU, memory and disk of each replica."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, WithJsonSchema

from modelet.spec.base import Schema, cel, requiring

_KINDS = ["cpu", "memory", "ephemeral-storage"]
_KNOWN_KINDS = (
    "only cpu, memory and ephemeral-storage belong here. Ask for GPUs in spec.gpu, which also "
    "picks the CUDA image"
)
_QUANTITY = r"^([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$"


def quantity(amount: object) -> object:
    if isinstance(amount, float):
        raise ValueError(f'a fraction must be quoted: "{amount}"')
    if not isinstance(amount, int | str) or not re.fullmatch(_QUANTITY, str(amount)):
        raise ValueError(f"expected a quantity such as 2, 500m or 4Gi, got {amount!r:.80}")
    return amount


Quantity = Annotated[
    int | str,
    BeforeValidator(quantity),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY, "minimum": 0}),
]


Amounts = Annotated[
    dict[str, Quantity],
    Field(max_length=16, json_schema_extra=cel((f"self.all(k, k in {_KINDS})", _KNOWN_KINDS))),
    requiring(set(_KINDS).issuperset, _KNOWN_KINDS),
]


class Resources(Schema):
    """The CPU, memory and disk of each replica."""

    requests: Amounts = Field(
        default_factory=dict,
        description="The cpu, memory and ephemeral-storage reserved for each replica. Default: the "
        "limit, or what a LimitRange gives, or else 50m of cpu and 256Mi of memory.",
    )
    limits: Amounts = Field(
        default_factory=dict,
        description="The most cpu, memory and ephemeral-storage that a replica may use. The cpu "
        "limit sets how many threads run the model.",
    )
