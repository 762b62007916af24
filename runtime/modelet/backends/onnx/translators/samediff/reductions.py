"""Sums, means and their like, along some axes or over a whole array."""

from math import prod

from modelet.backends.onnx.translators.samediff.elementwise import square
from modelet.backends.onnx.translators.samediff.step import Step, Translator
from modelet.backends.onnx.translators.samediff.stored import Family

_ALL_AXES = [2**31 - 1]


def reduction(operator: str, *, of_magnitudes: bool = False) -> Translator:
    def translate(step: Step) -> str:
        x = step.real(0)
        values = step.node("Abs", x) if of_magnitudes else x
        return _reduced(step, operator, values, _axes(step, x), keep=_keeps_axes(step))

    return translate


def variance(step: Step) -> str:
    x = step.real(0)
    axes = _axes(step, x)
    centred = step.node("Sub", x, _reduced(step, "ReduceMean", x, axes, keep=True))
    mean = _reduced(step, "ReduceMean", square(step, centred), axes, keep=_keeps_axes(step))
    if not step.operation.switches.get("biasCorrected", True):
        return mean
    if (count := prod(step.size(x, axis) for axis in axes)) < 2 or count > 2**63:
        raise step.refusal(f"it corrects the bias of {min(count, 2**63)} values")
    return step.node("Mul", mean, count / (count - 1))


def deviation(step: Step) -> str:
    return step.node("Sqrt", variance(step))


def position(operator: str) -> Translator:
    def translate(step: Step) -> str:
        x = step.real(0)
        if step.operation.family != Family.CUSTOM:
            axes, keep = _axes(step, x), _keeps_axes(step)
        else:
            axes, keep = step.listed_integers(), step.flag(0, default=False)
            if keep:
                raise step.refusal("it has keepDims, which only some releases heed")
        if len(axes) != 1:
            raise step.refusal("it does not work along exactly one axis")
        return step.node(operator, x, axis=axes[0], keepdims=int(keep))

    return translate


def _reduced(step: Step, operator: str, x: str, axes: list[int], *, keep: bool) -> str:
    return step.node(operator, x, *([axes] if axes else []), keepdims=int(keep))


def _axes(step: Step, x: str) -> list[int]:
    given = step.stored_integers(1) if step.count > 1 else list(step.operation.axes)
    if step.operation.switches.get("isEmptyReduce") or (step.count > 1 and not given):
        raise step.refusal("it reduces along no axis")
    rank = len(step.shape(x))
    return list(range(rank)) if given in ([], _ALL_AXES) else step.axes(given, rank)


def _keeps_axes(step: Step) -> bool:
    return step.operation.switches.get("keepDims", step.flag(0, default=False))
