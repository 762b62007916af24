"""What the `config.json` of a timm model says about its pictures, as timm reads it to evaluate."""

import math
from typing import Any

from modelet.adapters.preprocessor import Preprocessor
from modelet.errors import InvalidSignature

_FILE = "pretrained_cfg in config.json"
_DEFAULTS: dict[str, Any] = {
    "input_size": [3, 224, 224],
    "interpolation": "bicubic",
    "crop_pct": 0.875,
    "crop_mode": "center",
    "mean": [0.485, 0.456, 0.406],
    "std": [0.229, 0.224, 0.225],
}
_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "lanczos")


def read_timm_preprocessor(stated: dict[str, Any]) -> Preprocessor:
    config = _DEFAULTS | {key: value for key, value in stated.items() if value}
    match config["input_size"], config["crop_pct"]:
        case [int(), int(height), int(width)], int(kept) | float(kept) if 1e-3 < kept < math.inf:
            scaled = math.floor(height / kept), math.floor(width / kept)
        case _:
            raise InvalidSignature(
                f"{_FILE} must have three whole numbers as input_size, and a fraction as crop_pct."
            )
    found = Preprocessor(file=_FILE, rounds_crop=True)
    found.fields = {
        "size": {"height": height, "width": width},
        "layout": "NCHW",
        "channelOrder": "RGB",
        "mean": config["mean"],
        "std": config["std"],
    }
    mode = config["crop_mode"]
    if mode == "squash":
        found.fields["resize"], found.before_crop = "CenterCrop", scaled
    elif mode == "center" and height == width:
        found.fields |= {"resize": "CenterCrop", "shortestEdge": scaled[0]}
    else:
        found.unfollowed["resize"] = f"crop_mode is {mode!r} for a size of {height} by {width}"
    if (interpolation := config["interpolation"]) in _INTERPOLATIONS:
        found.fields["interpolation"] = str(interpolation).capitalize()
    else:
        found.unfollowed["interpolation"] = f"interpolation is {interpolation!r}"
    return found
