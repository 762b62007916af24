"""Whether labels fit an output. With one too many or too few, any of them may be shifted."""

import math

from modelet.tensors import Shape, format_shape


def why_labels_misfit(count: int, name: str, shape: Shape, *, by_row: bool) -> str | None:
    """None also where only a reply can tell. An output that is ranked whole may still have rows."""
    parts = [shape[1:]] if by_row else [shape, shape[1:] or shape]
    for part in parts:
        known = math.prod(size for size in part if size is not None)
        if count == known or (None in part and known and count % known == 0):
            return None
    return (
        f"{count} labels, but the output {name!r} has shape {format_shape(shape)}. "
        "Give one label for each class, with no header row"
    )
