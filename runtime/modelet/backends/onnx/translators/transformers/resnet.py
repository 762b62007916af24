"""Transformers' ResNet."""

from modelet.backends.onnx.translators.transformers.convolutions import Maps, add_pixels
from modelet.backends.onnx.translators.transformers.network import ACTIVATIONS, Head, Network


def build_resnet(network: Network, head: Head) -> None:
    config = network.config
    activation = config.choice("hidden_act", ACTIVATIONS, "relu")
    is_basic = config.choice("layer_type", ["basic", "bottleneck"], "bottleneck") == "basic"
    strides_first = config.flag("downsample_in_bottleneck", False)
    first_stride = 2 if config.flag("downsample_in_first_stage", False) else 1
    sizes = config.sizes("hidden_sizes", (256, 512, 1024, 2048))
    depths = config.sizes("depths", (3, 4, 6, 3))
    if len(depths) != len(sizes):
        raise config.invalid("depths", "as long as hidden_sizes")

    x = add_pixels(network, config.size("num_channels", 3))
    x = _convolve(x, "embedder.embedder", config.size("embedding_size", 64), 7, 2)
    x = x.activate(activation).max_pool(name="embedder")
    for stage, (size, depth) in enumerate(zip(sizes, depths, strict=True)):
        for index in range(depth):
            name = f"encoder.stages.{stage}.layers.{index}"
            stride = 1 if index else 2 if stage else first_stride
            if is_basic:
                steps = [(size, 3, stride), (size, 3, 1)]
            else:
                early, late = (stride, 1) if strides_first else (1, stride)
                steps = [(size // 4, 1, early), (size // 4, 3, late), (size, 1, 1)]
            y = x
            for at, step in enumerate(steps):
                # Within a layer, the library uses ReLU whatever hidden_act is.
                y = _convolve(y.activate() if at else y, f"{name}.layer.{at}", *step)
            if x.channels != size or stride != 1:
                x = _convolve(x, f"{name}.shortcut", size, 1, stride)
            x = y.add(x).activate(activation, name=name)
    x.finish("classifier.1", 0 if head == "none" else config.label_count())


def _convolve(x: Maps, module: str, channels: int, kernel: int, stride: int) -> Maps:
    return x.convolve(f"{module}.convolution", f"{module}.normalization", channels, kernel, stride)
