"""How rules are declared. Whatever a rule does not ask to see is refused before it is called."""

from collections.abc import Callable, Container
from dataclasses import dataclass

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.tensors import Shape

# Gives one shape for all the outputs or a list with one for each, or raises NotProven.
ShapeRule = Callable[[Node], Shape | list[Shape]]

ANY = range(2**31)


@dataclass(frozen=True)
class Rule:
    shapes: ShapeRule
    rows: Container[int]  # The inputs that may hold rows.
    sizes: Container[int]  # The inputs that may count rows, as they only set the result's shape.


RULES: dict[str, Rule] = {}


def rule(
    operators: str, *, rows: Container[int] = (0,), sizes: Container[int] = ()
) -> Callable[[ShapeRule], ShapeRule]:
    def register(shapes: ShapeRule) -> ShapeRule:
        RULES.update(dict.fromkeys(operators.split(), Rule(shapes, rows, sizes)))
        return shapes

    return register
