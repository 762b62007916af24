"""`spec.model.versions`: which of a model's numbered versions are served."""

import re
from collections.abc import Collection
from typing import Annotated, Self

from pydantic import ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from modelet.errors import listed
from modelet.spec.base import Schema, cel

Version = Annotated[
    int,
    Field(ge=0, lt=2**63),
    # The API server keeps a bound as a float, which cannot hold this one.
    WithJsonSchema({"type": "integer", "format": "int64", "minimum": 0}),
]

_ONE_POLICY = "set at most one of latest, all and specific"
_LABEL = "^[^/:]+$"
_LABEL_FORM = "must not be empty, or hold '/' or ':', as it is part of URLs"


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
        max_length=256,
        json_schema_extra=cel((f"self.all(k, k.matches('{_LABEL}'))", f"a label {_LABEL_FORM}")),
        description="Names that callers may use for versions. A labelled version stays loaded.",
    )
    poll_seconds: float | None = Field(
        None,
        gt=0,
        description="Look for new versions this often. Default: only when a replica starts.",
    )

    def choose(self, usable: Collection[int]) -> set[int]:
        """Those of these versions that are to be served."""
        newest_first = sorted(usable, reverse=True)
        chosen = self.specific or (newest_first if self.all else newest_first[: self.latest or 1])
        return {*chosen, *self.labels.values()}.intersection(usable)

    def required(self, *, labels_may_wait: bool) -> set[int]:
        """Versions that were asked for by number, which no other can stand in for."""
        return {*(self.specific or ()), *(() if labels_may_wait else self.labels.values())}

    def default(self, loaded: Collection[int]) -> int:
        """The one for callers that name none. A label, such as a canary's, never decides it."""
        return max(self.specific or loaded)

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: dict[str, int]) -> dict[str, int]:
        if bad := [label for label in labels if not re.fullmatch(_LABEL, label)]:
            raise ValueError(f"the label {listed(bad)} {_LABEL_FORM}")
        return labels

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.latest, self.all, self.specific))) > 1:
            raise ValueError(_ONE_POLICY)
        return self
