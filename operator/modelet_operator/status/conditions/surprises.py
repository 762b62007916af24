"""What serves, and is not quite what the spec suggests. These are there only while they hold."""

from modelet.errors import PinLost
from modelet_operator.manifests.settings import has_gpu
from modelet_operator.pods.report import AVAILABLE, Readings
from modelet_operator.problem import sentence
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.conditions import ConditionValue


def cpu_fallback(serving: Revision | None, readings: Readings) -> ConditionValue | None:
    found = [
        (version.device == "cpu", name, version.cpu_fallback)
        for report in readings.values()
        if isinstance(report, dict)
        for name, versions in report.items()
        for version in versions
        if version.state == AVAILABLE and (version.device == "cpu" or version.cpu_fallback)
    ]
    if not (found and serving and has_gpu(serving.record.template)):
        return None
    is_whole, name, cause = max(found, key=lambda each: each[0])
    why = sentence(cause) if cause else "The pod's log says why."
    if is_whole:
        message = f"Model {name!r} runs on the CPU, although spec.gpu is set. {why}"
        return ConditionValue(True, "OnCpu", message)
    return ConditionValue(True, "PartlyOnCpu", f"Part of model {name!r} runs on the CPU. {why}")


def model_overwritten(plan: Plan) -> ConditionValue | None:
    serving = plan.serving
    if serving and serving.record.lost:
        return ConditionValue(
            True,
            PinLost.reason,
            f"The files of revision {serving.id} were replaced in their store, so it can start no "
            "pod. The new bytes are tried as a revision of their own.",
        )
    if serving and serving.record.epoch and not _is_restored(serving, plan):
        return ConditionValue(
            True,
            "OtherBytes",
            f"Revision {serving.id} serves files that were replaced in their store, under the spec "
            f"that began as {serving.origin}. Refresh the service if that was meant.",
        )
    return None


def report_cut_off(*serving: Revision | None) -> ConditionValue | None:
    """A later pod's report is not needed, as that pod holds itself to the record."""
    for revision in filter(None, serving):
        record = revision.record
        is_cut_off = any(pod.is_report_cut_off for pod in revision.ready_pods)
        if is_cut_off and not (record.pin and record.contract):
            lacks = "" if record.pin else "no pin, so its pods may serve different bytes"
            if not record.contract:
                lacks += f"{', and ' if lacks else ''}no contract to check the next revision by"
            return ConditionValue(
                True,
                "TooManyContainers",
                f"Revision {revision.id} has {lacks}. The kubelet cut off what its pods reported, "
                "as it may once a pod has more than six containers, with injected ones. Remove "
                "some, and refresh the service.",
            )
    return None


def _is_restored(serving: Revision, plan: Plan) -> bool:
    """Whether the first bytes were put back."""
    first = plan.revisions.get(serving.origin)
    record, pin = first.record if first else plan.retired.get(serving.origin), serving.record.pin
    return bool(record and record.pin and pin and record.pin.admits(pin))
