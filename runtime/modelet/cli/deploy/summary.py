"""What is printed once a service is ready: where it is, and how to try it."""

import shlex

from modelet.cli.deploy.kubectl import Kubectl
from modelet.cli.deploy.plan import Service
from modelet.cli.deploy.request import ADDRESS, LOCAL_PORT, request_to_try
from modelet.logs import printable
from modelet.spec import InferenceService
from modelet.spec.status import Status


def announce(kubectl: Kubectl, service: Service, status: Status) -> str:
    parsed = InferenceService.parse(service.resource)
    spec, ready, exposed = parsed.spec, status.condition("Ready"), status.condition("Exposed")
    if ready and ready.reason == "Stopped":
        return f"{service.name} is stopped, as replicas is 0. `kubectl scale` starts it."

    is_outside = exposed and exposed.status == "True" and status.url != status.internal_url
    url = (None if is_outside else status.internal_url) or status.url or ""
    facts = [f"{service.name} is ready at {url}."]
    if exposed and not is_outside:
        lead = "" if exposed.status == "True" else "It is not exposed yet: "
        facts.append(lead + exposed.message)
    elif status.grpc_url:
        facts.append(f"gRPC is at {status.grpc_url}.")
    if canary := status.condition("CanaryServing"):
        facts.append(f"Its canary: {canary.message}")
    if not status.ready_replicas:
        facts.append("It is scaled to zero, so the first request waits for a pod.")
    address, curl, has_page = url, "curl", not (spec.auth or spec.tls)
    if spec.auth:
        facts.append(f"Set TOKEN to a token of the Secret {spec.auth.bearer_tokens.secret_name}.")
        curl += ' -H "Authorization: Bearer $TOKEN"'
    if spec.expose and is_outside:
        page = f"open {url}/docs, or " * has_page
        way = f"Once {spec.expose.host} leads to the cluster, {page}run:"
    elif not status.ready_replicas:
        way = "`kubectl port-forward` cannot wake it. From a pod of the cluster, run:"
    else:
        address, ports = ADDRESS, f"{LOCAL_PORT}:{spec.service.http_port}"
        if spec.tls:
            facts.append("Set CA to the file of its certificate's authority.")
            address, curl = url, f'{curl} --cacert "$CA" --connect-to ::localhost:{LOCAL_PORT}'
        page = f"open {ADDRESS}/docs, or " * has_page
        forward = [*kubectl.command, "port-forward", f"service/{parsed.service_name}", ports]
        sleeps = spec.autoscaling and spec.autoscaling.reaches_zero
        way = (
            f"To try it from here{', before it is scaled to zero' if sleeps else ''}, run\n\n"
            f"  {shlex.join(forward)}\n\n"
            f"and then {page}in another terminal:"
        )
    request = request_to_try(
        _first_name(parsed, service, status),
        spec.all_models[0],
        service.catalog,
        spec.tensorflow_serving,
        address,
        curl,
    )
    return f"{printable(' '.join(facts))} {way}\n\n  {request}\n"


def _first_name(parsed: InferenceService, service: Service, status: Status) -> str:
    if service.catalog:
        return service.catalog.first.name
    name = parsed.spec.all_models[0].name or service.name
    if status.models and name not in {each.name for each in status.models}:
        return status.models[0].name  # The URI holds a folder of models.
    return name
