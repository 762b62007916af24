"""Finds the faults in a spec that the CRD could not, before anything is frozen."""

from dataclasses import dataclass, replace

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.revision import canary_revision_of, revision_of
from modelet_operator.gpu.inventory import GpuInventory
from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, Key, Manifest
from modelet_operator.manifests.access import refuse_python_beside_credentials
from modelet_operator.manifests.children import build_deployment
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.names import revision_name
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.problem import Problem
from modelet_operator.reconcile.api_errors import with_first_message
from modelet_operator.reconcile.children import Children, Rejected
from modelet_operator.reconcile.read import missing_config_maps
from modelet_operator.rollout.diagnosis import missing_config_map
from modelet_operator.rollout.revisions import DesiredRevision, Revision, read_records


@dataclass(frozen=True)
class ValidatedSpec:
    """As much as can be used of what the user asks for."""

    service: InferenceService | None = None
    revision: str | None = None
    wanted: DesiredRevision | None = None
    fault: Problem | None = None


@dataclass(frozen=True)
class SpecValidator:
    api: Api
    defaults: PodDefaults
    key: Key
    resource: Manifest
    children: Children
    gpus: GpuInventory

    async def validate(self) -> ValidatedSpec:
        try:
            service = InferenceService.parse({**self.resource, "status": None})
        except InvalidSpec as error:
            return ValidatedSpec(fault=Problem(error.reason, str(error)))
        return await self._validate(service, revision_of(service))

    async def validate_canary(
        self, service: InferenceService | None, *, stable: Revision | None
    ) -> ValidatedSpec:
        """Until the spec's revision serves as `stable`, a canary has no contract to keep."""
        if not (service and stable and (canary := service.as_canary())):
            return ValidatedSpec()
        return await self._validate(canary, canary_revision_of(canary, stable=stable.id), stable.id)

    async def _validate(
        self, service: InferenceService, revision: str, canary_of: str | None = None
    ) -> ValidatedSpec:
        is_frozen = self._is_frozen(revision)
        try:
            if not is_frozen:  # One that an earlier operator admitted goes on as it is.
                refuse_python_beside_credentials(self.defaults.spec.under(service.spec))
            template = build_pod_template(service, revision, self.defaults, canary_of=canary_of)
            if service.spec.gpu and await self.gpus.is_autopilot(self._trial(revision, template)):
                defaults = replace(self.defaults, is_autopilot=True)
                template = build_pod_template(service, revision, defaults, canary_of=canary_of)
        except InvalidSpec as error:
            return ValidatedSpec(fault=Problem(error.reason, str(error)))
        if not is_frozen:
            try:
                await self.children.apply(DEPLOYMENT, self._trial(revision, template), dry_run=True)
            except Rejected as rejection:
                fault = with_first_message(rejection.problem, self.resource)
                return ValidatedSpec(service, revision, fault=fault)
        missing = await missing_config_maps(self.api, self.key.namespace, [template])
        wanted = DesiredRevision(revision, template, missing_config_map(template, missing))
        return ValidatedSpec(service, revision, wanted)

    def _trial(self, revision: str, template: Manifest) -> Manifest:
        return build_deployment(self.key, revision, template, replicas=0)

    def _is_frozen(self, revision: str) -> bool:
        """In its own record, or in that of a successor to its lost pin."""
        config_maps = self.children.of(CONFIG_MAP)
        return revision_name(self.key.name, revision) in config_maps or any(
            record.origin == revision for record in read_records(config_maps.values())[0].values()
        )
