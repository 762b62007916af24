"""Recurrent layers. BigDL keeps the weights of a cell's input apart, in its `preTopology`."""

from typing import Any

import numpy as np

from modelet.backends.onnx.translators.bigdl.layers.dense import linear_parameters
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, expect, layer
from modelet.backends.onnx.translators.bigdl.values import Value
from modelet.tensors import Tensor

# ONNX's operator, the places of its gates among BigDL's, and the attributes for its activations.
_CELLS = {
    "LSTM": ("LSTM", [0, 3, 2, 1], ["innerActivation", "activation", "activation"]),
    "GRU": ("GRU", [1, 0, 2], ["innerActivation", "activation"]),
    "RnnCell": ("RNN", [0], ["activation"]),
}
_ACTIVATIONS = {"Tanh": "Tanh", "Sigmoid": "Sigmoid", "ReLU": "Relu", "HardSigmoid": "HardSigmoid"}


@layer("BiRecurrent")
def bidirectional(net: Network, module: Module, x: Value) -> Value:
    """It holds the plain layers that reverse, run and merge."""
    module.require("bnorm", False)
    module.ignore("merge", "isSplitInput")
    with net.unnamed():
        return net.tensor(module.module("birnn"), x)


@layer("Recurrent InternalRecurrent")
def recurrent(net: Network, module: Module, x: Value) -> Value:
    module.require("bnorm", False)
    cell = module.module("topology")
    if cell.kind not in _CELLS:
        raise cell.unknown()
    operator, gates, keys = _CELLS[cell.kind]
    cell.require("p", 0.0)
    cell.require("includePreTopology", False)
    width = cell.size("outputSize" if operator == "GRU" else "hiddenSize")
    weight, bias = _input_parameters(module.module("preTopology"))
    if weight.shape != (len(gates) * width, cell.size("inputSize")):
        raise cell.damaged("does not fit the weights of its input")
    recurrence, second_bias = _state_parameters(cell, width)
    cell.ignore("cell", "preTopology", "isInputWithBias")
    activations = _activations([cell.module(key) for key in keys])
    cell.check_attributes()
    steps, _ = expect(x, None, weight.shape[1])

    def ordered(values: Tensor | None) -> Tensor:
        values = np.zeros(len(weight)) if values is None else values
        return values.reshape(len(gates), width, -1)[gates].reshape(1, *values.shape)

    biases = np.concatenate([ordered(bias), ordered(second_bias)], axis=1)
    operands = map(net.weight, (ordered(weight), ordered(recurrence), biases))
    by_step = net.raw("Transpose", x, perm=[1, 0, 2])
    states = net.raw(operator, by_step, *operands, hidden_size=width, **activations)
    by_row = net.raw("Transpose", net.raw("Squeeze", states, [1]), perm=[1, 0, 2])
    return net.value(by_row, x, sizes=(steps, width))


def _input_parameters(each_step: Module) -> tuple[Tensor, Tensor | None]:
    if each_step.kind != "TimeDistributed":
        raise each_step.unknown()
    each_step.require("maskZero", False)
    if (linear := each_step.module("layer")).kind != "Linear":
        raise linear.unknown()
    return linear_parameters(linear)


def _state_parameters(cell: Module, width: int) -> tuple[Tensor, Tensor | None]:
    if cell.kind == "LSTM":
        return cell.weight_and_bias([4 * width, width], 0)
    if cell.kind == "RnnCell":
        return cell.weight_and_bias([width, width], width * cell.flag("isHiddenWithBias", True))
    # They come in the order of the cell's own graph.
    shapes = [[2 * width, width], [width, width]]
    found = cell.parameters(*(shapes if cell.parameter_shapes() == shapes else shapes[::-1]))
    return np.concatenate(sorted(found, key=len, reverse=True)), None


def _activations(modules: list[Module]) -> dict[str, Any]:
    for each in modules:
        if each.kind not in _ACTIVATIONS:
            raise each.unsupported("is the activation of a recurrent cell")
    names = [_ACTIVATIONS[each.kind] for each in modules]
    if not (count := names.count("HardSigmoid")):
        return {"activations": names}
    return {
        "activations": names,
        "activation_alpha": [0.2] * count,
        "activation_beta": [0.5] * count,
    }
