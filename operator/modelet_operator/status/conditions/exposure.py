"""Whether a service can be reached from outside the cluster, as far as the cluster says."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from modelet.spec.expose import Expose, Ingress
from modelet_operator.kube.kinds import Key, Manifest
from modelet_operator.manifests.ingress import NGINX, TRAEFIK
from modelet_operator.manifests.settings import exposed_at, has_tls
from modelet_operator.problem import Problem, sentence
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.conditions import ConditionValue

AWAITING_ROLLOUT = "AwaitingRollout"

_USUAL_PORTS = {"http": 80, "https": 443}
_REMEDIES = {
    "NotAllowedByListeners": "Have the listener allow this namespace, or set gateway.sectionName.",
    "NoMatchingListenerHostname": "Use a host that the listener takes.",
    "NoMatchingParent": "Correct gateway.sectionName.",
    "UnsupportedProtocol": "If that is about gRPC, set grpcHost, or grpc: false.",
}


class Exposure(NamedTuple):
    condition: ConditionValue
    url: str | None = None
    grpc_url: str | None = None


class Attachment(NamedTuple):
    """A route as the API server has it, and the listener that it names, if we know that."""

    kind: str
    route: Manifest
    listener: Manifest | None


def unexposed(problem: Problem, url: str | None = None) -> Exposure:
    return Exposure(ConditionValue(False, problem.reason, problem.message), url)


def through_ingress(
    expose: Expose,
    ingress: Ingress,
    written: Sequence[Manifest],
    *,
    classes: Mapping[Key, Manifest] | None,
    fault: Problem | None,
) -> Exposure:
    """The first that is `written` is HTTP's. `classes` is None where we may not read them."""
    scheme = "https" if ingress.has_tls else "http"
    port = expose.port or _USUAL_PORTS[scheme]
    url = _url(scheme, expose, port) if written else None
    if problem := fault or next(_ingress_problems(expose, written, classes), None):
        return unexposed(problem, url)
    if not expose.has_grpc:
        field = "grpcHost" if expose.path else "grpc"
        return _exposed(url, None, f"For gRPC too, set expose.{field}.")
    chosen = (classes or {}).get(Key("", written[0]["spec"].get("ingressClassName", "")), {})
    controller = chosen.get("spec", {}).get("controller")
    if controller == NGINX and not ingress.has_tls:
        return _exposed(url, None, "ingress-nginx passes gRPC on only with TLS.")
    if controller not in (NGINX, TRAEFIK) and ingress.grpc_annotations is None:
        note = "Whether gRPC gets through is unknown. Set the controller's ingress.grpcAnnotations."
        return _exposed(url, None, note)
    return _exposed(url, f"{scheme}://{expose.grpc_host or expose.host}:{port}")


def through_gateway(
    expose: Expose,
    parent: Key,
    attachments: Sequence[Attachment],
    *,
    gateways: Mapping[Key, Manifest] | None,
    fault: Problem | None,
) -> Exposure:
    """The first attachment is the HTTPRoute's. `gateways` is None where we may not read them."""
    url = None
    if attachments and (listener := attachments[0].listener):
        url = _url(listener["protocol"].lower(), expose, expose.port or listener["port"])
    if problem := fault or next(_gateway_problems(parent, attachments, gateways), None):
        return unexposed(problem, url)
    if not (listener := attachments[-1].listener):
        message = (
            f"Gateway {parent} has accepted {expose.host}. Its scheme and port are unknown, as the "
            f"operator does not watch the namespace {parent.namespace}."
        )
        return Exposure(ConditionValue(True, "Accepted", message))
    host, port = expose.grpc_host or expose.host, expose.port or listener["port"]
    grpc_url = f"{listener['protocol'].lower()}://{host}:{port}"
    return _exposed(url, grpc_url if expose.has_grpc else None)


def up_to_the_pods(exposure: Exposure, expose: Expose, answering: Sequence[Revision]) -> Exposure:
    """What the controller has accepted may yet fail on the last hop."""
    if not exposure.condition.status:
        return exposure
    for revision in answering if expose.path else ():
        if exposed_at(revision.record.template) != expose.exposed_at:
            message = f"Revision {revision.id} still answers, and not at {expose.exposed_at}."
            return unexposed(Problem(AWAITING_ROLLOUT, message), exposure.url)
    if any(has_tls(each.record.template) for each in answering):
        way = (
            "a Gateway needs a BackendTLSPolicy"
            if expose.gateway
            else "Traefik needs a ServersTransport"
        )
        note = f"It must trust the pods' certificate, for which {way}."
        message = f"{exposure.condition.message} {note}"
        return exposure._replace(condition=ConditionValue(True, "Accepted", message))
    return exposure


