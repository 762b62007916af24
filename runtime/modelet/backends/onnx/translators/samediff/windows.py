"""Convolutions and pooling, in two or three dimensions.

Their integer arguments start alike: the kernel, the strides, the padding and the dilations, each
with a number for each dimension, and then whether the padding is "same".
"""

from typing import Any

from modelet.backends.onnx.translators.samediff.step import Step, Translator

_SWITCH = (0, 1)
_LARGEST = 2**20


def convolution(dimensions: int) -> Translator:
    def translate(step: Step) -> str:
        last = 4 * dimensions
        is_last = step.integer(last + 1, 0, among=_SWITCH)
        x, rank = _channels_first(step, dimensions, is_last=is_last), dimensions + 2
        # The stored orders are [kernel, in, out], [out, in, kernel] and [out, kernel, in].
        order = (
            [rank - 1, rank - 2, *range(dimensions)],
            list(range(rank)),
            [0, rank - 1, *range(1, rank - 1)],
        )[step.integer(last + 2, 0, among=range(3))]
        if len(step.shape(weights := step.real(1))) != rank:
            raise step.refusal(f"its weights do not have {rank} axes")
        weights = step.node("Transpose", weights, perm=order)
        kernel = [step.size(weights, 2 + axis) for axis in range(dimensions)]
        for axis, size in enumerate(kernel):
            step.integer(axis, None, among=(-1, 0, size))
        bias = [step.node("Reshape", step.real(2), [-1])] if step.count > 2 else []
        y = step.node("Conv", x, weights, *bias, **_window(step, x, kernel))
        return _restored(step, y, is_last=is_last)

    return translate


def pooling(operator: str, dimensions: int) -> Translator:
    def translate(step: Step) -> str:
        last = 4 * dimensions
        is_last = step.integer(last + 2, 0, among=_SWITCH)
        x = _channels_first(step, dimensions, is_last=is_last)
        window = _window(step, x, _numbers(step, 0, dimensions, least=1))
        if operator == "AveragePool":
            window["count_include_pad"] = step.integer(last + 1, None, among=_SWITCH)
            if set(window.pop("dilations")) != {1}:
                raise step.refusal("it is dilated")
        return _restored(step, step.node(operator, x, **window), is_last=is_last)

    return translate


def _window(step: Step, x: str, kernel: list[int]) -> dict[str, Any]:
    count = len(kernel)
    strides, dilations = (_numbers(step, group, count, least=1) for group in (1, 3))
    if step.integer(4 * count, None, among=_SWITCH):
        totals = []
        for axis, (size, stride) in enumerate(zip(kernel, strides, strict=True)):
            uncovered = (step.size(x, 2 + axis) - 1) % stride if stride > 1 else 0
            totals.append((size - 1) * dilations[axis] - uncovered)
        if min(totals) < -1:  # ND4J then skips the first values, as a negative padding would.
            raise step.refusal('it has "same" padding, and strides much longer than its kernel')
        totals = [max(total, 0) for total in totals]
        pads = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    else:
        pads = _numbers(step, 2, count, least=0) * 2
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def _numbers(step: Step, group: int, count: int, *, least: int) -> list[int]:
    places = range(group * count, (group + 1) * count)
    return [step.integer(place, None, among=range(least, _LARGEST)) for place in places]


def _channels_first(step: Step, dimensions: int, *, is_last: int) -> str:
    if len(step.shape(x := step.real(0))) != dimensions + 2:
        raise step.refusal(f"its input does not have {dimensions + 2} axes")
    order = [0, dimensions + 1, *range(1, dimensions + 1)]
    return step.node("Transpose", x, perm=order) if is_last else x


def _restored(step: Step, y: str, *, is_last: int) -> str:
    return step.node("Transpose", y, perm=[0, *range(2, len(step.shape(y))), 1]) if is_last else y
