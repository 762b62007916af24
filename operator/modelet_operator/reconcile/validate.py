"""Finds the faults in a spec that the CRD could not, before anything is frozen."""

from dataclasses import dataclass

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.revision import canary_revision_of, revision_of
from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, Manifest
from modelet_operator.manifests.children import build_deployment
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.names import Key, revision_name
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.pods.state import needed_config_maps
from modelet_operator.problem import Problem
from modelet_operator.reconcile.api_errors import as_first_told
from modelet_operator.reconcile.children import Children, Rejected
from modelet_operator.revision import Wanted
from modelet_operator.rollout.diagnosis import missing_config_map
from modelet_operator.rollout.revisions import read_records


@dataclass(frozen=True)
class Request:
    """As much as can be used of what the user asks for."""

    service: InferenceService | None = None
    revision: str | None = None
    wanted: Wanted | None = None
    fault: Problem | None = None


@dataclass(frozen=True)
class Admission:
    api: Api
    defaults: PodDefaults
    key: Key
    resource: Manifest
    children: Children

    async def of_spec(self) -> Request:
        try:
            service = InferenceService.parse({**self.resource, "status": None})
        except InvalidSpec as error:
            return Request(fault=Problem(error.reason, str(error)))
        return await self._admit(service, revision_of(service))

    async def of_canary(self, canary: InferenceService, *, stable: str) -> Request:
        return await self._admit(canary, canary_revision_of(canary, stable=stable), stable)

    async def _admit(
        self, service: InferenceService, revision: str, canary_of: str | None = None
    ) -> Request:
        try:
            template = build_pod_template(service, revision, self.defaults, canary_of=canary_of)
        except InvalidSpec as error:
            return Request(fault=Problem(error.reason, str(error)))
        if not self._is_frozen(revision):
            trial = build_deployment(self.key, revision, template, replicas=0)
            try:
                await self.children.apply(DEPLOYMENT, trial, dry_run=True)
            except Rejected as rejection:
                fault = as_first_told(rejection.problem, self.resource)
                return Request(service, revision, fault=fault)
        missing = await missing_config_maps(self.api, self.key.namespace, [template])
        wanted = Wanted(revision, template, missing_config_map(template, missing))
        return Request(service, revision, wanted)

    def _is_frozen(self, revision: str) -> bool:
        """In its own record, or in that of a successor to its lost pin."""
        config_maps = self.children.of(CONFIG_MAP)
        return revision_name(self.key.name, revision) in config_maps or any(
            record.origin == revision for record in read_records(config_maps.values())[0].values()
        )


async def missing_config_maps(api: Api, namespace: str, pods: list[Manifest]) -> list[str]:
    return [
        name
        for name in {name for pod in pods for name in needed_config_maps(pod)}
        if not await api.get(CONFIG_MAP, Key(namespace, name), metadata_only=True)
    ]
