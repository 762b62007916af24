"""How many of KServe's replicas there are, and how new ones replace them."""

from modelet.cli.migrate.draft import Draft
from modelet.cli.migrate.fields import Field
from modelet.cli.migrate.kserve_knative import read_knative
from modelet.cli.migrate.kserve_mode import (
    KNATIVE,
    KSERVE,
    Mode,
    annotation,
    annotations_under,
    likely_mode,
    stated_mode,
)
from modelet.cli.migrate.kserve_standard import read_standard
from modelet.spec.autoscaling import MAX_REPLICAS
from modelet.spec.group import API_VERSION, KIND

_FIELDS = (
    *("minReplicas", "maxReplicas", "scaleMetric", "scaleTarget", "scaleMetricType"),
    "autoScaling",
)
_ANNOTATIONS = (
    *(KSERVE + name for name in ("autoscalerClass", "metrics", "targetUtilizationPercentage")),
    KNATIVE,
)
_MEANS = {
    Mode.KNATIVE: "the count follows the requests",
    Mode.STANDARD: "the count is fixed unless maxReplicas is set",
}


def carry_scaling(draft: Draft, document: Field) -> None:
    """After the container's resources, on which a CPU target depends."""
    predictor = document["spec"]["predictor"]
    reason = _carry_count(draft, document)
    for field in [predictor[name] for name in _FIELDS] + annotations_under(document, *_ANNOTATIONS):
        field.omit_rest(reason)
    _carry_strategy(draft, predictor["deploymentStrategy"])


def _carry_count(draft: Draft, document: Field) -> str:
    """Gives the reason for which the scaling fields that it did not take are left out."""
    predictor, stated = document["spec"]["predictor"], stated_mode(document)
    stop = document["metadata"]["annotations"][KSERVE + "stop"]
    if str(stop.value).lower() == "true":
        draft.carry(stop, "spec.replicas", 0)
        return (
            "The service is stopped, so replicas is 0. To get its scaling, import it without the "
            "stop annotation."
        )
    if str(stop.value).lower() == "false":
        stop.accept()
    mode, least = stated or likely_mode(document), predictor["minReplicas"]
    if mode == Mode.MODEL_MESH:
        draft.choices.append("There is one replica, as ModelMesh scales runtimes and not models.")
        return "ModelMesh does not read it."
    scaler = annotation(document, KSERVE + "autoscalerClass")
    if mode == Mode.STANDARD and scaler.text in ("external", "none"):
        return _carry_unscaled(draft, scaler, least)
    if scaler.text in (("kpa",) if mode == Mode.KNATIVE else ("hpa", "keda")):
        scaler.accept()

    read = read_knative if mode == Mode.KNATIVE else read_standard
    scale = read(draft, document, least.take_count(0, MAX_REPLICAS, default=1))
    scale.write(draft)
    # A count that the file fixes is the same in both modes.
    if not stated and predictor["maxReplicas"].value != max(1, scale.least):
        draft.choices.append(
            f"The file names no deployment mode, and is read as in {mode} mode, where "
            f"{_MEANS[mode]}. For the other, set the annotation {KSERVE}deploymentMode."
        )
    kind = annotation(document, KNATIVE + "class").text
    had_hpa = kind.startswith("hpa.") if mode == Mode.KNATIVE else scaler.text != "keda"
    if scale.least == 0 and had_hpa:
        draft.choices.append(
            "minReplicas is 0 as written, so an idle service has no pods. KServe's "
            "HorizontalPodAutoscaler kept one: set minReplicas to 1 for that."
        )
    if not scale.needs_target:
        return f"It has no effect, as the count never rises above {scale.most}."
    return f"Modelet's autoscaler has no such setting, or KServe ignores it here, in {mode} mode."


def _carry_unscaled(draft: Draft, scaler: Field, least: Field) -> str:
    scaler.accept()
    if scaler.text == "external":
        draft.tasks.append(
            "Point your autoscaler's scaleTargetRef at "
            f"{{apiVersion: {API_VERSION}, kind: {KIND}, name: {draft.name}}}."
        )
        return "Your own autoscaler sets the count, which starts at 1."
    if least.value == 0:
        least.omit("With no autoscaler nothing would wake the service, so it has one replica.")
    elif count := least.take_number(1, MAX_REPLICAS):
        draft.put("spec.replicas", int(count))
    return "With autoscalerClass none, the count is fixed."


def _carry_strategy(draft: Draft, strategy: Field) -> None:
    """Whoever forbids a surge has no room for one, and SurgeFirst would wait for ever."""
    kind, surge = strategy["type"], strategy["rollingUpdate"]["maxSurge"]
    if kind.text == "Recreate" or surge.value in (0, "0", "0%"):
        draft.carry(strategy, "spec.rollout.strategy", "ReplaceFirst")
    strategy.omit(
        "New pods start beside the old ones, one at a time. See spec.rollout.strategy and maxSurge."
    )
