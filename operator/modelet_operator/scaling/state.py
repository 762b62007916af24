"""What the autoscaler knows of a service and has decided for it, as plain data."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pydantic import Field, ValidationError

from modelet.spec.autoscaling import Autoscaling
from modelet.spec.pod_api import Load, Trial
from modelet_operator.manifests.activator_slice import Addresses
from modelet_operator.pods.state import ReadyPod
from modelet_operator.pods.tallies import Counts
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import Pull, Stored

_KEY = "scale.json"
WAKE_FAILED = "WakeFailed"


class FailedWake(Stored):
    reason: str
    message: str
    # In Unix time.
    at: int


class Scale(Stored):
    """The last decision. It lives in a ConfigMap, so that a restart changes nothing."""

    format: int = 1
    replicas: int = Field(ge=0)
    # Why it is that many, and since which Unix time.
    reason: str
    message: str
    since: int
    # Whether requests should go to the activator, beside any ready pods.
    routed: bool = False
    # When an idle service's EndpointSlice was first seen to lead there.
    routed_since: float | None = None
    # When a service that may sleep was first seen to have no ready pod.
    podless_since: int | None = None
    # Why the last pod that it was woken for did not start, until one has.
    failure: FailedWake | None = Field(default=None, exclude_if=lambda failure: failure is None)

    def encode(self) -> dict[str, str]:
        return {_KEY: self.model_dump_json(by_alias=True)}

    @classmethod
    def decode(cls, data: dict[str, str]) -> Self | None:
        """None if it is damaged. The Deployments then say how many replicas there are."""
        try:
            return cls.model_validate_json(data.get(_KEY, ""))
        except ValidationError:
            return None


class ActivatorState(NamedTuple):
    """What the activators say of one service."""

    addresses: Addresses
    """Where its requests should go, in every IP family."""
    is_wakeable: bool = False
    held: int = 0
    idle_seconds: float = math.inf
    any_answers: bool = False
    """Whether a ready one answers at all, though it may not have heard of this service yet."""
    are_leaving: bool = False
    """Whether the chart is being uninstalled."""


class ScalingResult(NamedTuple):
    scale: Scale | None = None
    activators: ActivatorState | None = None
    """None if it needs no activator, or nothing is known of them yet."""
    loads: tuple[tuple[ReadyPod, Load], ...] = ()
    trial: Trial | None = None
    counts: Counts | None = None
    """Of that trial, as status shows them."""
    verdict: Pull | None = None

    @property
    def fingerprint(self) -> object:
        """The part that a reconcile would act on, or report."""
        scale, activators = self.scale, self.activators
        return (
            scale and (scale.replicas, scale.routed, scale.routed_since is None),
            activators and (activators.addresses, activators.is_wakeable, activators.any_answers),
            [
                (
                    pod.name,
                    load.canary_percent,
                    load.canary_pods > 0,
                    load.canary_tally and load.canary_tally.trial,
                )
                for pod, load in self.loads
                if load.canary_percent is not None or not scale
            ],
            self.counts,
            self.verdict,
        )


@dataclass(frozen=True)
class Size:
    replicas: int
    policy: Autoscaling | None = None
    result: ScalingResult = field(default_factory=ScalingResult)

    @property
    def on_demand(self) -> bool:
        return bool(self.policy and self.policy.reaches_zero)

    @property
    def is_routed(self) -> bool:
        """Whether requests should go to the activator."""
        return bool(self.result.scale and self.result.scale.routed)

    @property
    def failure(self) -> FailedWake | None:
        return self.result.scale.failure if self.result.scale else None

    @property
    def record(self) -> Scale | None:
        """What is to be stored."""
        return self.result.scale if self.policy or self.is_routed else None

    def pods_to_poll(self, plan: Plan) -> tuple[str, tuple[ReadyPod, ...]]:
        """The revision whose `/status` is read, and its pods. A change to a sleeping service has
        a pod only until it is promoted."""
        is_asleep = self.on_demand and not self.replicas
        revision = plan.revisions.get(plan.wanted.id) if is_asleep and plan.wanted else plan.serving
        return (revision.id, revision.ready_pods) if revision else ("", ())
