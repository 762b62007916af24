"""The part of a reconcile that keeps a service's Ingresses or routes.

Nothing that goes wrong here reaches the rest: the model serves inside the cluster regardless.
"""

from collections.abc import Iterable
from http import HTTPStatus

from modelet.errors import InvalidSpec
from modelet.spec.expose import Expose, Gateway, Ingress
from modelet_operator.exposure.discovery import IngressDiscovery, gateway_api_missing
from modelet_operator.exposure.selection import choose_listener, unnamed_class
from modelet_operator.kube.api import ApiError
from modelet_operator.kube.kinds import (
    ENDPOINT_SLICE,
    GATEWAY,
    GRPC_ROUTE,
    HTTP_ROUTE,
    INGRESS,
    INGRESS_CLASS,
    ROUTE_KINDS,
    SERVICE,
    Key,
    Kind,
    Manifest,
)
from modelet_operator.manifests.ingress import build_grpc_slice, build_ingresses
from modelet_operator.manifests.names import grpc_name, own_name
from modelet_operator.manifests.routes import build_routes
from modelet_operator.problem import Problem, sentence
from modelet_operator.reconcile.children import Children, Stale
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.conditions.access import unprotected
from modelet_operator.status.conditions.exposure import (
    AWAITING_ROLLOUT,
    Attachment,
    Exposure,
    through_gateway,
    through_ingress,
    unexposed,
    up_to_the_pods,
)

_FAILED = "ExposeFailed"
_NO_SERVICE = Problem("NoService", "There is no Service to lead to. Stalled has the cause.")


async def write_exposure(
    key: Key,
    children: Children,
    spec: Manifest,
    answering: list[Revision],
    *,
    service: Manifest | None,
    discovery: IngressDiscovery,
) -> Exposure | None:
    """`spec` is the resource's, which may be at fault elsewhere. None if it exposes nothing."""
    try:
        expose = Expose.parse(spec["expose"]) if "expose" in spec else None
    except InvalidSpec as error:
        return unexposed(Problem(error.reason, f"spec.expose: {error}"))
    if not (expose and service):
        # With no Service of ours, the name that they lead to may be someone else's.
        fault = await _keep_only(key, children, ())
        problem = fault or (_NO_SERVICE if expose else None)
        return unexposed(problem) if problem else None
    is_exposed = any(map(children.of, (INGRESS, *ROUTE_KINDS)))
    if not is_exposed and (gaps := unprotected(spec, answering)):
        return unexposed(Problem(AWAITING_ROLLOUT, f"{gaps} It is not exposed until that ends."))
    expose = expose.for_pods_with_tls() if "tls" in spec else expose
    if expose.gateway:
        exposure = await _by_gateway(key, children, expose, expose.gateway, service, discovery)
    else:
        assert expose.ingress
        exposure = await _by_ingress(key, children, expose, expose.ingress, service, discovery)
    return up_to_the_pods(exposure, expose, answering)


async def _by_ingress(
    key: Key,
    children: Children,
    expose: Expose,
    ingress: Ingress,
    service: Manifest,
    discovery: IngressDiscovery,
) -> Exposure:
    classes, class_name = discovery.visible(INGRESS_CLASS, key.namespace), ingress.class_name
    if not (class_name or expose.names_class_by_annotation):
        existing = children.of(INGRESS).get(own_name(key.name), {}).get("spec", {})
        class_name = unnamed_class(classes, present=existing.get("ingressClassName"))
    wanted = list(build_ingresses(key, expose, ingress, service, class_name=class_name))
    if expose.has_grpc and (activator_slice := children.of(ENDPOINT_SLICE).get(own_name(key.name))):
        wanted.append(build_grpc_slice(key, activator_slice))
    fault = await _keep_only(key, children, wanted)
    ingresses = children.of(INGRESS)
    for_http = ingresses.pop(own_name(key.name), None)
    written = [for_http, *ingresses.values()] if for_http else []
    return through_ingress(expose, ingress, written, classes=classes, fault=fault)


async def _by_gateway(
    key: Key,
    children: Children,
    expose: Expose,
    gateway: Gateway,
    service: Manifest,
    discovery: IngressDiscovery,
) -> Exposure:
    parent = Key(gateway.namespace or key.namespace, gateway.name)
    gateways = discovery.visible(GATEWAY, parent.namespace)
    hosts = {HTTP_ROUTE: expose.host} | ({GRPC_ROUTE: expose.grpc_host} if expose.grpc_host else {})
    unusable = {kind: discovery.why_unusable(kind, key.namespace) for kind in hosts}
    no_gateways = discovery.why_unusable(GATEWAY, parent.namespace)
    if unknown := [e for e in (*unusable.values(), no_gateways) if e and e.reason == _FAILED]:
        return unexposed(unknown[0])  # A route that names no listener would also get plain HTTP.
    found = (gateways or {}).get(parent)
    listeners = {
        host: listener
        for kind, host in hosts.items()
        if found
        and (
            listener := choose_listener(
                found, kind, host=host, namespace=key.namespace, section=gateway.section_name
            )
        )
    }
    names = {host: listener["name"] for host, listener in listeners.items()}
    routes = zip(hosts, build_routes(key, expose, gateway, service, listeners=names), strict=True)
    fault = await _keep_only(key, children, (route for kind, route in routes if not unusable[kind]))
    attachments = [
        Attachment(kind.name, route, listeners.get(host))
        for kind, host in hosts.items()
        for route in children.of(kind).values()
    ]
    fault = next(filter(None, (*unusable.values(), no_gateways, fault)), None)
    if HTTP_ROUTE.name not in (each.kind for each in attachments):
        attachments = []
    return through_gateway(expose, parent, attachments, gateways=gateways, fault=fault)


async def _keep_only(key: Key, children: Children, wanted: Iterable[Manifest]) -> Problem | None:
    """Writes those, and deletes the other children that exposure makes."""
    own, grpc = own_name(key.name), grpc_name(key.name)
    by_name = {(each["kind"], each["metadata"]["name"]): each for each in wanted}
    slots = [(INGRESS, own), (SERVICE, grpc), (ENDPOINT_SLICE, grpc), (INGRESS, grpc)]
    problems: list[Problem] = []
    for kind, name in (*slots, *((kind, own) for kind in ROUTE_KINDS)):
        manifest = by_name.get((kind.name, name))
        if (kind, name) == (INGRESS, grpc) and grpc not in children.of(SERVICE):
            manifest = None  # It would lead to someone else's.
        problems += await _keep(children, kind, name, manifest)
    return next(iter(problems), None)


async def _keep(
    children: Children, kind: Kind, name: str, manifest: Manifest | None
) -> list[Problem]:
    try:
        return await children.keep(kind, name, manifest)
    except ApiError as error:
        if error.status == HTTPStatus.CONFLICT:
            raise Stale from error
        is_unserved = error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED)
        if is_unserved and kind in ROUTE_KINDS:
            return [gateway_api_missing(kind)]
        # As when the admission webhook of an ingress controller is down.
        message = (
            f"The {kind.name} could not be written, and is tried again: {sentence(str(error))}"
        )
        return [Problem(_FAILED, message)]
