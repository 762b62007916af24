"""What the pods themselves report."""

from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.pods.report import Readings
from modelet_operator.problem import counted
from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.models import failed_newest


def reported(readings: Readings) -> dict[str, ConditionValue]:
    """A condition that we know nothing of is left out."""
    silent = {pod: each for pod, each in readings.items() if isinstance(each, Unreachable)}
    values = {}
    if silent:
        pod = min(silent)
        values["PodsReachable"] = ConditionValue(
            False,
            "PodsUnreachable",
            f"The operator cannot read {len(silent)} of {counted(len(readings), 'pod')}, so "
            f"status.models may be incomplete, and autoscaling removes no replica. "
            f"Pod {pod}: {silent[pod].cause}",
        )
    elif readings:
        message = f"The operator has read {counted(len(readings), 'pod')}."
        values["PodsReachable"] = ConditionValue(True, "PodsRead", message)
    if failures := failed_newest(readings):
        more = f" It is one of {len(failures)} such models." if len(failures) > 1 else ""
        values["VersionsCurrent"] = ConditionValue(False, "VersionFailed", failures[0] + more)
    elif len(silent) < len(readings):
        message = "No model's newest version has failed to load."
        values["VersionsCurrent"] = ConditionValue(True, "NoVersionFailed", message)
    return values
