"""KServe's deployment mode, on which the meaning of its scaling fields depends."""

from enum import StrEnum

from modelet.cli.migrate.fields import Field, foremost

KSERVE, KNATIVE = "serving.kserve.io/", "autoscaling.knative.dev/"


class Mode(StrEnum):
    KNATIVE = "Knative"
    STANDARD = "Standard"
    MODEL_MESH = "ModelMesh"


_MODES = {"Serverless": Mode.KNATIVE, "RawDeployment": Mode.STANDARD} | {
    each.value: each for each in Mode
}


def annotation(document: Field, *keys: str) -> Field:
    """The first of `keys` that is set. The predictor's overrule the resource's."""
    return foremost(*(place[key] for key in keys for place in _places(document)))


def annotations_under(document: Field, *prefixes: str) -> list[Field]:
    entries = (entry for place in _places(document) for entry in place.entries().items())
    return [field for key, field in entries if key.startswith(prefixes)]


def stated_mode(document: Field) -> Mode | None:
    stated = document["metadata"]["annotations"][KSERVE + "deploymentMode"]
    if stated.text in _MODES:
        stated.accept()
    stated.omit("KServe has no such mode.")
    return _MODES.get(stated.text) or _MODES.get(document["status"]["deploymentMode"].text)


def likely_mode(document: Field) -> Mode:
    """The cluster's default decides. Some fields are of use in only one mode, and so hint at it."""
    predictor = document["spec"]["predictor"]
    if (
        annotation(document, KSERVE + "autoscalerClass").text in ("hpa", "keda", "external", "none")
        or document["spec"]["canary"]
        or predictor["autoScaling"]
        or predictor["deploymentStrategy"]
    ):
        return Mode.STANDARD
    if (
        annotations_under(document, KNATIVE)
        or predictor["containerConcurrency"]
        or predictor["canaryTrafficPercent"]
    ):
        return Mode.KNATIVE
    if predictor["scaleMetric"].text in ("cpu", "memory") or annotations_under(
        document, KSERVE + "metrics", KSERVE + "targetUtilizationPercentage"
    ):
        return Mode.STANDARD
    # Knative is KServe's own default, but a file that says nothing of scaling gets none.
    scales = predictor["scaleMetric"] or predictor["scaleTarget"] or predictor["maxReplicas"].value
    return Mode.KNATIVE if scales or predictor["minReplicas"].value == 0 else Mode.STANDARD


def _places(document: Field) -> tuple[Field, Field]:
    return document["spec"]["predictor"]["annotations"], document["metadata"]["annotations"]
