"""Crops each digit that the finder sees in a picture, and has the model `digits` classify it."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from modelet.adapters import Adapter, Context, InvalidRequest, Tensor

SIZE = 8  # Of a digit, in pixels.
MAX_PIXELS = 2**18


class FindAndClassify(Adapter):
    def to_tensors(self, request: Any, context: Context) -> Sequence[Any]:
        try:
            picture = Image.open(io.BytesIO(request), formats=["PNG"])
            if picture.width * picture.height > MAX_PIXELS:
                raise InvalidRequest(f"Send a picture of at most {MAX_PIXELS} pixels.")
            if min(picture.size) < SIZE or picture.mode.startswith("I"):
                raise InvalidRequest(f"Send an 8-bit picture of at least {SIZE} by {SIZE} pixels.")
            gray, opacity = (np.asarray(picture.convert("LA"), np.float32) / 255).transpose(2, 0, 1)
            ink = (1 - gray) * opacity
        except (OSError, TypeError) as error:
            raise InvalidRequest("Send a PNG file as the body.") from error
        context.state["ink"] = ink
        return [ink[None, None]]

    def from_tensors(self, outputs: Sequence[Tensor], context: Context) -> Any:
        scores, ink = outputs[0][0, 0], context.state["ink"]
        corners = sorted((x, y) for y, x in np.argwhere(scores > 0.5))
        crops = np.array([ink[y : y + SIZE, x : x + SIZE].ravel() for x, y in corners])
        # One call for all of them. Other callers' crops may share its batch.
        answers = context.call("digits", crops)
        return [
            {"box": [x, y, x + SIZE, y + SIZE], "digit": answer["label"]}
            for (x, y), answer in zip(corners, answers, strict=True)
        ]
