"""What the activator is told of a service: its models, and how long to hold a request. Pure."""

from modelet.spec.activator_api import Route
from modelet.spec.autoscaling import Autoscaling
from modelet_operator.pods.report import AVAILABLE, Readings
from modelet_operator.rollout.revisions import Revision

# An object's annotations end at 256 KiB. A probe of any further model wakes the service.
_MAX_MODELS = 256
_MAX_VERSIONS = 32


def plan_route(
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
