"""How a convolution's or a pooling's window moves over its input."""

from dataclasses import dataclass
from typing import Any

from modelet.backends.onnx.translators.deeplearning4j.network import Value
from modelet.backends.onnx.translators.deeplearning4j.part import Part
from modelet.backends.onnx.translators.deeplearning4j.sizes import Size, known, resized

# Strict is Truncate for an input that fits.
MODES = ("Strict", "Truncate", "Same")


@dataclass(frozen=True)
class Window:
    kernel: list[int]
    attributes: dict[str, Any]
    """ONNX's."""
    sizes: tuple[Size, ...]
    """Of the result."""


def repeats_kernel(layer: Part) -> bool:
    """From 1.0.0-M2, a convolution for sequences stores each of its numbers twice."""
    if not layer.kind.startswith("Convolution1D") or "rnnDataFormat" not in layer.values:
        return False
    first, second = layer.sizes("kernelSize", 2)
    return first == second > 1


def read_window(layer: Part, x: Value, modes: tuple[str, ...] = MODES) -> Window:
    """`x` has its channels first. A layer for sequences stores two axes, and uses the first."""
    lengths = x.shape[1:]
    kernel, strides = layer.sizes("kernelSize", 2), layer.sizes("stride", 2)
    dilations = layer.sizes("dilation", 2, [1, 1])
    padding = layer.sizes("padding", 2, [0, 0], least=0)
    if len(lengths) == 1:
        if (kernel[1] != 1 or padding[1]) and not repeats_kernel(layer):
            raise layer.unsupported("padding" if padding[1] else "kernelSize", " for sequences")
        kernel, strides, dilations, padding = kernel[:1], strides[:1], dilations[:1], padding[:1]
    spans = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    attributes: dict[str, Any] = {"kernel_shape": kernel, "strides": strides}
    if max(dilations) > 1:
        attributes["dilations"] = dilations
    added = [stride - 1 for stride in strides]
    match layer.choice("convolutionMode", modes, "Truncate"):
        case "Same":
            attributes |= _same(layer, lengths, spans, strides, is_dilated=max(dilations) > 1)
        case "Causal":
            attributes["pads"] = [spans[0] - 1, 0]
        case _:
            attributes["pads"] = padding * 2
            added = [2 * p - span + s for p, span, s in zip(padding, spans, strides, strict=True)]
    sizes = (resized(n, more, stride=s) for n, more, s in zip(lengths, added, strides, strict=True))
    return Window(kernel, attributes, tuple(sizes))


def _same(
    layer: Part,
    lengths: tuple[Size, ...],
    spans: list[int],
    strides: list[int],
    *,
    is_dilated: bool,
) -> dict[str, Any]:
    """What an odd amount of padding has over goes at the end."""
    if any(span < stride - 1 for span, stride in zip(spans, strides, strict=True)):
        # The padding can be negative, on which Deeplearning4j's layers disagree.
        raise layer.unsupported("stride", " with the mode Same and so small a kernel")
    totals = []
    for size, span, stride in zip(lengths, spans, strides, strict=True):
        length = 1 if 1 in (span, stride) else known(size)
        if length is None:
            if is_dilated:
                raise layer.unsupported("dilation", " with the mode Same and a stride")
            return {"auto_pad": "SAME_UPPER"}
        totals.append(max(0, span - 1 - (length - 1) % stride))
    return {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}
