"""What must hold before the operator starts. Each check raises ModeletError."""

import re
from collections.abc import Sequence

from modelet.errors import ModeletError
from modelet.spec import InferenceService
from modelet.spec.revision import revision_of
from modelet_operator.kube.api import API_FAILURES, Api, ApiError
from modelet_operator.kube.kinds import DEPLOYMENT, INFERENCE_SERVICE
from modelet_operator.manifests.children import build_deployment
from modelet_operator.manifests.defaults import PodDefaults, SpecDefaults
from modelet_operator.manifests.names import Key
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.reconcile.api_errors import lasting_problem


async def require_access(api: Api, namespaces: Sequence[str]) -> None:
    """Without the CRD, kopf would watch nothing."""
    for namespace in namespaces or (None,):
        try:
            await api.check_access(INFERENCE_SERVICE, namespace)
        except API_FAILURES as error:
            raise ModeletError(
                f"Cannot list {INFERENCE_SERVICE.plural}: {str(error) or 'timed out'}. The "
                "operator needs a reachable API server, and the CRD and role that the chart "
                "installs."
            ) from error


async def require_valid_defaults(api: Api, defaults: PodDefaults, namespace: str) -> None:
    """Only the API server can judge the parts of a pod. Without a dry run now, a slip in them would
    stall every new revision, and be blamed on a spec that does not have it."""
    if defaults.spec == SpecDefaults():
        return
    key = Key(namespace, "modelet-defaults")
    spec = {"model": {"uri": "s3://bucket/model"}}
    service = InferenceService.parse(INFERENCE_SERVICE.manifest(key._asdict(), spec=spec))
    revision = revision_of(service)
    template = build_pod_template(service, revision, defaults)
    try:
        trial = build_deployment(key, revision, template, replicas=0)
        await api.apply(DEPLOYMENT, trial, dry_run=True)
    except ApiError as error:
        problem = lasting_problem(DEPLOYMENT, error.status, str(error))
        field = r"\bspec\.(?=pod|resources)"
        message, faults = re.subn(field, "defaults.", problem.message if problem else "")
        # Any other refusal is this one namespace's policy, which says nothing of the rest.
        if faults:
            raise ModeletError(f"The defaults cannot be used. {message}") from error
