"""What a Transformers image processor's file says, in the image adapter's terms.

A key that the file leaves out takes the default of its processor's class, and classes read the
same key in different ways. So only what is certain is taken, and the user is asked for the rest.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from modelet.adapters.base import cannot_follow
from modelet.adapters.folder import ModelFolder
from modelet.adapters.sentence_transformers import object_at, read_sentence_model
from modelet.errors import listed

_FILE = "preprocessor_config.json"
_PROCESSOR_FILE = "processor_config.json"

_INTERPOLATIONS = {0: "Nearest", 1: "Lanczos", 2: "Bilinear", 3: "Bicubic"}
_SQUARE = {"default_to_square": True, "do_center_crop": False}
_CROPPED = {"default_to_square": False, "do_center_crop": True}
_CLASS_DEFAULTS: dict[str, dict[str, Any]] = {
    "vit": {**_SQUARE, "resample": 2},
    "siglip": {**_SQUARE, "resample": 3},
    "clip": {**_CROPPED, "resample": 3},
    "bit": {**_CROPPED, "resample": 3},
    "mobilenetv1": {**_CROPPED, "resample": 2},
    "mobilenetv2": {**_CROPPED, "resample": 2},
    "convnext": {"default_to_square": False, "crop_pct": 0.875, "resample": 3},
    "deit": {"default_to_square": True, "resample": 3},
    "beit": {"default_to_square": True, "resample": 3},
}
# The steps that are followed here, or that only concern training's labels.
_KNOWN_STEPS = (
    "do_center_crop",
    "do_convert_annotations",
    "do_convert_rgb",
    "do_flip_channel_order",
    "do_flip_channels",
    "do_normalize",
    "do_pad",
    "do_reduce_labels",
    "do_rescale",
    "do_resize",
)
# From this size on, ConvNeXt's processor stretches, and no longer crops.
_CONVNEXT_STRETCHES = 384


@dataclass
class Preprocessor:
    fields: dict[str, Any] = field(default_factory=dict)
    """Those of `ImageInput`."""
    before_crop: tuple[int, int] | None = None
    """A height and width to stretch to first, for which `ImageInput` has no field."""
    rounds_crop: bool = False
    """Whether an odd margin is halved to the nearest even pixel, as torchvision does."""
    file: str = _FILE
    unfollowed: dict[str, str] = field(default_factory=dict)
    """The fields that the user must set, each with what the file says in its place."""


def stated_preprocessor(folder: ModelFolder) -> tuple[str, dict[str, Any]]:
    """The file that counts, and its settings."""
    nested = object_at(folder.settings(_PROCESSOR_FILE), "image_processor", _PROCESSOR_FILE)
    file, stated = (_PROCESSOR_FILE, nested) if nested else (_FILE, folder.settings(_FILE))
    steps_off = {key: False for key in stated if key.startswith("do_")}  # As null turns one off.
    return file, steps_off | {key: value for key, value in stated.items() if value is not None}


def read_preprocessor(folder: ModelFolder) -> Preprocessor:
    file, stated = stated_preprocessor(folder)
    if not stated:
        return Preprocessor()
    _refuse_unknown_steps(folder, file, stated)
    named = stated.get("image_processor_type") or stated.get("feature_extractor_type")
    name = str(named or folder.settings("config.json").get("model_type"))
    family = re.sub("(ImageProcessor|FeatureExtractor).*|_", "", name).lower()
    config = _CLASS_DEFAULTS.get(family, {}) | stated
    if family in _CLASS_DEFAULTS:
        found = _geometry(config, family)
        causes = {"do_pad": config.get("do_pad"), "do_resize": config.get("do_resize") is False}
        causes["do_center_crop"] = family == "convnext" and config.get("do_center_crop")
        cause = next((key for key in causes if causes[key]), "size")
    else:
        found, cause = Preprocessor(), "image_processor_type"
    found.file = file
    if not found.fields:
        value = config.get(cause) if family in _CLASS_DEFAULTS else name
        found.unfollowed["resize"] = f"{cause} is {value!r}"
    found.fields |= _values(config, family)
    resample = config.get("resample")
    if type(resample) is int and resample in _INTERPOLATIONS:
        found.fields["interpolation"] = _INTERPOLATIONS[resample]
    elif resample is not None:
        found.unfollowed["interpolation"] = f"resample is {resample!r}"
    return found


def _refuse_unknown_steps(folder: ModelFolder, file: str, stated: dict[str, Any]) -> None:
    unknown = [key for key in stated if key.startswith("do_") and key not in _KNOWN_STEPS]
    unknown = [key for key in unknown if stated[key]]
    model = read_sentence_model(folder, classifies=False)
    options = object_at(model.transformer, "processing_kwargs", model.transformer_file)
    if not unknown and options.get("image"):
        file, unknown = model.transformer_file, ["processing_kwargs.image"]
    if unknown:
        raise cannot_follow(f"{file} sets {listed(unknown)}")


def _values(config: dict[str, Any], family: str) -> dict[str, Any]:
    may_flip = family not in _CLASS_DEFAULTS  # Those classes have no such step.
    flips = may_flip and config.get("do_flip_channel_order", family.startswith("mobilevit"))
    fields: dict[str, Any] = {"layout": "NCHW", "channelOrder": "BGR" if flips else "RGB"}
    if config.get("do_rescale") is False:
        fields["scale"] = 1.0
    elif (scale := config.get("rescale_factor", 1 / 255)) != 1 / 255:
        fields["scale"] = scale
    if config.get("rescale_offset") or config.get("include_top"):
        return fields  # EfficientNet's processor has steps of its own around the mean.
    if config.get("do_normalize") is False:
        return fields | {"mean": [0.0], "std": [1.0]}
    for ours, theirs in (("mean", "image_mean"), ("std", "image_std")):
        if (value := config.get(theirs)) is not None:
            fields[ours] = value if isinstance(value, list) else [value]
    return fields


def _geometry(config: dict[str, Any], family: str) -> Preprocessor:
    size = _size(config.get("size"), square=config["default_to_square"])
    if family == "clip" and config.get("use_square_size") and size.keys() == {"shortest_edge"}:
        size = _size(size["shortest_edge"], square=True)
    crop = _size(config.get("crop_size"), square=True)
    if config.get("do_resize") is False or config.get("do_pad"):
        return Preprocessor()
    if family == "convnext" and size.keys() == {"shortest_edge"}:
        edge = size["shortest_edge"]
        if config.get("do_center_crop") and crop != _size(edge, square=True):
            return Preprocessor()  # A second crop, after its own.
        crop = {"height": edge, "width": edge}
        if edge >= _CONVNEXT_STRETCHES:
            return Preprocessor({"size": crop, "resize": "Stretch"})
        size, config = {"shortest_edge": int(edge / config["crop_pct"])}, {"do_center_crop": True}
    is_whole = size.keys() == {"height", "width"}
    if config.get("do_center_crop") is False and is_whole:
        return Preprocessor({"size": size, "resize": "Stretch"})
    if not config.get("do_center_crop") or crop.keys() != {"height", "width"}:
        return Preprocessor()
    if size == crop:
        return Preprocessor({"size": size, "resize": "Stretch"})
    fields = {"size": crop, "resize": "CenterCrop"}
    if is_whole:
        return Preprocessor(fields, (size["height"], size["width"]))
    if size.keys() == {"shortest_edge"}:
        return Preprocessor({**fields, "shortestEdge": size["shortest_edge"]})
    return Preprocessor()


def _size(stated: object, *, square: bool) -> dict[str, int]:
    if isinstance(stated, dict):
        return {key: value for key, value in stated.items() if value is not None}
    if not isinstance(stated, int):
        return {}
    keys = ("height", "width") if square else ("shortest_edge",)
    return dict.fromkeys(keys, stated)
