"""The arguments and flags that several commands share."""

import re
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

_SECONDS_PER_UNIT = {"": 1, "s": 1, "m": 60, "h": 3600}


def _seconds(duration: str) -> int:
    found = re.fullmatch(r"(\d+)([smh]?)", duration)
    if not found:
        raise BadParameter("write it as 90s, 10m or 1h.")
    return int(found[1]) * _SECONDS_PER_UNIT[found[2]]


TargetArgument = Annotated[
    str,
    Argument(
        metavar="TARGET", help="An InferenceService file, a model, a folder of models, or a URI."
    ),
]
FileOption = Annotated[
    str | None,
    Option(metavar="PATH", help="Which model of the folder or repository, if it has several."),
]
EntrypointOption = Annotated[
    str | None,
    Option(metavar="MODULE:NAME", help="The modelet.Model in the folder, as in model:Detector."),
]
AllowPickleOption = Annotated[
    bool,
    Option("--allow-pickle", help="Load a joblib or pickle file, which runs the code in it."),
]
MissingValueOption = Annotated[
    float | None,
    Option(metavar="NUMBER", help="The `missing` that an XGBoost model was trained with."),
]
NormalizerOption = Annotated[
    Literal["Apply", "Ignore"] | None,
    Option(case_sensitive=False, help="What to do with a Deeplearning4j zip's normalizer."),
]
TruncateOption = Annotated[
    bool,
    Option("--truncate", help="Cut a text that is too long for the model, and do not refuse it."),
]
ModelUriOption = Annotated[
    str | None,
    Option(metavar="URI", help="Load this in place of the InferenceService's spec.model.uri."),
]
DeviceOption = Annotated[
    Literal["cpu", "cuda"] | None,
    Option(help="Where to run.", show_default="cuda if spec.gpu is set"),
]
PackageOption = Annotated[
    list[str] | None,
    Option(
        "--package",
        metavar="NAME[==VERSION]",
        help="A wheel for the model's process, as in spec.runtime.packages. Repeatable.",
    ),
]
ServiceArgument = Annotated[str, Argument(metavar="NAME", help="The InferenceService's name.")]
NamespaceOption = Annotated[
    str | None, Option("--namespace", "-n", help="As for kubectl.", show_default=False)
]
ContextOption = Annotated[str | None, Option(help="As for kubectl.", show_default=False)]
TimeoutOption = Annotated[
    int, Option(parser=_seconds, metavar="TIME", help="How long to wait for a pod or a rollout.")
]
