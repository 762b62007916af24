"""Dense and embedding layers, batch normalisation, and the layers that do nothing in inference."""

from itertools import pairwise

import numpy as np

from modelet.backends.onnx.translators.activations import standardize
from modelet.backends.onnx.translators.deeplearning4j.activations import activate, activation_of
from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import Part

WRAPPERS = ("FrozenLayer", "FrozenLayerWithBackprop")

# How many parameters each of the autoencoder's distributions has for a value.
_DISTRIBUTIONS = {"Gaussian": 2, "Bernoulli": 1, "Exponential": 1}
_DISTRIBUTIONS |= {"LossWrapper": 1, "LossFunctionWrapper": 1}


def wrapped(layer: Part) -> Part:
    return layer.part("underlying" if layer.get("layer") is None else "layer", "layer")


@rule("layer", " ".join(WRAPPERS), rank=None)
def frozen(network: Network, layer: Part, x: Value) -> Value:
    return network.apply(wrapped(layer), x)


@rule("layer", "DropoutLayer dropout MaskLayer", rank=None, sees_time=True)
def unchanged(network: Network, layer: Part, x: Value) -> Value:
    """A request has no masks."""
    return x


@rule("layer", "DenseLayer OutputLayer", rank=2)
def dense(network: Network, layer: Part, x: Value) -> Value:
    size = layer.size("nout")
    network.require_size(layer, x.shape[0], layer.size("nin"))
    weights = network.weight(network.take(layer, layer.size("nin"), size, order="F"))
    bias = _bias(network, layer, default=True)
    if layer.flag("hasLayerNorm", default=False):
        standard = standardize(network.graph, network.node("Gemm", x.name, weights), [1])
        result = network.node("Mul", standard, network.weight(network.take(layer, size)))
        result = network.node("Add", result, *bias) if bias else result
    else:
        result = network.node("Gemm", x.name, weights, *bias)
    return activate(network, activation_of(layer), Value(result, (size,)))


@rule("layer", "dense output", rank=None)
def old_dense(network: Network, layer: Part, x: Value) -> Value:
    """Some old files lack the preprocessor that flattens an image."""
    if x.rank == 4:
        x = network.apply(Part({}, "preprocessor", layer.where, "cnnToFeedForward"), x)
    network.require_rank(layer, x, 2)
    return dense(network, layer, x)


@rule("layer", "CenterLossOutputLayer", rank=2)
def center_loss(network: Network, layer: Part, x: Value) -> Value:
    if not layer.flag("hasBias", default=True):
        raise layer.unsupported("hasBias")
    result = dense(network, layer, x)
    layer.skip("alpha", "lambda")
    network.take(layer, layer.size("nout"), layer.size("nin"))  # The centres, for training.
    return result


def _bias(network: Network, layer: Part, *, default: bool) -> list[str]:
    has_bias = layer.flag("hasBias", default=default)
    return [network.weight(network.take(layer, layer.size("nout")))] if has_bias else []


@rule("layer", "EmbeddingLayer embedding", rank=2)
def embedding(network: Network, layer: Part, x: Value) -> Value:
    network.require_size(layer, x.shape[0], 1)
    rows = network.node("Squeeze", _looked_up(network, layer, x, has_bias=True), [1])
    return activate(network, activation_of(layer), Value(rows, (layer.size("nout"),)))


@rule("layer", "EmbeddingSequenceLayer", rank=2)
def embedding_sequence(network: Network, layer: Part, x: Value) -> Value:
    layer.skip("inputLength")
    if not layer.flag("inferInputLength", default=False):
        network.require_size(layer, x.shape[0], layer.size("inputLength", 1))
    steps = Value(_looked_up(network, layer, x, has_bias=False), (x.shape[0], layer.size("nout")))
    result = network.channels_first(steps, if_last=not layer.is_time_first("outputFormat"))
    return activate(network, activation_of(layer), result)


