"""Writes a plan's children. Each function returns what the API server would not take."""

from http import HTTPStatus

from modelet.spec import InferenceService
from modelet.spec.activator_api import ACTIVATOR_PORTS
from modelet.spec.group import REVISION_LABEL
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    ENDPOINT_SLICE,
    NETWORK_POLICY,
    POD,
    SERVICE,
    Key,
    Manifest,
)
from modelet_operator.manifests.activator_slice import (
    activation_in,
    addresses_in,
    build_activator_slice,
)
from modelet_operator.manifests.children import (
    build_canary_service,
    build_config_map,
    build_deployment,
    build_disruption_budget,
    build_scale_record,
    build_service,
)
from modelet_operator.manifests.labels import patch_for_labels
from modelet_operator.manifests.names import canary_service_name, grpc_name, own_name, revision_name
from modelet_operator.manifests.network_policy import PolicySettings, build_network_policy
from modelet_operator.manifests.settings import has_tls
from modelet_operator.pods.report import Readings
from modelet_operator.pods.state import is_live
from modelet_operator.problem import Problem
from modelet_operator.reconcile.api_errors import lasting_problem
from modelet_operator.reconcile.children import Children, Rejected
from modelet_operator.reconcile.read import Observed
from modelet_operator.reconcile.validate import ValidatedSpec
from modelet_operator.rollout.canary import CanaryPlan
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.decision import plan_activation
from modelet_operator.scaling.ports import Ports
from modelet_operator.scaling.state import Size

_NO_PORT = Problem(
    "NoActivatorPort",
    f"The activator's {len(ACTIVATOR_PORTS)} pairs of ports are all in use, or were until an hour "
    "ago, so this service cannot scale to zero. Raise minReplicas.",
)


async def write_plan(
    key: Key, children: Children, spec: ValidatedSpec, size: Size, plan: Plan, canary: CanaryPlan
) -> list[Problem]:
    name, scale = own_name(key.name), size.record
    # The count comes first, so that an operator that dies here is followed by one that agrees.
    record = build_scale_record(key, scale.encode()) if scale else None
    problems = await children.keep(CONFIG_MAP, name, record)
    problems += await _write_revisions(key, children, plan)
    # Callers depend on the Service, so a spec that is refused in part must not move it.
    if spec.service and not (spec.fault and callers_service(key, children)):
        problems += await _write_service(key, children, spec.service, plan.serving)
    tls = bool(spec.service and spec.service.spec.tls)
    canary_service = build_canary_service(key, has_tls=tls) if canary.share else None
    problems += await children.keep(SERVICE, canary_service_name(key.name), canary_service)
    problems += await _write_revisions(key, children, canary.plan)
    budget = build_disruption_budget(key, size.replicas if plan.revisions else 0)
    return problems + await children.keep(DISRUPTION_BUDGET, name, budget)


async def _write_revisions(key: Key, children: Children, plan: Plan) -> list[Problem]:
    """One revision's trouble must not keep another from being scaled."""
    problems = []
    for name, revision in plan.revisions.items():
        record, replicas = revision.record, revision.replicas
        try:
            await children.apply(CONFIG_MAP, build_config_map(key, name, record.encode()))
            await children.apply(
                DEPLOYMENT, build_deployment(key, name, record.template, replicas=replicas)
            )
        except Rejected as rejection:
            problems.append(rejection.problem)
    for name, record in plan.retired.items():
        await children.delete(DEPLOYMENT, revision_name(key.name, name))
        kept = build_config_map(key, name, record.encode())
        problems += await children.keep(CONFIG_MAP, revision_name(key.name, name), kept)
    for name in plan.discarded:
        await children.delete(DEPLOYMENT, revision_name(key.name, name))
        await children.delete(CONFIG_MAP, revision_name(key.name, name))
    return problems


async def _write_service(
    key: Key, children: Children, service: InferenceService, serving: Revision | None
) -> list[Problem]:
    """After a rename, the old Service stays until the new one exists."""
    tls = has_tls(serving.record.template) if serving else bool(service.spec.tls)
    manifest = build_service(key, service, has_tls=tls)
    if problems := await children.keep(SERVICE, service.service_name, manifest):
        return problems
    for name in _callers_services(key, children).keys() - {service.service_name}:
        await children.delete(SERVICE, name)
    return []


def callers_service(key: Key, children: Children) -> Manifest | None:
    return next(iter(_callers_services(key, children).values()), None)


def _callers_services(key: Key, children: Children) -> dict[str, Manifest]:
    others = (canary_service_name(key.name), grpc_name(key.name))
    return {name: each for name, each in children.of(SERVICE).items() if name not in others}


async def write_pod_labels(api: Api, pods: list[Manifest], labels: dict[str, str]) -> list[Problem]:
    for pod in pods:
        is_ours = is_live(pod) and REVISION_LABEL in pod["metadata"]["labels"]
        if is_ours and (patch := patch_for_labels(pod, labels)):
            try:
                await api.merge(POD, pod, patch)
            except ApiError as error:
                if problem := lasting_problem(POD, error.status, str(error)):
                    return [problem]
                # If the pod has changed or gone, that brings us back.
                if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                    raise
    return []


async def write_network_policy(
    key: Key,
    children: Children,
    settings: PolicySettings | None,
    service: InferenceService | None,
    observed: Observed,
) -> list[Problem]:
    policy = None
    if settings:
        if not service:
            return []  # What its pods need is unknown, so they keep what they have.
        templates = (each.record.template for each in (*observed.stable, *observed.canary))
        policy = build_network_policy(key, settings, service.spec, templates)
    return await children.keep(NETWORK_POLICY, own_name(key.name), policy)


async def write_activator_slice(
    key: Key,
    children: Children,
    size: Size,
    serving: Revision | None,
    readings: Readings,
    *,
    ports: Ports,
    now: float,
) -> list[Problem]:
    """Keeps the EndpointSlice that leads the service's requests to the activator."""
    name, service = own_name(key.name), callers_service(key, children)
    if not (size.on_demand or size.is_routed):
        return await children.keep(ENDPOINT_SLICE, name, None)
    if not (service and serving):
        return []
    if (port := await ports.of(children.owner, now=now)) is None:
        return [_NO_PORT]
    existing, activators = children.of(ENDPOINT_SLICE).get(name, {}), size.result.activators
    addresses = activators.addresses if activators else addresses_in(existing)
    earlier = activation_in(existing) if existing else None
    activation = plan_activation(size, serving, readings, earlier)
    return await children.keep(
        ENDPOINT_SLICE,
        name,
        build_activator_slice(
            key, service, activation, port=port, addresses=addresses if size.is_routed else {}
        ),
    )
