"""Decodes a caller's picture, the way that a viewer would show it."""

import io

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from modelet.errors import InvalidRequest, TooLarge
from modelet.limits import LIMITS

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


def decode(content: bytes, *, grey: bool) -> Image.Image:
    """Upright, on white where it was transparent, and in the mode L or RGB."""
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as picture:
            if picture.width * picture.height > LIMITS.image_pixels:  # Kilobytes can ask for these.
                raise Image.DecompressionBombError
            # The further frames of a JPEG are previews or depth maps.
            if picture.format != "MPO" and getattr(picture, "is_animated", False):
                raise InvalidRequest("The picture is an animation. Send one frame of it.")
            picture.load()
            turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
            plain = _opaque(picture).convert("L" if grey else "RGB")
            return plain if turn is None else plain.transpose(turn)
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


def _opaque(picture: Image.Image) -> Image.Image:
    if picture.mode == "I;16":  # Converting would clip it, and not scale it.
        values = np.asarray(picture)
        is_clear = values == picture.info.get("transparency", -1)
        return Image.fromarray(np.where(is_clear, 255, values >> 8).astype(np.uint8))
    if not picture.has_transparency_data:
        return picture
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
