"""What Deeplearning4j's source says that each part computes, in loops over numpy arrays.

It shares nothing with the translator. It draws parameters as it needs them, in their stored order,
and lays time steps out as Deeplearning4j does: every row's first step, then every row's second.
"""

from functools import reduce

import numpy as np


def kind_of(part):
    return part["@class"].rpartition(".")[2]


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _rational_tanh(x):
    y = 2 * x / 3
    return 1.7159 * np.sign(y) * (1 - 1 / (1 + abs(y) + y**2 + 1.41645 * y**4))


def _relu(x, max=np.inf, threshold=0, negativeSlope=0):
    return np.minimum((x < threshold) * negativeSlope * (x - threshold) + (x >= threshold) * x, max)


ACTIVATIONS = {
    "Cube": lambda x: x**3,
    "ELU": lambda x, alpha=1: np.where(x >= 0, x, alpha * (np.exp(x) - 1)),
    "GELU": lambda x, precise=False: x * _sigmoid(1.702 * x),
    "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "HardTanH": lambda x: np.clip(x, -1, 1),
    "Identity": lambda x: x,
    "LReLU": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "Mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "RationalTanh": _rational_tanh,
    "RectifiedTanh": lambda x: np.maximum(0, np.tanh(x)),
    "ReLU": _relu,
    "ReLU6": lambda x: np.clip(x, 0, 6),
    "SELU": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
    "Sigmoid": _sigmoid,
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "SoftPlus": lambda x: np.log1p(np.exp(x)),
    "SoftSign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x: x * _sigmoid(x),
    "TanH": np.tanh,
    "ThresholdedReLU": lambda x, theta=1: np.where(x > theta, x, 0),
}


def _act(part, x, key="activationFn"):
    fields = {name: value for name, value in part[key].items() if name != "@class"}
    return ACTIVATIONS[kind_of(part[key]).removeprefix("Activation")](x, **fields)


