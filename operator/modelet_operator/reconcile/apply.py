"""Writes a plan's children. Each function returns what the API server would not take."""

from modelet.spec import InferenceService
from modelet_operator.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    NETWORK_POLICY,
    SERVICE,
    Manifest,
)
from modelet_operator.manifests.children import (
    build_canary_service,
    build_config_map,
    build_deployment,
    build_disruption_budget,
    build_service,
)
from modelet_operator.manifests.names import (
    Key,
    canary_service_name,
    grpc_name,
    own_name,
    revision_name,
)
from modelet_operator.manifests.network_policy import PolicySettings, build_network_policy
from modelet_operator.problem import Problem
from modelet_operator.reconcile.children import Children, Rejected
from modelet_operator.reconcile.read import Observed
from modelet_operator.rollout.plan import Plan


async def write_revisions(key: Key, children: Children, plan: Plan) -> list[Problem]:
    """One revision's trouble must not keep another from being scaled."""
    rejections = []
    for name, revision in plan.revisions.items():
        record, replicas = revision.record, revision.replicas
        try:
            await children.apply(CONFIG_MAP, build_config_map(key, name, record))
            await children.apply(
                DEPLOYMENT, build_deployment(key, name, record.template, replicas=replicas)
            )
        except Rejected as rejection:
            rejections.append(rejection.problem)
    for name in plan.discarded:
        await children.delete(DEPLOYMENT, revision_name(key.name, name))
        await children.delete(CONFIG_MAP, revision_name(key.name, name))
    return rejections


async def write_service(key: Key, children: Children, service: InferenceService) -> list[Problem]:
    """After a rename, the old Service stays until the new one exists."""
    if rejections := await children.keep(
        SERVICE, service.service_name, build_service(key, service)
    ):
        return rejections
    for name in _callers_services(key, children).keys() - {service.service_name}:
        await children.delete(SERVICE, name)
    return []


def callers_service(key: Key, children: Children) -> Manifest | None:
    return next(iter(_callers_services(key, children).values()), None)


def _callers_services(key: Key, children: Children) -> dict[str, Manifest]:
    others = (canary_service_name(key.name), grpc_name(key.name))
    return {name: each for name, each in children.of(SERVICE).items() if name not in others}


async def write_canary_service(key: Key, children: Children, *, wanted: bool) -> list[Problem]:
    service = build_canary_service(key) if wanted else None
    return await children.keep(SERVICE, canary_service_name(key.name), service)


async def write_budget(key: Key, children: Children, replicas: int) -> list[Problem]:
    budget = build_disruption_budget(key, replicas)
    return await children.keep(DISRUPTION_BUDGET, own_name(key.name), budget)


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