def _exposed(url: str | None, grpc_url: str | None, note: str = "") -> Exposure:
    grpc = f", and gRPC from {grpc_url}" if grpc_url else ""
    message = f"The controller takes HTTP from {url}{grpc}. {note}".strip()
    return Exposure(ConditionValue(True, "Accepted", message), url, grpc_url)


def _url(scheme: str, expose: Expose, port: int) -> str:
    return url_of(scheme, expose.host, port) + (expose.path or "")


def url_of(scheme: str, host: str, port: int) -> str:
    return f"{scheme}://{host}" if port == _USUAL_PORTS[scheme] else f"{scheme}://{host}:{port}"


def _ingress_problems(
    expose: Expose, written: Sequence[Manifest], classes: Mapping[Key, Manifest] | None
) -> Iterator[Problem]:
    for each in written:
        name = each["spec"].get("ingressClassName")
        has_address = each.get("status", {}).get("loadBalancer", {}).get("ingress")
        # Some controllers take an Ingress that has no class.
        needs_class = name or not (has_address or expose.names_class_by_annotation)
        if classes is not None and needs_class and Key("", name) not in classes:
            missing = f"no IngressClass {name!r}" if name else "no default IngressClass"
            remedy = "Install an ingress controller."
            if classes:
                names = ", ".join(sorted(key.name for key in classes))
                remedy = f"Set expose.ingress.className to one of: {names}."
            yield Problem("IngressClassNotFound", f"The cluster has {missing}. {remedy}")
        if not has_address:
            yield Problem(
                "AwaitingController",
                f"No controller has given Ingress {each['metadata']['name']} an address. If this "
                "lasts, see that the controller runs, and that it publishes its address.",
            )


def _gateway_problems(
    parent: Key, attachments: Sequence[Attachment], gateways: Mapping[Key, Manifest] | None
) -> Iterator[Problem]:
    gateway = (gateways or {}).get(parent)
    if gateways is not None and not gateway:
        message = f"There is no Gateway {parent}. Create it, or correct expose.gateway."
        yield Problem("GatewayNotFound", message)
    for attachment in attachments:
        if gateway:
            yield from _listener_problems(parent, gateway, attachment)
        yield from _route_problems(parent, attachment)


def _listener_problems(parent: Key, gateway: Manifest, attachment: Attachment) -> Iterator[Problem]:
    spec = attachment.route["spec"]
    if not (listener := attachment.listener):
        section = spec["parentRefs"][0].get("sectionName")
        yield Problem(
            "NoListener",
            f"Gateway {parent} has no HTTP or HTTPS listener{f' {section!r}' if section else ''} "
            f"that takes {attachment.kind}s for {spec['hostnames'][0]} from this namespace. Look "
            "at its listeners' hostname and allowedRoutes.",
        )
        return
    status = gateway["status"]
    own = (each for each in status["listeners"] if each["name"] == listener["name"])
    # One broken listener makes some controllers report the whole Gateway, so ours counts first.
    for condition in next(own, status)["conditions"]:
        if condition["type"] in ("Accepted", "Programmed", "ResolvedRefs"):
            yield Problem(
                "GatewayNotReady",
                f"Listener {listener['name']} of Gateway {parent} does not serve: "
                f"{_describe(condition)} `kubectl describe gateway` has more.",
            )


def _route_problems(parent: Key, attachment: Attachment) -> Iterator[Problem]:
    route = attachment.route
    metadata, section = route["metadata"], route["spec"]["parentRefs"][0].get("sectionName")
    conditions = {
        condition["type"]: condition
        for each in route.get("status", {}).get("parents", ())
        if (ref := each["parentRef"]).get("sectionName") == section
        and Key(ref.get("namespace", metadata["namespace"]), ref["name"]) == parent
        for condition in each.get("conditions", ())
        if condition.get("observedGeneration") in (None, metadata["generation"])
    }
    subject = f"{attachment.kind} {metadata['name']}"
    for kind in ("Accepted", "ResolvedRefs"):
        if (condition := conditions.get(kind, {})).get("status") == "False":
            remedy = _REMEDIES.get(condition["reason"], "`kubectl describe` it for more.")
            message = f"Gateway {parent} does not serve {subject}: {_describe(condition)} {remedy}"
            yield Problem("RouteNotAccepted", message)
    if conditions.get("Accepted", {}).get("status") != "True":
        yield Problem(
            "AwaitingController",
            f"No controller has accepted {subject}. If this lasts, see that the controller of "
            f"Gateway {parent} runs.",
        )


def _describe(condition: Manifest) -> str:
    return sentence(": ".join(filter(None, (condition["reason"], condition.get("message")))))
