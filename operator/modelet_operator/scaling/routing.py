"""The part of a reconcile that keeps a service's way to the activator."""

from modelet.spec.activator_api import ROUTE_PORTS, Route
from modelet.spec.autoscaling import Autoscaling
from modelet_operator.kube.kinds import ENDPOINT_SLICE, Manifest
from modelet_operator.manifests.names import Key, own_name
from modelet_operator.manifests.route_slice import addresses_in, build_route_slice, route_in
from modelet_operator.pods.report import AVAILABLE, Readings
from modelet_operator.problem import Problem
from modelet_operator.reconcile.children import Children
from modelet_operator.revision import Revision
from modelet_operator.scaling.ports import Ports
from modelet_operator.scaling.sizing import Size

# An object's annotations end at 256 KiB. A probe of any further model wakes the service.
_MAX_MODELS = 256
_MAX_VERSIONS = 32
_NO_PORT = Problem(
    "NoActivatorPort",
    f"The activator's {len(ROUTE_PORTS)} pairs of ports are all in use, or were until an hour ago, "
    "so this service cannot scale to zero. Raise minReplicas.",
)


async def write_route(
    key: Key,
    children: Children,
    size: Size,
    *,
    service: Manifest | None,
    serving: Revision | None,
    readings: Readings,
    ports: Ports,
    now: float,
) -> list[Problem]:
    name = own_name(key.name)
    if not (size.on_demand or size.is_routed):
        return await children.keep(ENDPOINT_SLICE, name, None)
    if not (service and serving):
        return []
    if (port := await ports.of(children.owner, now=now)) is None:
        return [_NO_PORT]
    existing, listening = children.of(ENDPOINT_SLICE).get(name, {}), size.outcome.listening
    addresses = listening.addresses if listening else addresses_in(existing)
    route = _route(size.policy, serving, readings, route_in(existing) if existing else None)
    return await children.keep(
        ENDPOINT_SLICE,
        name,
        build_route_slice(
            key, service, route, port=port, addresses=addresses if size.is_routed else ()
        ),
    )


def _route(
    policy: Autoscaling | None, serving: Revision, readings: Readings, earlier: Route | None
) -> Route:
    models = earlier.models if earlier and earlier.revision == serving.id else {}
    reports = (readings.get(pod.name) for pod in serving.ready_pods)
    if report := next((each for each in reports if isinstance(each, dict)), None):
        models = {
            name: [each.version for each in versions if each.state == AVAILABLE][:_MAX_VERSIONS]
            for name, versions in sorted(report.items())[:_MAX_MODELS]
        }
    if earlier and not (policy and policy.reaches_zero):
        seconds = earlier.timeout_seconds  # Those that are held keep the time they were promised.
    else:
        seconds = (policy or Autoscaling.parse({"maxReplicas": 1})).activation_timeout_seconds
    available = {name: versions for name, versions in models.items() if versions}
    return Route(timeout_seconds=seconds, revision=serving.id, models=available)
