"""SameDiff's FlatBuffers files."""

from functools import partial

import numpy as np

from modelet.backends.onnx.translators.samediff import translate
from modelet.backends.onnx.translators.samediff.operations import CUSTOM, NUMBERED
from modelet.model import TranslationOptions
from tests.fuzz.model_files import model_file_target
from tests.support.samediff import SCALAR, SameDiff, trained_graph

_OPERATIONS = [*CUSTOM, *((family, *key) for family, table in NUMBERED.items() for key in table)]
_INTEGERS = [0, 0, 1, 1, 1, 2, 2, 3, -1, -1, -2, 5, 9, -99, 2**31 - 1, 2**62, -(2**63)]


def _embedding():
    graph = SameDiff(np.float64)
    x = graph.add("gather", np.ones((3, 2)), graph.placeholder("ids", [4, 2], np.int32))
    x = graph.add("permute", graph.add("concat", x, x, integers=[1]), [0, 2, 1])
    x = graph.add((17, 1, "std"), graph.add((SCALAR, 39, "relu"), x, scalar=0), axes=[1])
    graph.add("layer_norm", x, np.ones(4), integers=[1], name="output")
    return graph


def _images():
    graph, window = SameDiff(), [2, 2, 2, 2, 0, 0, 1, 1, 1, 0]
    x = graph.add(
        "conv2d", graph.placeholder("x", [-1, 1, 4, 4]), np.ones((2, 2, 1, 1)), integers=window
    )
    x = graph.add("squeeze", graph.add("avgpool2d", x, integers=window), integers=[1])
    graph.add("reshape", x, integers=[-99, -1, 1], name="output")
    return graph


def _random_graph(random, route, body):
    """Changed bytes seldom give an operation other operands or arguments."""

    def some(values, counts=(0, 0, 1, 1, 2, 3, 4)):
        return random.choices(values, k=random.choice(counts))

    graph = SameDiff()
    names = [
        graph.placeholder("x", some([-1, 1, 2, 2, 2**62]) or None, random.choice("fffi?")),
        graph.variable("w", np.ones(some([0, 1, 2, 2, 2]))),
        graph.variable("n", np.array(some(_INTEGERS), int)),
    ]
    for name in [*some(["inner"], (0, 0, 1)), "output"]:
        graph.add(
            random.choice(_OPERATIONS),
            *some(names, (0, 1, 1, 1, 2, 2, 3, 5)),
            name=name,
            dtype=random.choice("ffffl"),
            integers=random.choice([some(_INTEGERS), some([0, 1, 1, 1, 1], (9, 10, 11, 14))]),
            floats=some([0, 1, np.nan, 1e300], (0, 0, 0, 1, 2)),
            flags=some([False, True], (0, 0, 1)),
            axes=some(_INTEGERS[:-2]),
            scalar=random.choice([None, 0, 2]),
        )
        names.append(name)
    return bytes(graph)


TARGET = model_file_target(
    partial(translate, options=TranslationOptions(outputs=("output",))),
    [bytes(graph) for graph in (trained_graph(), _embedding(), _images())],
    reshape=_random_graph,
    words=[name.encode() for name in CUSTOM],
)
