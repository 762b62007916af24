"""The preprocessors that importing a Keras model puts in place of Flatten, Reshape and Permute."""

import math

from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import LARGEST, Part
from modelet.backends.onnx.translators.deeplearning4j.preprocessors import flatten
from modelet.backends.onnx.translators.deeplearning4j.sizes import known


@rule("preprocessor", "TensorFlowCnnToFeedForwardPreProcessor", rank=4)
def flatten_by_pixel(network: Network, part: Part, x: Value) -> Value:
    part.values = part.values | {"format": "NHWC"}
    return flatten(network, part, network.channels_back(x, if_last=True))


@rule("preprocessor", "KerasFlattenRnnPreprocessor", rank=3, sees_time=True)
def flatten_steps(network: Network, part: Part, x: Value) -> Value:
    return _reshaped(network, part, x, [part.size("depth") * part.size("tsLength")])


@rule("preprocessor", "ReshapePreprocessor", rank=None, sees_time=True)
def reshape(network: Network, part: Part, x: Value) -> Value:
    part.skip("inputShape", "format")
    return _reshaped(network, part, x, row_shape(part, "targetShape"))


def row_shape(part: Part, key: str) -> list[int]:
    return part.sizes(key, least=-1)[part.flag("hasMiniBatchDimension", default=False) :]


@rule("preprocessor", "PermutePreprocessor", rank=None, sees_time=True)
def permute(network: Network, part: Part, x: Value) -> Value:
    if x.time or sorted(order := moved_axes(part)) != list(range(1, x.rank)):
        raise part.unsupported("permutationIndices")
    return network.transposed(x, *order)


def moved_axes(part: Part) -> list[int]:
    """Once it has run, the list starts with the rows."""
    order = part.sizes("permutationIndices", least=0)
    return order[1:] if order[:1] == [0] else order


def _reshaped(network: Network, part: Part, x: Value, shape: list[int]) -> Value:
    size, sizes = math.prod(shape), [known(each) or 0 for each in x.shape]
    if x.time or not 0 < len(shape) < 5 or min(shape) < 1 or size > LARGEST:
        raise part.refusal(
            f"reshapes to {shape[:9]}, which is not the shape of a row of its input."
        )
    if sizes.count(0) == 1:
        at = sizes.index(0)
        sizes[at] = size // math.prod(filter(None, sizes)) or 1
        network.require_size(part, x.shape[at], sizes[at])
    network.require_size(part, math.prod(sizes) or None, size)
    return Value(network.node("Reshape", x.name, [0, *shape]), tuple(shape))
