"""`spec.rollout`: how a change replaces what serves. It is no part of a revision."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator

from modelet.spec.base import Schema, cel

_NOTHING_TO_ACCEPT = "acceptBreakingRevision has no effect while checkContract is false"
_NO_SURGE = "maxSurge has no effect with strategy: ReplaceFirst"
_PERCENT = "^([1-9][0-9]?|100)%$"


def _surge(amount: object) -> object:
    is_count = type(amount) is int and amount >= 1
    if not (is_count or (isinstance(amount, str) and re.fullmatch(_PERCENT, amount))):
        raise ValueError(f"expected 1 or more pods, or 1% to 100%, got {amount!r:.80}")
    return amount


_Surge = Annotated[
    int | str,
    BeforeValidator(_surge),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _PERCENT, "minimum": 1}),
]


class Rollout(Schema):
    """How a change replaces what serves."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "!has(self.acceptBreakingRevision) || !has(self.checkContract)"
                " || self.checkContract",
                _NOTHING_TO_ACCEPT,
            ),
            (
                "!has(self.maxSurge) || !has(self.strategy) || self.strategy == 'SurgeFirst'",
                _NO_SURGE,
            ),
        )
    )

    strategy: Literal["SurgeFirst", "ReplaceFirst"] = Field(
        "SurgeFirst",
        description="SurgeFirst (default) starts a new pod before it stops an old one, and needs "
        "room for one more. ReplaceFirst stops one first, and restores it if the new one fails.",
    )
    max_surge: _Surge | None = Field(
        None,
        description="How many pods more than replicas SurgeFirst may run, once the first new pod "
        "has passed the gate. A number, or a percentage such as 25%, rounded up. Default: 1.",
    )
    check_contract: bool = Field(
        True,
        description="Refuse a revision that would break the callers of the serving one. "
        "Default: true.",
    )
    accept_breaking_revision: str | None = Field(
        None,
        pattern="^[0-9a-f]{8}$",
        description="Let this one revision through although it breaks callers. Its refusal gives "
        "the value.",
    )
    history_limit: int = Field(
        5,
        ge=1,
        le=20,
        description="How many entries status.history has, with the serving revision's. Their "
        "specs and uploads are kept for `modelet undo`. Default: 5.",
    )

    def surge(self, replicas: int) -> int:
        """How many pods there may be beyond `replicas`."""
        if isinstance(self.max_surge, str):
            return max(1, math.ceil(replicas * int(self.max_surge.removesuffix("%")) / 100))
        return self.max_surge or int(self.strategy == "SurgeFirst")

    def guards_contract_from(self, revision: str) -> bool:
        return self.check_contract and revision != self.accept_breaking_revision

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.accept_breaking_revision and not self.check_contract:
            raise ValueError(_NOTHING_TO_ACCEPT)
        if self.max_surge and self.strategy != "SurgeFirst":
            raise ValueError(_NO_SURGE)
        return self
