"""All that a status is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from modelet.spec.pod_api import HTTP_PORT_NAME, HTTPS_PORT_NAME, Load
from modelet.spec.status import HistoryEntry
from modelet_operator.kube.kinds import Key, Manifest
from modelet_operator.manifests.children import port_named
from modelet_operator.manifests.settings import has_tls
from modelet_operator.pods.report import Readings
from modelet_operator.problem import Problem
from modelet_operator.rollout.canary import CanaryPlan
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.state import Size
from modelet_operator.status.conditions.exposure import Exposure, url_of


@dataclass(frozen=True, kw_only=True)
class StatusInputs:
    key: Key
    generation: int
    refresh: str | None
    size: Size
    # None if the spec is too broken to have one.
    wanted: str | None
    plan: Plan
    canary: CanaryPlan | None = None
    service: Manifest | None
    exposure: Exposure | None = None
    # How the pods that answer fall short of the spec's auth and tls.
    unprotected: str = ""
    # What is wrong with the spec, or keeps a child from being written.
    fault: Problem | None = None
    # What the serving revision's pods say. None while we wait for the first of them.
    readings: Readings | None = field(default_factory=dict)
    history: Sequence[HistoryEntry] = ()

    @property
    def replicas(self) -> int:
        return self.size.replicas

    @property
    def is_stopped(self) -> bool:
        return not self.replicas and not self.size.on_demand

    @property
    def revisions(self) -> list[Revision]:
        """The stable ones, the latest first, and then the canary's."""
        plans = (self.plan, *([self.canary.plan] if self.canary else ()))
        return [
            revision
            for plan in plans
            for revision in sorted(plan.revisions.values(), key=lambda e: -e.record.promotion)
        ]

    @property
    def loads(self) -> dict[str, Load]:
        """What the serving revision's pods last said, by name."""
        serving = self.plan.serving
        own = {pod.name for pod in serving.ready_pods} if serving else set()
        return {pod.name: load for pod, load in self.size.result.loads if pod.name in own}

    @property
    def pods_without_share(self) -> list[str]:
        if not (self.canary and (share := self.canary.share)):
            return []
        return [name for name, load in self.loads.items() if not load.follows(share)]

    @property
    def ready(self) -> int:
        return sum(revision.ready for revision in self.plan.revisions.values())

    @property
    def internal_url(self) -> str | None:
        if not self.service:
            return None
        host = f"{self.service['metadata']['name']}.{self.key.namespace}.svc"
        port = port_named(self.service, HTTPS_PORT_NAME, HTTP_PORT_NAME)
        serving = self.plan.serving
        scheme = "https" if serving and has_tls(serving.record.template) else "http"
        return url_of(scheme, host, port)
