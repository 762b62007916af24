"""What a cluster must know of each model format. `modelet.formats` has the rest."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Format = Literal[
    "ONNX",
    "SavedModel",
    "ScikitLearn",
    "XGBoost",
    "LightGBM",
    "CatBoost",
    "MLflow",
    "Transformers",
    "Keras",
    "GraphDef",
    "Deeplearning4j",
    "SameDiff",
    "BigDL",
    "Python",
]
Image = Literal["TensorFlow", "Tabular"]

TWO_IMAGES = (
    "no image runs both a SavedModel and a table model. Give each kind a service of its own, or "
    "name an image that has both libraries in runtime.image"
)


@dataclass(frozen=True, kw_only=True)
class FormatSupport:
    image: Image | None
    """The one image that has its library. None if every image has it."""
    can_use_gpu: bool


SUPPORT: dict[Format, FormatSupport] = {
    "ONNX": FormatSupport(image=None, can_use_gpu=True),
    "SavedModel": FormatSupport(image="TensorFlow", can_use_gpu=False),
    "ScikitLearn": FormatSupport(image="Tabular", can_use_gpu=False),
    "XGBoost": FormatSupport(image="Tabular", can_use_gpu=False),
    "LightGBM": FormatSupport(image="Tabular", can_use_gpu=False),
    "CatBoost": FormatSupport(image="Tabular", can_use_gpu=False),
    "MLflow": FormatSupport(image="Tabular", can_use_gpu=False),
    "Transformers": FormatSupport(image=None, can_use_gpu=True),
    "Keras": FormatSupport(image="TensorFlow", can_use_gpu=False),
    "GraphDef": FormatSupport(image="TensorFlow", can_use_gpu=False),
    "Deeplearning4j": FormatSupport(image=None, can_use_gpu=True),
    "SameDiff": FormatSupport(image=None, can_use_gpu=True),
    "BigDL": FormatSupport(image=None, can_use_gpu=True),
    "Python": FormatSupport(image=None, can_use_gpu=True),
}


def images_for(formats: Iterable[Format | None]) -> set[Image]:
    return {image for each in formats if each and (image := SUPPORT[each].image)}


def format_to_declare(found: Iterable[Format | None]) -> Format | None:
    """The first that needs an image of its own, which a pod gets only by `spec.model.format`."""
    return next((each for each in found if each and SUPPORT[each].image), None)
