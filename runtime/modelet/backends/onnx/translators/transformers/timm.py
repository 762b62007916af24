"""timm's ResNet. Its config names only a function of the library, so those are listed here."""

from typing import Any

from modelet.backends.onnx.translators.transformers.config import Config
from modelet.backends.onnx.translators.transformers.convolutions import Maps, add_pixels
from modelet.backends.onnx.translators.transformers.network import Head, Network

_LAYERS = {
    10: [1, 1, 1, 1],
    14: [1, 1, 1, 1],
    18: [2, 2, 2, 2],
    26: [2, 2, 2, 2],
    34: [3, 4, 6, 3],
    50: [3, 4, 6, 3],
    101: [3, 4, 23, 3],
    152: [3, 8, 36, 3],
    200: [3, 24, 36, 3],
}
_BASIC_DEPTHS = (10, 18, 34)
_C = {"stem_width": 32, "stem_type": "deep"}
_D = {**_C, "avg_down": True}
_T = {**_D, "stem_type": "deep_tiered"}
# By architecture, the depth and the arguments that it gives timm's class. Other variants may have
# the very same weights' names and shapes, as the antialiased ones do.
VARIANTS: dict[str, tuple[int, dict[str, Any]]] = {
    **{f"resnet{n}": (n, {}) for n in (18, 26, 34, 50, 101, 152, 200)},
    **{f"resnet{n}c": (n, _C) for n in (50, 101, 152)},
    **{f"resnet{n}d": (n, _D) for n in (18, 26, 34, 50, 101, 152, 200)},
    **{f"resnet{n}s": (n, {"stem_type": "deep"}) for n in (50, 101, 152)},
    **{f"resnet{n}t": (n, _T) for n in (10, 14, 26, 50)},
    **{f"wide_resnet{n}_2": (n, {"base_width": 128}) for n in (50, 101)},
    **{
        f"resnext{n}_{groups}x{width}d": (n, {"cardinality": groups, "base_width": width})
        for n, groups, width in ((50, 32, 4), (101, 64, 4), *((101, 32, w) for w in (4, 8, 16, 32)))
    },
    "resnext50d_32x4d": (50, {**_D, "cardinality": 32, "base_width": 4}),
}
_FOLLOWED_ARGUMENTS = (
    *("layers", "channels", "cardinality", "base_width", "stem_width", "stem_type", "avg_down"),
    *("in_chans", "num_classes", "global_pool"),
)
_TRAINING_ARGUMENTS = ("drop_rate", "drop_path_rate", "drop_block_rate", "zero_init_last")


def build_timm_resnet(network: Network, head: Head) -> None:
    config = network.config
    depth, _ = VARIANTS[config.choice("architecture", VARIANTS)]
    arguments = _arguments(config)
    is_basic = depth in _BASIC_DEPTHS
    groups, base_width = arguments.size("cardinality", 1), arguments.size("base_width", 64)
    pools_shortcuts = arguments.flag("avg_down", False)
    widths = arguments.sizes("channels", (64, 128, 256, 512))
    layers = arguments.sizes("layers", _LAYERS[depth])
    for key, values in (("channels", widths), ("layers", layers)):
        if len(values) != 4:
            raise arguments.invalid(key, "four numbers")

    x = _stem(add_pixels(network, arguments.size("in_chans", 3)), arguments)
    for stage, (width, count) in enumerate(zip(widths, layers, strict=True)):
        for index in range(count):
            name, stride = f"layer{stage + 1}.{index}", 2 if stage and not index else 1
            if is_basic:
                steps = [(width, 3, stride, 1), (width, 3, 1, 1)]
            else:
                inner = width * base_width // 64 * groups
                steps = [(inner, 1, 1, 1), (inner, 3, stride, groups), (4 * width, 1, 1, 1)]
            y = x
            for at, step in enumerate(steps, 1):
                y = y.activate() if at > 1 else y
                y = y.convolve(f"{name}.conv{at}", f"{name}.bn{at}", *step)
            if stride != 1 or x.channels != y.channels:
                x = _shortcut(x, f"{name}.downsample", y.channels, stride, pools=pools_shortcuts)
            x = y.add(x).activate(name=name)
    if head == "none":
        network.weights.skip("fc.*")
    x.finish("fc", 0 if head == "none" else arguments.size("num_classes", 1000, least=0))


def _arguments(config: Config) -> Config:
    """Those that timm makes the model with."""
    saved, given = config.section("pretrained_cfg"), config.section("model_args")
    if not saved.values:
        raise config.refusal("pretrained_cfg")
    saved.refuse_if_set("label_offset", "custom_load")
    for key in given.values.keys() - {*_FOLLOWED_ARGUMENTS, *_TRAINING_ARGUMENTS}:
        if given.values[key] is not None:
            raise given.refusal(key)
    for each in (config, given):
        each.choice("global_pool", ["avg", "fast", "fastavg"], "avg")
    implied = {
        "in_chans": saved.sizes("input_size", (3, 224, 224))[0],
        "num_classes": config.values.get("num_classes", saved.values.get("num_classes", 1000)),
    }
    stated = {key: value for key, value in given.values.items() if value is not None}
    return Config(VARIANTS[config.values["architecture"]][1] | implied | stated, config.file)


def _stem(x: Maps, arguments: Config) -> Maps:
    kind = arguments.choice("stem_type", ["", "deep", "deep_tiered"], "")
    if kind:
        width = arguments.size("stem_width", 64)
        first = 3 * (width // 4) if kind == "deep_tiered" else width
        x = x.convolve("conv1.0", "conv1.1", first, 3, 2).activate()
        x = x.convolve("conv1.3", "conv1.4", width, 3).activate()
        x = x.convolve("conv1.6", "bn1", 2 * width, 3)
    else:
        x = x.convolve("conv1", "bn1", 64, 7, 2)
    return x.activate(name="act1").max_pool(name="maxpool")


def _shortcut(x: Maps, module: str, channels: int, stride: int, *, pools: bool) -> Maps:
    if not pools:
        return x.convolve(f"{module}.0", f"{module}.1", channels, 1, stride)
    x = x.average_pool() if stride > 1 else x
    return x.convolve(f"{module}.1", f"{module}.2", channels, 1)
