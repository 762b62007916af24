"""`spec.canary`: a second model that answers a share of the requests."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel
from modelet.spec.model import Model

_SAME_NAME = "a canary answers under the name of spec.model, so remove its own model.name"


class Canary(Schema):
    """A second model that answers a share of the requests."""

    model_config = ConfigDict(json_schema_extra=cel(("!has(self.model.name)", _SAME_NAME)))

    percent: int = Field(
        ge=0,
        le=100,
        description="Its share of the inference requests that name no version. Changing it "
        "restarts no pod.",
    )
    model: Model = Field(
        description="A whole model, with the fields of spec.model. It takes only the name from "
        "there, and the checks and replay if it has none."
    )
    shadow: bool = Field(
        False,
        description="It gets copies of its share, and callers get the stable model's answers. "
        "Status shows how often the two agree. Default: false.",
    )
    max_error_percent: float | None = Field(
        None,
        ge=0,
        le=99,
        description="By how many percentage points its share of failed requests may exceed the "
        "stable model's. Past that it is stopped, until spec.canary changes.",
    )

    def standing_in_for(self, stable: Model) -> Model:
        taken = {"name"} if self.model.replay else {"name", "replay"}
        if not (self.model.checks or self.model.checks_file):
            taken |= {"checks", "checks_file"}
        taken &= stable.model_fields_set
        return self.model.model_copy(update={name: getattr(stable, name) for name in taken})

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.model.name is not None:
            raise ValueError(_SAME_NAME)
        return self
