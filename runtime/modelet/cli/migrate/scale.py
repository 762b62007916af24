"""What KServe's autoscalers have in common, on its way to `replicas` or `autoscaling`."""

from dataclasses import dataclass, field
from typing import Any

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field
from modelet.spec.autoscaling import SCALE_DOWN_SECONDS

CPU_TARGET = "targetCPUUtilization"
# Both KServe's and a HorizontalPodAutoscaler's.
DEFAULT_CPU_TARGET = 80
OTHER_METRIC = (
    "Modelet scales on requests in flight and on CPU. For another metric, remove spec.autoscaling "
    "and point a HorizontalPodAutoscaler or a KEDA ScaledObject at the resource."
)
_STAND_IN_CONCURRENCY = 16


@dataclass
class Scale:
    least: int
    most: int
    settings: dict[str, Any] = field(default_factory=dict)
    """The other fields of `autoscaling`."""

    @property
    def needs_target(self) -> bool:
        return self.most > max(1, self.least)

    def set_scale_down(self, draft: Draft, seconds: int) -> None:
        shortest, longest = SCALE_DOWN_SECONDS
        nearest = self.settings["scaleDownSeconds"] = min(max(seconds, shortest), longest)
        if nearest != seconds:
            draft.choices.append(f"scaleDownSeconds cannot be {seconds}, so it is {nearest}.")

    def write(self, draft: Draft) -> None:
        if self.least == self.most:
            if self.least > 1:
                draft.put("spec.replicas", self.least)
            return
        if self.needs_target and not self.settings.keys() & {"targetConcurrency", CPU_TARGET}:
            self.settings["targetConcurrency"] = _STAND_IN_CONCURRENCY
            draft.choices.append(
                f"targetConcurrency is {_STAND_IN_CONCURRENCY}, as no target could be carried "
                "over. Set it to the requests that one replica should have at a time."
            )
        if CPU_TARGET in self.settings and _cpu(draft, "requests") is None:
            base = "the CPU limit" if _cpu(draft, "limits") else "one core"
            draft.choices.append(
                f"With no CPU request, {CPU_TARGET} is in percent of {base}. KServe's pods had a "
                "default request: to measure against that, set spec.resources.requests.cpu."
            )
        bounds = {"minReplicas": self.least, "maxReplicas": self.most}
        draft.put("spec.autoscaling", bounds | self.settings)


def cpu_request(draft: Draft) -> object:
    """What a CPU target is a share of. Kubernetes takes a lone limit for the request too."""
    return _cpu(draft, "requests") or _cpu(draft, "limits") or 1


def _cpu(draft: Draft, kind: str) -> object:
    return Field(draft.resource)["spec"]["resources"][kind]["cpu"].value
