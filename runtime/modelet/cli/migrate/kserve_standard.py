"""Scaling in KServe's Standard mode, by a HorizontalPodAutoscaler or KEDA."""

import re

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field, foremost
from modelet.cli.migrate.kserve_mode import KSERVE, annotation
from modelet.cli.migrate.scale import (
    CPU_TARGET,
    DEFAULT_CPU_TARGET,
    OTHER_METRIC,
    Scale,
    cpu_request,
)
from modelet.spec.autoscaling import MAX_CPU_TARGET, MAX_REPLICAS

_NEEDS_KNATIVE = "KServe scales on concurrency only in Knative mode."
_CORES = re.compile(r"(\d{0,9}\.?\d{1,9})(m?)")


def read_standard(draft: Draft, document: Field, least: int) -> Scale:
    predictor = document["spec"]["predictor"]
    most, floor = predictor["maxReplicas"], max(1, least)
    if most.value == 0:
        most.accept()  # The same as unset.
    scale = Scale(least, most.take_count(floor, MAX_REPLICAS, default=floor))
    if not scale.needs_target:
        return scale

    if metrics := predictor["autoScaling"]["metrics"].elements():
        targets = [_listed_target(draft, each) for each in metrics]
        # Of several, the one that needs the most replicas decides.
        percent = min(filter(None, targets), default=None)
    else:
        percent = _plain_target(document)
    if percent:
        scale.settings[CPU_TARGET] = percent
    window = predictor["autoScaling"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"]
    if (seconds := window.take_number(0, 3600)) is not None:
        scale.set_scale_down(draft, int(seconds))
    predictor["autoScaling"]["behavior"].omit_rest(
        "Only the wait before replicas are removed can be set."
    )
    return scale


def _plain_target(document: Field) -> int | None:
    predictor = document["spec"]["predictor"]
    metric = foremost(predictor["scaleMetric"], annotation(document, KSERVE + "metrics"))
    percentage = annotation(document, KSERVE + "targetUtilizationPercentage")
    target, kind = foremost(predictor["scaleTarget"], percentage), predictor["scaleMetricType"]
    if metric.value not in (None, "cpu"):
        for field in (metric, target, kind):
            field.omit(_NEEDS_KNATIVE if metric.text == "concurrency" else OTHER_METRIC)
        return None
    metric.accept()
    if kind.text == "Utilization":
        kind.accept()
    kind.omit("KServe takes a CPU's scaleTarget for a percentage whatever this says.")
    return target.take_count(1, MAX_CPU_TARGET, default=DEFAULT_CPU_TARGET)


def _listed_target(draft: Draft, metric: Field) -> int | None:
    resource = metric["resource"]
    if (metric["type"].text, resource["name"].text) != ("Resource", "cpu"):
        metric.omit(OTHER_METRIC)
        return None
    target = resource["target"]
    if target["type"].value in (None, "Utilization"):
        percent = target["averageUtilization"].take_count(
            1, MAX_CPU_TARGET, default=DEFAULT_CPU_TARGET
        )
    elif target["type"].text == "AverageValue" and (share := _share(draft, target["averageValue"])):
        percent = share
    else:
        metric.omit("A CPU target must be a Utilization, or an AverageValue such as 500m.")
        return None
    for field in (metric["type"], resource["name"], target["type"]):
        field.accept()
    return percent


def _share(draft: Draft, amount: Field) -> int | None:
    """An amount of CPU, in percent of the request."""
    wanted, request = _cores(amount.value), _cores(cpu_request(draft))
    percent = round(100 * wanted / request) if wanted and request else 0
    if not 1 <= percent <= MAX_CPU_TARGET:
        return None
    amount.accept()
    draft.choices.append(
        f"An averageValue of {amount.value} became {percent}% of the CPU request, which it now "
        "follows."
    )
    return percent


def _cores(quantity: object) -> float | None:
    found = _CORES.fullmatch(str(quantity))
    return float(found[1]) / (1000 if found[2] else 1) if found else None
