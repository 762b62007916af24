"""The objects that the operator first applies for a resource, with no cluster.

A canary's are among them, though they wait until the stable revision serves. The way to the
activator is not. Nor is what only the cluster knows: a model's contract, the default
IngressClass, LimitRanges, and a Gateway's listeners.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

from modelet.spec import InferenceService
from modelet.spec.resource import Spec
from modelet.spec.revision import canary_revision_of, revision_of
from modelet_operator.kube.kinds import Key, Manifest
from modelet_operator.manifests.access import refuse_python_beside_credentials
from modelet_operator.manifests.children import (
    build_canary_service,
    build_config_map,
    build_deployment,
    build_disruption_budget,
    build_scale_record,
    build_service,
    build_share,
)
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.ingress import build_ingresses
from modelet_operator.manifests.labels import with_labels
from modelet_operator.manifests.network_policy import build_network_policy
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.manifests.routes import build_routes
from modelet_operator.rollout.canary import plan_canary
from modelet_operator.rollout.plan import plan_rollout
from modelet_operator.rollout.revisions import DesiredRevision, Revision
from modelet_operator.scaling.decision import first_scale


def render(service: InferenceService, namespace: str, defaults: PodDefaults) -> list[Manifest]:
    """Raises InvalidSpec."""
    refuse_python_beside_credentials(defaults.spec.under(service.spec))
    key, name = Key(namespace, service.metadata.name), revision_of(service)
    wanted = DesiredRevision(name, build_pod_template(service, name, defaults))
    replicas, now = service.spec.replicas, time.time()
    scale = service.spec.autoscaling and first_scale(service.spec.autoscaling, replicas, now=now)
    replicas = scale.replicas if scale else replicas
    plan = plan_rollout([], wanted, replicas=replicas, now=now)
    revision = plan.revisions[name]
    budget = build_disruption_budget(key, replicas)
    callers = build_service(key, service, has_tls=bool(service.spec.tls))
    policy = defaults.network_policy
    children = [
        *([build_network_policy(key, policy, service.spec)] if policy else []),
        *([build_scale_record(key, scale.encode())] if scale else []),
        *_revision(key, revision),
        callers,
        *_canary(key, service, revision, defaults, now=now),
        *([budget] if budget else []),
        *_exposure(key, service.spec, callers),
    ]
    return [with_labels(child, service.spec.labels) for child in children]


def _revision(key: Key, revision: Revision) -> Iterator[Manifest]:
    record = revision.record
    yield build_config_map(key, revision.id, record.encode())
    yield build_deployment(key, revision.id, record.template, replicas=revision.replicas)


def _canary(
    key: Key, service: InferenceService, stable: Revision, defaults: PodDefaults, *, now: float
) -> Iterator[Manifest]:
    if not (service.spec.canary and (canary := service.as_canary())):
        return
    refuse_python_beside_credentials(defaults.spec.under(canary.spec))
    name = canary_revision_of(canary, stable=stable.id)
    plan = plan_canary(
        [],
        DesiredRevision(name, build_pod_template(canary, name, defaults, canary_of=stable.id)),
        stable=replace(stable, scheduled=stable.replicas),
        share=build_share(key, service.spec.canary),
        replicas=stable.replicas,
        now=now,
    )
    yield build_canary_service(key, has_tls=bool(service.spec.tls))
    yield from _revision(key, plan.revisions[name])


def _exposure(key: Key, spec: Spec, service: Manifest) -> Iterator[Manifest]:
    expose = spec.expose.for_pods_with_tls() if spec.expose and spec.tls else spec.expose
    if expose and (ingress := expose.ingress):
        yield from build_ingresses(key, expose, ingress, service, class_name=ingress.class_name)
    if expose and expose.gateway:
        yield from build_routes(key, expose, expose.gateway, service, listeners={})
