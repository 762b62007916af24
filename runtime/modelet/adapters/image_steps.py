"""Resolves every step from a picture to a tensor: by the spec, the model's shape, or its folder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from modelet.adapters.base import ModelView
from modelet.adapters.preprocessor import Preprocessor, read_preprocessor, stated_preprocessor
from modelet.adapters.timm_config import read_timm_preprocessor
from modelet.adapters.transformers_config import timm_settings
from modelet.errors import InvalidSignature, InvalidSpec, listed, prefixed
from modelet.spec.adapter import ImageInput
from modelet.tensors import TensorSpec

_CHANNELS = (1, 3)
_VALUE_FIELDS = ("scale", "mean", "std")
_RESIZE_FIELDS = ("resize", "shortestEdge", "interpolation")
_AXES = {"NCHW": (1, 2, 3), "NHWC": (3, 1, 2)}


@dataclass(frozen=True)
class ImageSteps:
    settings: ImageInput
    """With all that is needed filled in."""
    node: TensorSpec
    height: int
    width: int
    channels: int
    before_crop: tuple[int, int] | None
    rounds_crop: bool


def resolve_steps(declared: ImageInput, view: ModelView) -> ImageSteps:
    node = _only_input(view)
    shape = node.shape or (None,) * 4
    written = declared.as_written()
    stored = _stored(view, written, is_grey=1 in shape[1:])
    fields: dict[str, Any] = stored.fields | _implied(shape, written, stored.fields) | written

    # The stored crop belongs to the stored size.
    is_as_stored = all(fields.get(key) == stored.fields.get(key) for key in ("size", "resize"))
    if not is_as_stored and stored.fields.get("resize") == "CenterCrop":
        for key in {"resize", "shortestEdge"} - written.keys():
            fields.pop(key, None)
    before_crop = stored.before_crop if is_as_stored and not declared.shortest_edge else None

    takes_bytes = node.dtype == np.uint8
    if takes_bytes:
        if unused := [key for key in _VALUE_FIELDS if key in written]:
            raise InvalidSignature(f"the model takes uint8 pixels, so remove {listed(unused)}.")
        fields = {key: value for key, value in fields.items() if key not in _VALUE_FIELDS}
    axes = _AXES.get(fields.get("layout", ""))
    channels = (axes and shape[axes[0]]) or 3
    needed = ["size", "resize", "layout"]
    needed += ["channelOrder"] * (channels == 3) + ["mean", "std"] * (not takes_bytes)
    needed += [key for key in stored.unfollowed if key not in needed]
    if missing := [key for key in needed if key not in fields]:
        causes = " and ".join(stored.unfollowed[key] for key in missing if key in stored.unfollowed)
        raise InvalidSignature(
            f"set {listed(missing)} as the model was trained. Neither its shape nor {stored.file} "
            f"settles that{causes and f', as its {causes}'}, and a guess would give wrong answers."
        )
    with prefixed(f"{stored.file} does not fit. ", InvalidSignature, InvalidSpec):
        settings = ImageInput.parse(fields)
    assert settings.size
    steps = ImageSteps(
        settings,
        node,
        settings.size.height,
        settings.size.width,
        channels,
        before_crop,
        stored.rounds_crop,
    )
    _check(steps)
    return steps


def _stored(view: ModelView, written: dict[str, Any], *, is_grey: bool) -> Preprocessor:
    of_timm = timm_settings(view.folder)
    if not of_timm or stated_preprocessor(view.folder)[1]:
        return read_preprocessor(view.folder)
    stored = read_timm_preprocessor(of_timm)
    # A spec that was written before timm's settings were read has all of its own, and keeps them.
    is_whole = "resize" in written and (is_grey or "channelOrder" in written)
    if is_whole and any(written.get(key) != stored.fields.get(key) for key in _RESIZE_FIELDS):
        kept = {key: value for key, value in stored.fields.items() if key not in _RESIZE_FIELDS}
        return Preprocessor(kept, file=stored.file)
    return stored


def _only_input(view: ModelView) -> TensorSpec:
    node = view.inputs[0] if len(view.inputs) == 1 else None
    if (
        node is None
        or not (node.dtype.kind == "f" or node.dtype == np.uint8)
        or (node.shape is not None and len(node.shape) != 4)
    ):
        has = ", ".join(f"{each.name!r} ({each})" for each in view.inputs)
        raise InvalidSignature(
            "the model must have one input, of floats or uint8 in four dimensions, but has "
            f"{has or 'none'}. Write a Python adapter for it."
        )
    return node


def _implied(
    shape: tuple[int | None, ...], written: dict[str, Any], stored: dict[str, Any]
) -> dict[str, Any]:
    fitting = [layout for layout, axes in _AXES.items() if shape[axes[0]] in _CHANNELS]
    implied: dict[str, Any] = {"layout": fitting[0]} if len(fitting) == 1 else {}
    if axes := _AXES.get((stored | implied | written).get("layout", "")):
        height, width = shape[axes[1]], shape[axes[2]]
        if height and width:
            implied["size"] = {"height": height, "width": width}
    return implied


def _check(steps: ImageSteps) -> None:
    settings, size = steps.settings, (steps.height, steps.width)
    made = (steps.channels, *size) if settings.layout == "NCHW" else (*size, steps.channels)
    if steps.channels not in _CHANNELS or not steps.node.declares((1, *made)):
        raise InvalidSignature(
            f"the input {steps.node.name!r} is {steps.node}, which does not take a grey or "
            f"colour picture of {steps.height} by {steps.width} in the layout {settings.layout}."
        )
    for name, values in (("mean", settings.mean), ("std", settings.std)):
        if values and len(values) not in (1, steps.channels):
            raise InvalidSignature(
                f"{name} has {len(values)} values, but the model takes {steps.channels} channels."
            )
    resized = steps.before_crop or ((settings.shortest_edge or max(size),) * 2)
    if any(before < after for before, after in zip(resized, size, strict=True)):
        raise InvalidSignature(f"shortestEdge must be at least {max(size)}, to fill the size.")
