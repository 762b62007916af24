"""Scaling in KServe's Knative mode, where its fields overwrite Knative's annotations."""

import math
import re

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field, foremost
from modelet.cli.migrate.kserve_mode import KNATIVE, annotation
from modelet.cli.migrate.scale import CPU_TARGET, DEFAULT_CPU_TARGET, OTHER_METRIC, Scale
from modelet.spec.autoscaling import MAX_CONCURRENCY, MAX_CPU_TARGET, MAX_REPLICAS
from modelet.spec.normalize import as_stored

_OWN_CLASS, _HPA_CLASS = "kpa.autoscaling.knative.dev", "hpa.autoscaling.knative.dev"
# Knative's defaults.
_CONCURRENCY, _UTILIZATION, _WINDOW_SECONDS = 100, 70, 60
_MAX_SECONDS = 86400
_CHOSEN_MOST = 10
_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = r"(\d*\.?\d+)(ms|s|m|h)"


def read_knative(draft: Draft, document: Field, least: int) -> Scale:
    predictor = document["spec"]["predictor"]
    floor = _setting(document, "min-scale")
    if str(floor.value) == str(least):
        floor.accept()
    floor.omit("KServe overwrites it with minReplicas, which is 1 unless set.")
    scale = Scale(least, _most(draft, document, least))
    if scale.least == scale.most:
        return scale

    kind = _setting(document, "class")
    if kind.text in (_OWN_CLASS, _HPA_CLASS):
        kind.accept()
    if scale.needs_target:
        metric = foremost(predictor["scaleMetric"], _setting(document, "metric"))
        target = foremost(predictor["scaleTarget"], _setting(document, "target"))
        name = metric.value or ("cpu" if kind.text == _HPA_CLASS else "concurrency")
        if name == "concurrency":
            metric.accept()
            scale.settings["targetConcurrency"] = _concurrency(draft, document, target)
        elif name == "cpu":
            metric.accept()
            percent = target.take_number(1, MAX_CPU_TARGET, whole=False)
            scale.settings[CPU_TARGET] = math.ceil(percent or DEFAULT_CPU_TARGET)
        for field in (metric, target):
            field.omit(OTHER_METRIC)
    if kind.text != _HPA_CLASS:
        _read_delays(draft, document, scale)
    _carry_initial(draft, _setting(document, "initial-scale"), scale)
    return scale


def _setting(document: Field, name: str) -> Field:
    """Knative still reads the camelCase names that it began with."""
    older = re.sub("-(.)", lambda found: found[1].upper(), name)
    return annotation(document, *(KNATIVE + each for each in dict.fromkeys((name, older))))


def _most(draft: Draft, document: Field, least: int) -> int:
    field, limit = document["spec"]["predictor"]["maxReplicas"], _setting(document, "max-scale")
    if field.value == 0:
        field.accept()  # The same as unset.
    else:
        limit = foremost(field, limit)
    if str(limit.value) == "0":
        limit.accept()
    elif most := limit.take_number(max(1, least), MAX_REPLICAS):
        return int(most)
    chosen = min(max(_CHOSEN_MOST, 2 * least), MAX_REPLICAS)
    draft.choices.append(f"maxReplicas is {chosen}. Knative had no limit, and Modelet needs one.")
    return chosen


def _concurrency(draft: Draft, document: Field, target: Field) -> float:
    """Knative aims for only a share of its target, which containerConcurrency caps."""
    # On a copy, as the limit itself is not honoured.
    limit = Field(document["spec"]["predictor"]["containerConcurrency"].value)
    given = (each.take_number(0.01, MAX_CONCURRENCY, whole=False) for each in (target, limit))
    total = min(filter(None, given), default=None)
    share = _setting(document, "target-utilization-percentage").take_number(1, 100, whole=False)
    aim: float = as_stored(round((total or _CONCURRENCY) * (share or _UTILIZATION) / 100, 6))
    if not (total and share):
        draft.choices.append(
            f"targetConcurrency is {aim}, as Knative aims for {share or _UTILIZATION:g}% of "
            f"{total or _CONCURRENCY:g}. Its config-autoscaler may have had other defaults."
        )
    return aim


def _read_delays(draft: Draft, document: Field, scale: Scale) -> None:
    """Knative's average has fallen a window after the load did, and its delays start then."""
    window = _seconds(_setting(document, "window")) or _WINDOW_SECONDS
    quiet = window + _seconds(_setting(document, "scale-down-delay"))
    if scale.needs_target:
        scale.set_scale_down(draft, quiet)
        draft.choices.append(
            f"scaleDownSeconds stands for Knative's window of {window} s and its scale-down delay."
        )
    if scale.least == 0:
        retention = _seconds(_setting(document, "scale-to-zero-pod-retention-period"))
        scale.settings["idleSeconds"] = quiet + retention
        draft.choices.append(
            f"idleSeconds stands for Knative's window of {window} s, its scale-down delay and its "
            "retention period."
        )


def _seconds(duration: Field) -> int:
    """0 if there is none."""
    parts = re.findall(_DURATION_PART, duration.text)
    seconds = sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in parts)
    if re.fullmatch(f"0|({_DURATION_PART})+", duration.text) and seconds <= _MAX_SECONDS:
        duration.accept()
        return math.ceil(seconds)
    duration.omit("It is not a duration of up to a day, such as 90s or 1m30s.")
    return 0


def _carry_initial(draft: Draft, initial: Field, scale: Scale) -> None:
    if str(initial.value) == "0":
        initial.omit("A new revision starts one pod, to show that its model serves.")
    elif (count := initial.take_count(1, scale.most, default=1)) > max(1, scale.least):
        draft.put("spec.replicas", count)
        draft.choices.append(
            "initial-scale became replicas, which only a new service starts with. A later "
            "revision takes over the count of the one before."
        )