def _windows(part, x):
    """The result's size, and for each place in it the pairs (place in the kernel, values there)."""
    axes, mode = range(x.ndim - 2), part.get("convolutionMode", "Truncate")
    kernel, stride = part["kernelSize"], part["stride"]
    dilation, padding = part.get("dilation", [1, 1]), list(part.get("padding", [0, 0]))
    counts = []
    for axis in axes:
        span, length = (kernel[axis] - 1) * dilation[axis] + 1, x.shape[2 + axis]
        if mode in ("Same", "Causal"):
            counts.append(int(np.ceil(length / stride[axis])))
            needed = (counts[-1] - 1) * stride[axis] + span - length
            padding[axis] = int(needed / 2) if mode == "Same" else span - 1
        else:
            counts.append((length - span + 2 * padding[axis]) // stride[axis] + 1)
    windows = {}
    for place in np.ndindex(*counts):
        windows[place] = []
        for tap in np.ndindex(*kernel[: len(axes)]):
            at = [place[a] * stride[a] - padding[a] + tap[a] * dilation[a] for a in axes]
            if all(0 <= at[a] < x.shape[2 + a] for a in axes):
                windows[place].append((tap, x[:, :, *at]))
    return counts, windows


def _slide(part, x, size, combine):
    counts, windows = _windows(part, x)
    result = np.zeros((len(x), size, *counts))
    for place, taps in windows.items():
        result[:, :, *place] = combine(taps)
    return result


def _channels_first(method):
    """For layers that treat the other formats by transposing."""

    def transposing(self, part, x):
        keys = ("cnn2dDataFormat", "cnn2DFormat", "dataFormat", "format", "rnnDataFormat")
        if {part.get(key) for key in keys}.isdisjoint(("NHWC", "NWC")):
            return method(self, part, x)
        return np.moveaxis(method(self, part, np.moveaxis(x, -1, 1)), 1, -1)

    return transposing


def _along_channels(vector, x):
    return np.reshape(vector, (1, -1, *[1] * (x.ndim - 2)))


class Reference:
    def __init__(self, dtype=np.float32, *, kernel_first=False):
        self.parameters, self.values = [], {}
        self._random, self._dtype = np.random.default_rng(7), dtype
        self._kernel_first = kernel_first

    def run(self, configuration, *inputs):
        self._rows = len(inputs[0])
        if "confs" in configuration:
            (x,) = inputs
            for at, each in enumerate(configuration["confs"]):
                if before := configuration["inputPreProcessors"].get(str(at)):
                    x = self.apply(before, x)
                self.values[f"layer{at}"] = x = self.apply(each["layer"], x)
            return [x]
        self.values = dict(zip(configuration["networkInputs"], inputs, strict=True))
        for name in configuration["topologicalOrderStr"][len(inputs) :]:
            sources = [self.values[source] for source in configuration["vertexInputs"][name]]
            self.values[name] = self.apply(configuration["vertices"][name], *sources)
        return [self.values[name] for name in configuration["networkOutputs"]]

    def apply(self, part, *inputs):
        return _PARTS[kind_of(part)](self, part, *inputs)

    def view(self, *shape, order="C", low=-0.7):
        flat = self._random.uniform(low, 0.7, int(np.prod(shape))).astype(self._dtype)
        self.parameters.extend(flat)
        return flat.astype(float).reshape(shape, order=order)

    def bias(self, part, default=True):
        return self.view(part["nout"]) if part.get("hasBias", default) else np.zeros(part["nout"])

    def dense(self, part, x):
        z, bias = x @ self.view(part["nin"], part["nout"], order="F"), self.bias(part)
        if part.get("hasLayerNorm"):
            z = (z - z.mean(1, keepdims=True)) / z.std(1, keepdims=True) * self.view(part["nout"])
        return _act(part, z + bias)

    def center_loss(self, part, x):
        result = self.dense(part, x)
        self.view(part["nout"], part["nin"])
        return result

    def embedding(self, part, x):
        table = self.view(part["nin"], part["nout"], order="F")
        return _act(part, np.array([table[int(row[0])] for row in x]) + self.bias(part))

    def embedding_sequence(self, part, x):
        table = self.view(part["nin"], part["nout"], order="F")
        z = np.array([[table[int(at)] for at in row] for row in x]) + self.bias(part, False)
        return _act(part, z if part.get("outputFormat") == "NWC" else z.transpose(0, 2, 1))

    @_channels_first
    def batch_norm(self, part, x):
        size = part["nout"]
        gamma, beta = part.get("gamma", 1), part.get("beta", 0)
        if not part.get("lockGammaBeta"):
            gamma, beta = self.view(size), self.view(size)
        mean, last = self.view(size), self.view(size, low=0.1)
        variance = (10**last) ** 2 if part.get("useLogStd") else last
        gamma, beta, mean, variance = (_along_channels(v, x) for v in (gamma, beta, mean, variance))
        return (x - mean) / np.sqrt(variance + part["eps"]) * gamma + beta

    def autoencoder(self, part, x):
        def step(x, size):
            return x @ self.view(x.shape[1], size, order="F") + self.view(size)

        for size in part["encoderLayerSizes"]:
            x = _act(part, step(x, size))
        mean, _ = step(x, part["nout"]), step(x, part["nout"])
        reduce(step, [*part["decoderLayerSizes"], 2 * part["nin"]], mean)  # For a Gaussian.
        return _act(part, mean, "pzxActivationFn")

    @_channels_first
    def convolution(self, part, x):
        bias, kernel = self.bias(part), part["kernelSize"][: x.ndim - 2]
        if self._kernel_first:
            w = self.view(*kernel, part["nin"], part["nout"]).transpose(2, 1, 0)
        else:
            w = self.view(part["nout"], part["nin"], *kernel)
        z = _slide(part, x, len(w), lambda taps: sum(v @ w[:, :, *tap].T for tap, v in taps) + bias)
        return _act(part, z)

    def _each_channel(self, part, x, w):
        """`w` is [height, width, channels, multiplier]."""
        pairs = list(np.ndindex(w.shape[2:]))

        def combine(taps):
            sums = [sum(v[:, c] * w[*tap, c, m] for tap, v in taps) for c, m in pairs]
            return np.stack(sums, 1)

        return _slide(part, x, len(pairs), combine)

    @_channels_first
    def depthwise(self, part, x):
        bias, w = (
            self.bias(part),
            self.view(*part["kernelSize"], part["nin"], part["depthMultiplier"]),
        )
        return _act(part, self._each_channel(part, x, w) + _along_channels(bias, x))

    @_channels_first
    def separable(self, part, x):
        bias, w = (
            self.bias(part),
            self.view(part["depthMultiplier"], part["nin"], *part["kernelSize"]),
        )
        spread = self._each_channel(part, x, w.transpose(2, 3, 1, 0))
        z = np.einsum("nchw,oc->nohw", spread, self.view(part["nout"], spread.shape[1]))
        return _act(part, z + _along_channels(bias, x))

    @_channels_first
    def subsampling(self, part, x):
        def combine(taps):
            values = np.array([value for _, value in taps])
            if part["poolingType"] != "AVG":
                return _pooled(part, values, 0)
            counts_padding = part.get("avgPoolIncludePadInDivisor", True)
            return values.sum(0) / (np.prod(part["kernelSize"]) if counts_padding else len(taps))

        return _slide(part, x, x.shape[1], combine)

    def global_pooling(self, part, x):
        result = _pooled(part, x, tuple(part.get("poolingDimensions") or range(2, x.ndim)))
        kept = (*x.shape[:2], *[1] * (x.ndim - 2))
        return result if part.get("collapseDimensions", True) else result.reshape(kept)

    @_channels_first
    def local_response(self, part, x):
        half, result = int(part["n"]) // 2, np.zeros_like(x)
        for c in range(x.shape[1]):
            near = (x[:, max(0, c - half) : c + half + 1] ** 2).sum(1)
            result[:, c] = x[:, c] * (part["k"] + part["alpha"] * near) ** -part["beta"]
        return result

    @_channels_first
    def padding(self, part, x):
        return np.pad(x, [(0, 0), (0, 0), *np.reshape(part["padding"], (-1, 2))])

    @_channels_first
    def cropping(self, part, x):
        pairs = zip(np.reshape(part["cropping"], (-1, 2)), x.shape[2:], strict=True)
        return x[:, :, *(slice(before, size - after) for (before, after), size in pairs)]

    @_channels_first
    def upsampling(self, part, x):
        for axis in range(2, x.ndim):
            x = x.repeat(part["size"][axis - 2], axis)
        return x

    @_channels_first
    def loss_by_place(self, part, x):
        return np.moveaxis(_act(part, np.moveaxis(x, 1, -1)), -1, 1)

    @_channels_first
    def sequence_output(self, part, x):
        w, bias = self.view(part["nin"], part["nout"], order="F"), self.bias(part)
        return np.stack([_act(part, x[:, :, t] @ w + bias) for t in range(x.shape[2])], 2)

    @_channels_first
    def simple_rnn(self, part, x):
        n = part["nout"]
        w, rw, b = self.view(part["nin"], n, order="F"), self.view(n, n, order="F"), self.view(n)
        states = [np.zeros((len(x), n))]
        for t in range(x.shape[2]):
            states.append(_act(part, x[:, :, t] @ w + states[-1] @ rw + b))
        return np.stack(states[1:], 2)

    def _lstm(self, part, x, times):
        n, extra = part["nout"], 0 if kind_of(part) == "LSTM" else 3
        w, rw = self.view(part["nin"], 4 * n, order="F"), self.view(n, 4 * n + extra, order="F")
        b, (ff, oo, gg) = self.view(4 * n), rw[:, 4 * n :].T if extra else (0, 0, 0)
        state = cell = np.zeros((len(x), n))
        result = np.zeros((len(x), n, x.shape[2]))
        for t in times:
            z = x[:, :, t] @ w + state @ rw[:, : 4 * n] + b
            forget = _act(part, z[:, n : 2 * n] + cell * ff, "gateActivationFn")
            admit = _act(part, z[:, 3 * n :] + cell * gg, "gateActivationFn")
            cell = forget * cell + admit * _act(part, z[:, :n])
            emit = _act(part, z[:, 2 * n : 3 * n] + cell * oo, "gateActivationFn")
            result[:, :, t] = state = emit * _act(part, cell)
        return result

    @_channels_first
    def lstm(self, part, x):
        return self._lstm(part, x, range(x.shape[2]))

    @_channels_first
    def graves_bidirectional(self, part, x):
        times = range(x.shape[2])
        return self._lstm(part, x, times) + self._lstm(part, x, times[::-1])

    def bidirectional(self, part, x):
        time = _time_axis(part)
        one, other = self.apply(part["fwd"], x), self.apply(part["bwd"], np.flip(x, time))
        other = np.flip(other, time) if other.ndim == 3 else other
        if part["mode"] == "CONCAT":
            return np.concatenate([one, other], -1 if time == 1 else 1)
        return {"ADD": one + other, "MUL": one * other, "AVERAGE": (one + other) / 2}[part["mode"]]

    def last_step(self, part, x):
        return self.apply(part["underlying"], x).take(-1, _time_axis(part))

    def time_distributed(self, part, x):
        return self.to_sequence(part, self.apply(part["underlying"], self.to_rows(part, x)))

    def to_rows(self, part, x):
        if x.ndim == 2:
            return x
        x = x if _has_time_first(part) else x.transpose(0, 2, 1)
        return x.reshape(-1, x.shape[2], order="F")

    def to_sequence(self, part, x):
        x = x.reshape(len(x), -1).reshape(self._rows, len(x) // self._rows, -1, order="F")
        return x if _has_time_first(part) else x.transpose(0, 2, 1)

    def to_images(self, part, x):
        return x.reshape(len(x), part["numChannels"], part["inputHeight"], part["inputWidth"])

    def elementwise(self, part, *xs):
        functions = {"Subtract": np.subtract, "Product": np.multiply, "Max": np.maximum}
        result = reduce(functions.get(part["op"], np.add), xs)
        return result / len(xs) if part["op"] == "Average" else result

    def duplicate(self, part, x):
        return np.stack([x] * self.values[part["inputName"]].shape[2], 2)


def _pooled(part, x, axes):
    if part["poolingType"] == "PNORM":
        return (abs(x) ** part["pnorm"]).sum(axes) ** (1 / part["pnorm"])
    return {"MAX": np.max, "AVG": np.mean, "SUM": np.sum}[part["poolingType"]](x, axes)


def _has_time_first(part):
    return part.get("rnnDataFormat") == "NWC" or part.get("timeAxis") == 1


def _time_axis(part):
    inner = part.get("fwd") or part.get("underlying")
    return _time_axis(inner) if inner else 1 if part.get("rnnDataFormat") == "NWC" else 2


def _norms(x):
    return np.array([np.linalg.norm(row) for row in x]).reshape(-1, *[1] * (x.ndim - 1))


_METHODS = {
    "DenseLayer OutputLayer": Reference.dense,
    "CenterLossOutputLayer": Reference.center_loss,
    "EmbeddingLayer": Reference.embedding,
    "EmbeddingSequenceLayer": Reference.embedding_sequence,
    "BatchNormalization": Reference.batch_norm,
    "VariationalAutoencoder": Reference.autoencoder,
    "ConvolutionLayer Convolution1DLayer": Reference.convolution,
    "DepthwiseConvolution2D": Reference.depthwise,
    "SeparableConvolution2D": Reference.separable,
    "SubsamplingLayer Subsampling1DLayer": Reference.subsampling,
    "GlobalPoolingLayer": Reference.global_pooling,
    "LocalResponseNormalization": Reference.local_response,
    "ZeroPaddingLayer ZeroPadding1DLayer": Reference.padding,
    "Cropping1D Cropping2D": Reference.cropping,
    "Upsampling1D Upsampling2D": Reference.upsampling,
    "RnnLossLayer CnnLossLayer": Reference.loss_by_place,
    "RnnOutputLayer": Reference.sequence_output,
    "SimpleRnn": Reference.simple_rnn,
    "LSTM GravesLSTM": Reference.lstm,
    "GravesBidirectionalLSTM": Reference.graves_bidirectional,
    "Bidirectional": Reference.bidirectional,
    "LastTimeStep": Reference.last_step,
    "TimeDistributed": Reference.time_distributed,
    "ActivationLayer LossLayer": lambda _, part, x: _act(part, x),
    "DropoutLayer MaskLayer": lambda _, part, x: x,
    "FrozenLayer": lambda self, part, x: self.apply(part["layer"], x),
    "FrozenLayerWithBackprop FrozenVertex": lambda s, part, x: s.apply(part["underlying"], x),
    "RnnToFeedForwardPreProcessor": Reference.to_rows,
    "FeedForwardToRnnPreProcessor CnnToRnnPreProcessor": Reference.to_sequence,
    "FeedForwardToCnnPreProcessor": Reference.to_images,
    "RnnToCnnPreProcessor": lambda self, part, x: self.to_images(part, self.to_rows(part, x)),
    "CnnToFeedForwardPreProcessor": lambda _, part, x: x.reshape(len(x), -1),
    "ComposableInputPreProcessor": lambda self, part, x: reduce(
        lambda x, inner: self.apply(inner, x), part["inputPreProcessors"], x
    ),
    "TensorFlowCnnToFeedForwardPreProcessor": lambda _, part, x: np.moveaxis(x, 1, -1).reshape(
        len(x), -1
    ),
    "KerasFlattenRnnPreprocessor": lambda _, part, x: x.reshape(len(x), -1),
    "ReshapePreprocessor": lambda _, part, x: x.reshape(
        len(x), *part["targetShape"][part["hasMiniBatchDimension"] :]
    ),
    "PermutePreprocessor": lambda _, part, x: x.transpose(
        0, *filter(None, part["permutationIndices"])
    ),
    "LayerVertex": lambda self, part, x: self.apply(part["layerConf"]["layer"], x),
    "PreprocessorVertex": lambda self, part, x: self.apply(part["preProcessor"], x),
    "MergeVertex": lambda _, part, *xs: np.concatenate(xs, part.get("mergeAxis", 1)),
    "ElementWiseVertex": Reference.elementwise,
    "SubsetVertex": lambda _, part, x: x[:, part["from"] : part["to"] + 1],
    "ScaleVertex": lambda _, part, x: x * part["scaleFactor"],
    "ShiftVertex": lambda _, part, x: x + part["shiftFactor"],
    "L2NormalizeVertex": lambda _, part, x: x / np.maximum(_norms(x), part["eps"]),
    "L2Vertex": lambda _, part, x, y: _norms(x - y).reshape(-1, 1),
    "ReshapeVertex": lambda _, part, x: x.reshape(part["newShape"]),
    "PoolHelperVertex": lambda _, part, x: x[:, :, 1:, 1:],
    "LastTimeStepVertex": lambda _, part, x: x[:, :, -1],
    "ReverseTimeSeriesVertex": lambda _, part, x: x[:, :, ::-1],
    "DuplicateToTimeSeriesVertex": Reference.duplicate,
}
_PARTS = {kind: method for kinds, method in _METHODS.items() for kind in kinds.split()}
