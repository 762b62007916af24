"""Matrix products, biases, softmax and normalisation."""

from modelet.backends.onnx.translators import activations
from modelet.backends.onnx.translators.samediff.elementwise import relu
from modelet.backends.onnx.translators.samediff.step import Step, Translator

_SWITCH = (0, 1)


def matmul(step: Step) -> str:
    left, right = (_transposed(step, step.real(index), index) for index in range(2))
    product = _transposed(step, step.node("MatMul", left, right), 2)
    if step.number(1, 0.0):
        raise step.refusal("its beta is not 0")
    scale = step.number(0, 1.0)
    return product if scale == 1 else step.node("Mul", product, scale)


def linear(step: Step) -> str:
    for index in range(3):  # They transpose, but what they transpose differs between releases.
        step.integer(index, 0, among=[0])
    return step.node("Add", step.node("MatMul", step.real(0), step.real(1)), step.real(2))


def relu_layer(step: Step) -> str:
    return relu(step, linear(step), step.number(0, 0.0))


def bias_add(step: Step) -> str:
    x, bias = step.real(0), step.real(1)
    return step.node("Add", x, along(step, bias, x, 1 if step.flag(0, default=False) else -1))


def softmax(operator: str) -> Translator:
    return lambda step: step.node(operator, step.real(0), axis=step.integer(0, -1))


def standardize(step: Step) -> str:
    return _standardized(step, step.real(0), step.listed_integers())


def layer_norm(step: Step) -> str:
    x, axis = step.real(0), 1 if step.flag(0, default=True) else -1
    y = _standardized(step, x, step.integers_from(0))
    y = step.node("Mul", y, along(step, step.real(1), x, axis))
    return step.node("Add", y, along(step, step.real(2), x, axis)) if step.count > 2 else y


def batch_norm(step: Step) -> str:
    x, axis = step.real(0), step.integer(2, -1)
    mean, variance = (along(step, step.real(index), x, axis) for index in (1, 2))
    deviation = step.node("Sqrt", step.node("Add", variance, step.number(0, None)))
    y = step.node("Div", step.node("Sub", x, mean), deviation)
    scales, shifts = (step.integer(index, None, among=_SWITCH) for index in range(2))
    if scales:
        y = step.node("Mul", y, along(step, step.real(3), x, axis))
    return step.node("Add", y, along(step, step.real(3 + scales), x, axis)) if shifts else y


def along(step: Step, vector: str, x: str, axis: int) -> str:
    """Shapes `vector` so that it is broadcast along one axis of `x`."""
    if len(step.shape(vector)) != 1:
        raise step.refusal(f"{vector!r} is not a vector")
    if axis == -1:
        return vector
    rank = len(step.shape(x))
    after = rank - 1 - step.axes([axis], rank)[0]
    return step.node("Unsqueeze", vector, list(range(1, after + 1))) if after else vector


def _transposed(step: Step, x: str, argument: int) -> str:
    if not step.integer(argument, 0, among=_SWITCH):
        return x
    if (rank := len(step.shape(x))) < 2:
        raise step.refusal("it transposes a vector")
    return step.node("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])


def _standardized(step: Step, x: str, given: list[int]) -> str:
    if not (axes := step.axes(given, len(step.shape(x)))):
        raise step.refusal("it has no axes")
    return activations.standardize(step.graph, x, axes)
