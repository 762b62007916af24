"""`spec.rollout`: how a change replaces what serves. It is no part of a revision."""

from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel

_NOTHING_TO_ACCEPT = "acceptBreakingRevision has no effect while checkContract is false"


class Rollout(Schema):
    """How a change replaces what serves."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "!has(self.acceptBreakingRevision) || !has(self.checkContract)"
                " || self.checkContract",
                _NOTHING_TO_ACCEPT,
            )
        )
    )

    strategy: Literal["SurgeFirst", "ReplaceFirst"] = Field(
        "SurgeFirst",
        description="SurgeFirst (default) starts a new pod before it stops an old one, and needs "
        "room for one more. ReplaceFirst stops one first, and restores it if the new one fails.",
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

    def guards_contract_from(self, revision: str) -> bool:
        return self.check_contract and revision != self.accept_breaking_revision

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.accept_breaking_revision and not self.check_contract:
            raise ValueError(_NOTHING_TO_ACCEPT)
        return self
