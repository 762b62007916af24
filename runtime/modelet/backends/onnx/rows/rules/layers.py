"""Neural network layers, each of which has one axis that it treats as the batch."""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.table import rule
from modelet.backends.onnx.rows.sizes import Size, as_size, row_degree, unknown_size
from modelet.backends.onnx.rows.tensors import NotProven, Shape, broadcast, row_axis, same_rows


@rule("InstanceNormalization GroupNormalization LRN")
def normalization(node: Node) -> Shape:
    node.works_from(1)
    return node.shape()


@rule("BatchNormalization")
def batch_normalization(node: Node) -> Shape:
    if node.attribute("training_mode") or node.output_count > 1:
        raise NotProven("is in training mode, and takes its statistics from all rows together")
    node.works_along(range(1, len(node.shape())) or [0])
    return node.shape()


@rule("Conv ConvInteger")
def convolution(node: Node) -> Shape:
    return _windows(node, channels=node.shape(1)[0], kernel=node.shape(1)[2:])


@rule("QLinearConv")
def quantized_convolution(node: Node) -> Shape:
    return _windows(node, channels=node.shape(3)[0], kernel=node.shape(3)[2:])


@rule("MaxPool AveragePool LpPool")
def pool(node: Node) -> Shape:
    if node.output_count > 1:
        raise NotProven("gives indices that count from the start of the batch")
    return _windows(node, channels=node.shape()[1], kernel=node.attribute("kernel_shape"))


def _windows(node: Node, *, channels: Size, kernel: Shape) -> Shape:
    node.works_from(1)
    batch, _, *space = node.shape()
    rank = len(space)
    pads = node.attribute("pads", [0] * 2 * rank)
    strides = node.attribute("strides", [1] * rank)
    dilations = node.attribute("dilations", [1] * rank)
    padding = node.attribute("auto_pad", b"NOTSET")

    def count(axis: int) -> Size:
        size, window = space[axis], kernel[axis]
        if not isinstance(size, int) or not isinstance(window, int) or padding != b"NOTSET":
            return unknown_size()
        room = size + pads[axis] + pads[axis + rank] - (window - 1) * dilations[axis] - 1
        is_rounded_up = node.attribute("ceil_mode") and (room % strides[axis] or any(pads))
        return unknown_size() if room < 0 or is_rounded_up else int(room // strides[axis] + 1)

    return (batch, channels, *map(count, range(rank)))


@rule("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(node: Node) -> Shape:
    return (*node.shape()[:2], *(1 for _ in node.works_from(2)))


@rule("ConvTranspose DepthToSpace SpaceToDepth")
def within_each_image(node: Node) -> Shape:
    return (node.shape()[0], *(unknown_size() for _ in node.works_from(1)))


@rule("Resize Upsample", sizes=(3,))
def resize(node: Node) -> Shape:
    shape = node.shape()
    scales = node.argument("scales", 1 if node.opset < 11 else 2)
    sizes = node.argument("sizes", 3)
    axes = node.axes(node.attribute("axes") or range(len(shape)))
    changed = {
        axis: wanted
        for axis, wanted in zip(axes, sizes or scales, strict=True)
        if wanted != (shape[axis] if sizes else 1)
    }
    node.works_along(changed)
    if (
        any(map(row_degree, changed.values()))
        or row_axis(shape) not in (0, None)
        # With fewer axes the first is interpolated too, and a weight of 0 lets a NaN through.
        or (len(shape) < 4 and node.attribute("mode", b"nearest") != b"nearest")
        or node.attribute("coordinate_transformation_mode", b"").startswith(b"tf_")
        or node.attribute("keep_aspect_ratio_policy", b"stretch") != b"stretch"
    ):
        raise NotProven("may interpolate between rows")
    return tuple(
        as_size(changed[axis] if sizes else None) if axis in changed else size
        for axis, size in enumerate(shape)
    )


@rule("Attention", rows=(0, 1, 2, 3))
def attention(node: Node) -> Shape:
    if node.output_count > 1 or max(node.inputs) > 3:
        raise NotProven("has a cache or further outputs, which Modelet does not follow")
    node.works_from(1)
    query, key, value, *masks = node.shapes()
    same_rows(query, key, value)
    for mask in masks:
        if row_axis(broadcast(mask, (query[0], 1, 1, 1))[1:]) is not None:
            raise NotProven("has a mask that does not line up with the rows")
    return (*query[:-1], value[-1] if len(query) == 4 else unknown_size())


@rule("RNN GRU LSTM", rows=(0, 4, 5, 6))
def recurrent(node: Node) -> list[Shape]:
    if node.attribute("layout"):
        raise NotProven("has a layout that Modelet does not follow")
    node.works_along([0, 2])
    steps, batch, _ = node.shape()
    state = (node.shape(1)[0], batch, node.shape(2)[2])
    for position, expected in {4: (batch,), 5: state, 6: state}.items():
        if position in node.inputs:
            same_rows(expected, node.shape(position))
    return [(steps, *state), state, state]
