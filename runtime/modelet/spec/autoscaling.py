"""`spec.autoscaling`: how many replicas follow from the load. It is no part of a revision."""

from typing import Self

from pydantic import ConfigDict, Field, model_validator

from modelet.spec.base import Schema, cel

MAX_REPLICAS = 10_000
MAX_CONCURRENCY = 1_000_000
MAX_CPU_TARGET = 100_000
SCALE_DOWN_SECONDS = (10, 3600)

_ORDERED = "minReplicas must not be above maxReplicas"
_NEEDS_A_TARGET = (
    "set targetConcurrency, targetCPUUtilization or both, or nothing decides when to add a replica"
)
_NEEDS_ZERO = "idleSeconds and activationTimeoutSeconds have no effect unless minReplicas is 0"
_LEAST = "(has(self.minReplicas) ? self.minReplicas : 1)"


class Autoscaling(Schema):
    """Sets the number of replicas from the load."""

    model_config = ConfigDict(
        json_schema_extra=cel(
            (f"{_LEAST} <= self.maxReplicas", _ORDERED),
            (
                "has(self.targetConcurrency) || has(self.targetCPUUtilization)"
                f" || self.maxReplicas == 1 || self.maxReplicas <= {_LEAST}",
                _NEEDS_A_TARGET,
            ),
            (
                f"{_LEAST} == 0 || !(has(self.idleSeconds) || has(self.activationTimeoutSeconds))",
                _NEEDS_ZERO,
            ),
        )
    )

    min_replicas: int = Field(
        1,
        ge=0,
        le=MAX_REPLICAS,
        description="The fewest replicas. With 0, an idle service has no pods, and its next "
        "request waits for one. Default: 1.",
    )
    max_replicas: int = Field(ge=1, le=MAX_REPLICAS, description="The most replicas.")
    target_concurrency: float | None = Field(
        None,
        gt=0,
        le=MAX_CONCURRENCY,
        description="How many requests each replica should have on average, queued or running.",
    )
    target_cpu_utilization: int | None = Field(
        None,
        alias="targetCPUUtilization",
        ge=1,
        le=MAX_CPU_TARGET,
        description="How much CPU each replica should use, in percent of its CPU request, or of "
        "one core if none is set. With both targets, the one that needs more replicas decides.",
    )
    scale_down_seconds: int = Field(
        300,
        ge=SCALE_DOWN_SECONDS[0],
        le=SCALE_DOWN_SECONDS[1],
        description="For how long fewer replicas must have been enough before some are removed. "
        "Default: 300.",
    )
    idle_seconds: int = Field(
        300,
        ge=1,
        le=30 * 86400,
        description="With minReplicas 0, how long after its last request a service gives up its "
        "pods. Default: 300.",
    )
    activation_timeout_seconds: int = Field(
        600,
        ge=1,
        le=3600,
        description="With minReplicas 0, how long a request waits for a pod before it is refused. "
        "Default: 600.",
    )

    @property
    def reaches_zero(self) -> bool:
        return self.min_replicas == 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(_ORDERED)
        has_target = self.target_concurrency or self.target_cpu_utilization
        if not has_target and self.max_replicas > max(1, self.min_replicas):
            raise ValueError(_NEEDS_A_TARGET)
        only_for_zero = {"idle_seconds", "activation_timeout_seconds"}
        if not self.reaches_zero and only_for_zero & self.model_fields_set:
            raise ValueError(_NEEDS_ZERO)
        return self
