"""`spec.model.versions`: which of a model's numbered versions are served."""

from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from modelet.errors import listed
from modelet.spec.base import Schema, cel

Version = Annotated[int, Field(ge=0, lt=2**63)]

_ONE_POLICY = "set at most one of latest, all and specific"


class Versions(Schema):
    """Which of a model's numbered versions are served."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (
                "[has(self.latest), has(self.all) && self.all, has(self.specific)]"
                ".filter(set, set).size() <= 1",
                _ONE_POLICY,
            )
        )
    )

    latest: int | None = Field(
        None, ge=1, description="Serve this many of the newest versions that load. Default: 1."
    )
    all: bool = Field(False, description="Serve every version that loads.")
    specific: list[Version] | None = Field(
        None, min_length=1, description="Serve these versions, each of which must load."
    )
    labels: dict[str, Version] = Field(
        default_factory=dict,
        description="Names that callers may use for versions. A labelled version stays loaded.",
    )
    poll_seconds: float | None = Field(
        None,
        gt=0,
        description="Look for new versions this often. Default: only when a replica starts.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.latest, self.all, self.specific))) > 1:
            raise ValueError(_ONE_POLICY)
        if bad := [label for label in self.labels if not label or "/" in label or ":" in label]:
            raise ValueError(f"the label {listed(bad)} must not be empty, or hold '/' or ':'")
        return self
