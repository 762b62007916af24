"""`status`: what the operator observed."""

from typing import Literal

from pydantic import ConfigDict, Field

from modelet.spec.base import Schema
from modelet.spec.group import REFRESH_ANNOTATION


class _Observed(Schema):
    # Unknown fields come from a newer operator, and ask nothing of us.
    model_config = ConfigDict(extra="ignore")


class Condition(_Observed):
    """One aspect of the service's state."""

    type: str = Field(
        description="Ready: this spec is rolled out. Available: a request would be answered. "
        "Stalled: something keeps this spec from serving. Scaled: all replicas are ready."
    )
    status: Literal["True", "False", "Unknown"] = Field(description="Whether it holds.")
    reason: str = Field(description="Why, in one word that alerts can match on.")
    message: str = Field(description="Why, for people.")
    observed_generation: int = Field(description="The metadata.generation that this is about.")
    last_transition_time: str = Field(
        json_schema_extra={"format": "date-time"}, description="When status last changed."
    )


class ModelStatus(_Observed):
    """A model that ready pods serve."""

    name: str = Field(description="The model's name in URLs.")
    revision: str = Field(description="The revision of these pods.")
    digest: str = Field(description="The digest of the bytes that they fetched.")


class Status(_Observed):
    """What the operator observed."""

    observed_generation: int = Field(
        -1, description="The metadata.generation that this status is about; -1 before the first."
    )
    observed_refresh: str | None = Field(
        None, description=f"The value of the {REFRESH_ANNOTATION} annotation that it is about."
    )
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        },
        description="Ready, Available, Stalled and Scaled.",
    )
    url: str | None = Field(None, description="The service's address inside the cluster.")
    replicas: int = Field(0, description="Pods of all revisions, but for those that are stopping.")
    ready_replicas: int = Field(0, description="Those of them that take requests.")
    selector: str | None = Field(None, description="The label selector of the pods.")
    serving_revision: str | None = Field(
        None, description="The revision that was last promoted. Scaling goes to it."
    )
    wanted_revision: str | None = Field(None, description="The revision that this spec asks for.")
    models: list[ModelStatus] = Field(
        default_factory=list,
        description="What ready pods serve, the serving revision first. Two entries for one "
        "revision mean that the file changed between the starts of its pods.",
    )

    def condition(self, kind: str) -> Condition | None:
        return next((entry for entry in self.conditions if entry.type == kind), None)