def _looked_up(network: Network, layer: Part, x: Value, *, has_bias: bool) -> str:
    table = network.weight(network.take(layer, layer.size("nin"), layer.size("nout"), order="F"))
    rows = network.node("Gather", table, network.indices(layer, x, layer.size("nin")))
    bias = _bias(network, layer, default=has_bias)
    return network.node("Add", rows, *bias) if bias else rows


@rule("layer", "BatchNormalization batchNormalization", rank=None)
def batch_normalization(network: Network, layer: Part, x: Value) -> Value:
    """It inherits an activation, and never applies it."""
    if layer.get("useBatchMean") is not None:  # Those versions did not store the statistics.
        raise layer.unsupported("useBatchMean")
    network.require_rank(layer, x, 2, 3, 4)
    size, is_last = layer.size("nout"), layer.is_channels_last("cnn2DFormat") or x.rank == 2
    if x.rank == 3 and not is_last:
        raise layer.refusal(
            "gets a sequence and has the format NCHW, for which Deeplearning4j takes the rows of "
            "a batch as the channels. Put RnnToFeedForwardPreProcessor before it."
        )
    if "useLogStd" not in layer.values:
        network.graph.note(
            "BatchNormalization adds eps to the stored variance, as Deeplearning4j does from "
            "1.0.0-beta2. Earlier versions did not, so their answers can differ slightly."
        )
    network.require_size(layer, x.shape[-1 if is_last else 0], size)
    fixed = layer.number("gamma", 1.0), layer.number("beta", 0.0)
    if not layer.flag("lockGammaBeta", default=False):
        gamma, beta = network.take(layer, 2, size)
    elif (fixed[0] == 1) == (fixed[1] == 0):
        gamma, beta = np.array(fixed)
    else:  # Deeplearning4j then applies it on some hardware, and not on other.
        raise layer.unsupported("beta" if fixed[1] else "gamma", " alone with lockGammaBeta")
    with np.errstate(all="ignore"):
        mean, spread = network.take(layer, 2, size).astype(np.float64)
        variance = 100**spread if layer.flag("useLogStd", default=False) else spread
        scale = gamma / np.sqrt(variance + layer.number("eps", 1e-5))
    result, shape = x.name, (size,) if is_last else (size, 1, 1)
    for operator, values in (("Add", -mean), ("Mul", scale), ("Add", np.broadcast_to(beta, size))):
        result = network.node(operator, result, network.weight(values.reshape(shape)))
    return Value(result, x.shape)


@rule("layer", "VariationalAutoencoder", rank=2)
def autoencoder(network: Network, layer: Part, x: Value) -> Value:
    """Gives the mean of the latent distribution."""
    inputs, latent = layer.size("nin"), layer.size("nout")
    network.require_size(layer, x.shape[0], inputs)
    sizes = [inputs, *layer.sizes("encoderLayerSizes"), latent]
    for depth, (before, after) in enumerate(pairwise(sizes), 2):
        weights = network.weight(network.take(layer, before, after, order="F"))
        result = network.node("Gemm", x.name, weights, network.weight(network.take(layer, after)))
        key = "pzxActivationFn" if depth == len(sizes) else "activationFn"
        x = activate(network, activation_of(layer, key), Value(result, (after,)))
    # The latent variance and the decoder serve to train and to reconstruct.
    width = _width(layer.part("outputDistribution", "distribution"), inputs)
    decoder = [latent, *layer.sizes("decoderLayerSizes"), width]
    for before, after in [(sizes[-2], latent), *pairwise(decoder)]:
        network.take(layer, (before + 1) * after)
    return x


def _width(distribution: Part, size: int) -> int:
    kind = distribution.kind.removesuffix("ReconstructionDistribution")
    if kind in _DISTRIBUTIONS:
        return _DISTRIBUTIONS[kind] * size
    if kind != "Composite":
        raise distribution.unknown()
    sizes = distribution.sizes("distributionSizes")
    parts = distribution.get("reconstructionDistributions")
    if not isinstance(parts, list) or len(parts) != len(sizes):
        raise distribution.invalid("reconstructionDistributions", "a list with one for each size")
    return sum(map(_width, (Part(p, "distribution", distribution.where) for p in parts), sizes))
