"""A picture becomes a tensor."""

import io
from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.PngImagePlugin import MAX_TEXT_CHUNK, MAX_TEXT_MEMORY

from modelet.adapters.base import ModelView, fields_of
from modelet.adapters.image_steps import resolve_steps
from modelet.adapters.python_api import Context, ImageGeometry
from modelet.budget import scratch, take
from modelet.errors import InvalidRequest, InvalidSignature, TooLarge
from modelet.limits import LIMITS
from modelet.spec.adapter import ImageInput
from modelet.tensors import STRING, Tensor, TensorSpec
from modelet.values import STRICT, describe, is_b64, to_tensor

_FORM = '{"image": {"b64": "..."}}'
_BYTES = TensorSpec("image", STRING, ())

_MAX_SCALED_PIXELS, _TILE_PIXELS = 2**26, 2**16
_WEIGHT_BYTES, _WIDEST_CHARACTER = 64, 4

_FORMATS = ("JPEG", "PNG", "WEBP")
# By EXIF's orientation. Pillow's exif_transpose also rewrites the other tags, and fails on one
# that a camera gave the wrong type.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class ImageReader:
    def __init__(self, settings: ImageInput, view: ModelView, *, other_keys: bool) -> None:
        self._steps = steps = resolve_steps(settings, view)
        self._other_keys = other_keys
        self.settings = settings = steps.settings
        self._resampling = Image.Resampling[(settings.interpolation or "Bilinear").upper()]
        # What each of the 256 levels becomes, in each channel.
        levels = np.tile(np.arange(256.0), (steps.channels, 1))
        if settings.mean and settings.std:
            mean, std = (np.reshape(each, (-1, 1)) for each in (settings.mean, settings.std))
            levels = (levels * (settings.scale or 1 / 255) - mean) / std
            if steps.node.dtype.kind == "f" and abs(levels).max() > np.finfo(steps.node.dtype).max:
                raise InvalidSignature(
                    f"scale, mean and std give values of up to {abs(levels).max():g}, beyond the "
                    f"range of {steps.node.type_name}. Correct them."
                )
        self._levels = levels.astype(steps.node.dtype)

    def read(self, context: Context) -> Sequence[Tensor]:
        with scratch():
            content = self._content(context.request)
            fitted, context.image = self._fit(decode(content, grey=self._steps.channels == 1))
        bands = fitted.split()[:: -1 if self.settings.channel_order == "BGR" else 1]
        planes = [
            levels.take(np.asarray(band)) for levels, band in zip(self._levels, bands, strict=True)
        ]
        return [np.stack(planes, axis=0 if self.settings.layout == "NCHW" else -1)[None]]

    def _content(self, request: object) -> bytes:
        if type(request) is bytes:
            return request
        given = fields_of(request, ["image"], form=_FORM, others=self._other_keys)["image"]
        if not is_b64(given):
            raise InvalidRequest(f'\'image\' must be {{"b64": "..."}}, but is {describe(given)}.')
        content: bytes = to_tensor(given, _BYTES, STRICT, what="'image'").item()
        take(len(content))
        return content

    def _fit(self, picture: Image.Image) -> tuple[Image.Image, ImageGeometry]:
        size = width, height = self._steps.width, self._steps.height
        scaled_width, scaled_height = self._scaled_size(*picture.size)
        _take_to_resize(picture, size, (scaled_width, scaled_height))
        scale_x, scale_y = scaled_width / picture.width, scaled_height / picture.height
        if self.settings.resize == "Letterbox":
            left, top = (width - scaled_width) // 2, (height - scaled_height) // 2
            grey = (self.settings.pad_value or 0,) * self._steps.channels
            fitted = Image.new(picture.mode, size, grey)
            fitted.paste(
                picture.resize((scaled_width, scaled_height), self._resampling), (left, top)
            )
        else:
            left, top = (
                -(round(margin / 2) if self._steps.rounds_crop else margin // 2)
                for margin in (scaled_width - width, scaled_height - height)
            )
            fitted = self._crop(picture, (scaled_width, scaled_height), -left, -top)
        return fitted, ImageGeometry(
            width=picture.width,
            height=picture.height,
            scale_x=scale_x,
            scale_y=scale_y,
            pad_left=left,
            pad_top=top,
        )

    def _crop(self, picture: Image.Image, scaled: tuple[int, int], x: int, y: int) -> Image.Image:
        size = self._steps.width, self._steps.height
        kept = (x, y, x + size[0], y + size[1])
        if scaled[0] * scaled[1] <= _MAX_SCALED_PIXELS:
            return picture.resize(scaled, self._resampling).crop(kept)
        # The whole of a thin strip would fill the memory. Scaling a part rounds a little otherwise.
        left, top, right, bottom = (
            edge * before / after
            for edge, before, after in zip(kept, picture.size * 2, scaled * 2, strict=True)
        )
        return picture.resize(size, self._resampling, (left, top, right, bottom))

    def _scaled_size(self, width: int, height: int) -> tuple[int, int]:
        """Of the whole picture, before any crop or padding."""
        steps = self._steps
        if self.settings.resize == "Stretch":
            return steps.width, steps.height
        if self.settings.resize == "Letterbox":
            scale = min(steps.width / width, steps.height / height)
            return max(1, round(width * scale)), max(1, round(height * scale))
        if steps.before_crop:
            return steps.before_crop[1], steps.before_crop[0]
        # Rounded down, as Transformers and torchvision do.
        if edge := self.settings.shortest_edge:
            return edge * width // min(width, height), edge * height // min(width, height)
        return (
            max(steps.width, steps.height * width // height),
            max(steps.height, steps.width * height // width),
        )


def decode(content: bytes, *, grey: bool) -> Image.Image:
    """Upright, on white where it was transparent, and in the mode L or RGB."""
    if content.startswith(b"\x89PNG"):  # Opening it inflates its texts.
        texts = content.count(b"zTXt") + content.count(b"iTXt")
        take(_WIDEST_CHARACTER * min(texts * MAX_TEXT_CHUNK, MAX_TEXT_MEMORY))
    mode = "L" if grey else "RGB"
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as picture:
            if picture.width * picture.height > LIMITS.image_pixels:  # Kilobytes can ask for these.
                raise Image.DecompressionBombError
            # The further frames of a JPEG are previews or depth maps.
            if picture.format != "MPO" and getattr(picture, "is_animated", False):
                raise InvalidRequest("The picture is an animation. Send one frame of it.")
            take(_copies(picture, mode) * _size(*picture.size))
            if picture.format == "WEBP":  # Its decoder has its own copy of the file, and more.
                take(3 * len(content))
            picture.load()
            turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
            plain = _converted(picture, mode)
            if turn is None:
                return plain
            take(_size(picture.height, picture.width))
            return plain.transpose(turn)
    except UnidentifiedImageError as error:
        raise InvalidRequest(
            f"These {len(content)} bytes are not a JPEG, PNG or WebP picture. Send the file "
            "itself, as `curl --data-binary @FILE` does."
        ) from error
    except Image.DecompressionBombError as error:
        raise TooLarge(
            f"The picture has over {LIMITS.image_pixels} pixels (spec.limits.maxImagePixels). "
            "Scale it down."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise InvalidRequest(f"The picture is damaged or cut short: {error}.") from error


def _size(width: int, height: int) -> int:
    """Pillow keeps a pixel in up to four bytes, and a pointer to each row."""
    return (4 * width + 8) * height


def _copies(picture: Image.Image, mode: str) -> int:
    """How many times its pixels exist at once, on their way from the file to that mode."""
    decoding = 4 if picture.format == "WEBP" else 3 if picture.info.get("progressive") else 1
    return decoding + (not _is_plain(picture, mode))


def _take_to_resize(picture: Image.Image, size: tuple[int, int], scaled: tuple[int, int]) -> None:
    """Pillow scales the width first, and has a table of weights for each direction."""
    width, height = scaled if scaled[0] * scaled[1] <= _MAX_SCALED_PIXELS else size
    weights = _WEIGHT_BYTES * (sum(picture.size) + width + height)
    take(_size(width, picture.height) + _size(width, height) + weights)


def _is_plain(picture: Image.Image, mode: str) -> bool:
    return picture.mode == mode and not picture.has_transparency_data


def _converted(picture: Image.Image, mode: str) -> Image.Image:
    """A tile at a time, as the steps make several copies and some of them hold the GIL."""
    if _is_plain(picture, mode):
        return picture
    plain = Image.new(mode, picture.size, None)
    width = min(picture.width, _TILE_PIXELS)
    height = _TILE_PIXELS // width
    for top, left in product(range(0, plain.height, height), range(0, plain.width, width)):
        box = left, top, min(left + width, plain.width), min(top + height, plain.height)
        plain.paste(_opaque(picture.crop(box)).convert(mode), box)
    return plain


def _opaque(picture: Image.Image) -> Image.Image:
    if picture.mode == "I;16":  # Converting would clip it, and not scale it.
        values = np.asarray(picture)
        is_clear = values == picture.info.get("transparency", -1)
        return Image.fromarray(np.where(is_clear, 255, values >> 8).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
