"""Recurrent layers and their wrappers. Every request starts from a state of zeros."""

from functools import partial
from typing import Any

import numpy as np

from modelet.backends.onnx.translators.deeplearning4j.activations import (
    activate,
    activation_of,
    name_of,
)
from modelet.backends.onnx.translators.deeplearning4j.dense import WRAPPERS, wrapped
from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import Part
from modelet.backends.onnx.translators.deeplearning4j.preprocessors import to_sequence, to_steps
from modelet.backends.onnx.translators.deeplearning4j.vertices import (
    combined,
    joined,
    last_step,
    reversed_steps,
)
from modelet.tensors import Tensor

# What ONNX's recurrent operators can apply: its name for each, and its alpha and beta.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "elu": ("Elu", (1.0,)),
    "hardsigmoid": ("HardSigmoid", (0.2, 0.5)),
    "identity": ("Affine", (1.0, 0.0)),
    "lrelu": ("LeakyRelu", (0.01,)),
    "relu": ("Relu", ()),
    "sigmoid": ("Sigmoid", ()),
    "softsign": ("Softsign", ()),
    "tanh": ("Tanh", ()),
}
_MODES = {"ADD": "Add", "MUL": "Product", "AVERAGE": "Average"}


@rule("layer", "RnnOutputLayer rnnoutput", rank=3)
def sequence_output(network: Network, layer: Part, x: Value) -> Value:
    inputs, size, is_moved = layer.size("nin"), layer.size("nout"), not layer.is_time_first()
    x = network.channels_back(x, if_last=is_moved)
    network.require_size(layer, x.shape[1], inputs)
    weights = network.weight(network.take(layer, inputs, size, order="F"))
    name = network.node("MatMul", x.name, weights)
    if layer.flag("hasBias", default=True):
        name = network.node("Add", name, network.weight(network.take(layer, size)))
    result = activate(network, activation_of(layer), Value(name, (x.shape[0], size)))
    return network.channels_first(result, if_last=is_moved)


@rule("layer", "SimpleRnn", rank=3)
def simple_rnn(network: Network, layer: Part, x: Value) -> Value:
    if layer.flag("hasLayerNorm", default=False):
        raise layer.unsupported("hasLayerNorm")
    if not layer.flag("useBias", default=True):
        raise layer.unsupported("useBias")
    size = layer.size("nout")
    weights = network.take(layer, size, layer.size("nin")), network.take(layer, size, size)
    bias = np.pad(network.take(layer, size), (0, size))
    operands = [network.weight(each[None]) for each in (*weights, bias)]
    return _run(network, layer, x, "RNN", operands, _activations(activation_of(layer)))


@rule("layer", "LSTM GravesLSTM gravesLSTM", rank=3)
def lstm(network: Network, layer: Part, x: Value, direction: str = "forward") -> Value:
    size = layer.size("nout")
    # Transposed, the column-major matrices are as ONNX has them, but for the order of the gates.
    take = partial(network.take, layer)
    weights = _gates(take(4, size, layer.size("nin"))), _gates(take(4, size, size))
    peepholes = [] if layer.kind == "LSTM" else [take(3, size)[[2, 1, 0]].reshape(1, -1)]
    bias = np.pad(_gates(take(4, size)), [(0, 0), (0, 4 * size)])
    operands = [network.weight(each) for each in (*weights, bias)]
    if peepholes:
        operands += ["", "", "", network.weight(peepholes[0])]
    own, gate = activation_of(layer), activation_of(layer, "gateActivationFn", "sigmoid")
    attributes = _activations(gate, own, own) | {"direction": direction}
    return _run(network, layer, x, "LSTM", operands, attributes)


@rule("layer", "GravesBidirectionalLSTM gravesBidirectionalLSTM", rank=3)
def bidirectional_lstm(network: Network, layer: Part, x: Value) -> Value:
    both = lstm(network, layer, x), lstm(network, layer, x, "reverse")
    return combined(network, layer, "Add", both)


def _gates(blocks: Tensor) -> Tensor:
    """From candidate, forget, output and input to ONNX's order, which is the reverse."""
    return blocks[::-1].reshape(1, -1, *blocks.shape[2:])


def _activations(*parts: Part) -> dict[str, Any]:
    names: list[str] = []
    alphas: list[float] = []
    betas: list[float] = []
    for part in parts:
        if name_of(part) not in _ACTIVATIONS:
            raise part.unknown(" in a recurrent layer")
        name, numbers = _ACTIVATIONS[name_of(part)]
        if len(numbers) == 1:
            numbers = (part.number("alpha", numbers[0]),)
        part.check_all_read()
        names.append(name)
        alphas += numbers[:1]
        betas += numbers[1:]
    found = {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    return {key: values for key, values in found.items() if values}


def _run(
    network: Network,
    layer: Part,
    x: Value,
    operator: str,
    operands: list[str],
    attributes: dict[str, Any],
) -> Value:
    size, is_time_first = layer.size("nout"), layer.is_time_first()
    time, features = x.shape if is_time_first else x.shape[::-1]
    network.require_size(layer, features, layer.size("nin"))
    steps = network.node("Transpose", x.name, perm=[1, 0, 2] if is_time_first else [2, 0, 1])
    states = network.node(operator, steps, *operands, hidden_size=size, **attributes)
    back = [1, 0, 2] if is_time_first else [1, 2, 0]
    name = network.node("Transpose", network.node("Squeeze", states, [1]), perm=back)
    return Value(name, (time, size) if is_time_first else (size, time))


def _time_axis(layer: Part) -> int:
    if layer.kind in (*WRAPPERS, "LastTimeStep"):
        return _time_axis(wrapped(layer))
    if layer.kind == "Bidirectional":
        return _time_axis(layer.part("fwd", "layer"))
    return 1 if layer.is_time_first() else 2


@rule("layer", "Bidirectional", rank=3)
def bidirectional(network: Network, layer: Part, x: Value) -> Value:
    layer.skip("rnndataFormat")  # It repeats that of the inner layer.
    axis = _time_axis(layer)
    forward = network.apply(layer.part("fwd", "layer"), x)
    backward = network.apply(layer.part("bwd", "layer"), reversed_steps(network, x, axis))
    network.require_rank(layer, backward, forward.rank)
    if backward.rank == 3:
        backward = reversed_steps(network, backward, axis)
    mode = layer.choice("mode", [*_MODES, "CONCAT"])
    if mode != "CONCAT":
        return combined(network, layer, _MODES[mode], [forward, backward])
    return joined(network, layer, [forward, backward], 3 - axis if forward.rank == 3 else 1)


@rule("layer", "LastTimeStep", rank=3)
def last_time_step(network: Network, layer: Part, x: Value) -> Value:
    result = network.apply(wrapped(layer), x)
    network.require_rank(layer, result, 3)
    return last_step(network, result, _time_axis(layer))


@rule("layer", "TimeDistributed", rank=3)
def time_distributed(network: Network, layer: Part, x: Value) -> Value:
    if layer.get("timeAxis") is not None:  # Up to 1.0.0-beta6.
        if (axis := layer.size("timeAxis", least=-2)) not in (-2, -1, 1, 2):
            raise layer.unsupported("timeAxis")
        layer.values = layer.values | {"rnnDataFormat": "NWC" if axis % 3 == 1 else "NCW"}
    result = network.apply(wrapped(layer), to_steps(network, layer, x))
    network.require_rank(layer, result, 2)
    return to_sequence(network, layer, result)
