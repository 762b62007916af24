"""The models that bigdl_peer.py makes. Between them they have every layer that is translated.

Each function gets the library: `b.nn` and `b.keras` make its layers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

BOTH, BIGDL, ZOO = ("bigdl", "zoo"), ("bigdl",), ("zoo",)
NO_WEIGHTS = (None,) * 6  # The regularizers and first values among a convolution's arguments.


class Ids(NamedTuple):
    shape: tuple
    first: int
    last: int


class Sparse(NamedTuple):
    """BigDL is given it as a sparse tensor."""

    width: int


@dataclass
class Case:
    name: str
    build: Callable
    inputs: tuple  # The shape of a row of each. A model that is to be refused has none.
    libraries: tuple = BIGDL
    width: str = "Float"
    flattened: bool = False
    weight_file: bool = False


CASES = []


def case(*inputs, name=None, **settings):
    def add(build):
        CASES.append(Case(name or build.__name__, build, inputs, **settings))
        return build

    return add


def fill(container, *layers):
    for layer in layers:
        container.add(layer)
    return container


def chain(b, *layers):
    return fill(b.nn.Sequential(), *layers)


def fan(b, *branches):
    """Each branch gives an output. A list is a chain."""
    layers = [chain(b, *each) if isinstance(each, list) else each for each in branches]
    return fill(b.nn.ConcatTable(), *layers)


def keras_fan(b, shape, *branches):
    start, ends = b.keras.Input([list(shape)], "x"), []
    for branch in branches:
        end = start
        for layer in branch if isinstance(branch, list) else [branch]:
            end = b.connect(layer, end)
        ends.append(end)
    return b.keras.Model([start], ends)


@case((4,), name="dense_weight_file", weight_file=True, flattened=True)
@case((4,), name="dense_float64", width="Double", weight_file=True)
@case((4,), libraries=BOTH, flattened=True)
def dense(b):
    nn = b.nn
    return chain(
        b,
        nn.Linear(4, 5, True).setName("first"),
        nn.BatchNormalization(5, 0.1),
        nn.ReLU(True).setName("hidden"),
        nn.Dropout(0.5),
        nn.Linear(5, 3, False),
        nn.BatchNormalization(3, 0.01, 0.1, False),
        nn.SoftMax(),
    )


@case((6,))
def activations(b):
    nn = b.nn
    plain = "Tanh Sigmoid ReLU6 HardSigmoid SoftSign SoftMax LogSoftMax Abs Exp Square"
    return chain(
        b,
        nn.MulConstant(4.0),
        fan(
            b,
            *(getattr(nn, name)() for name in plain.split()),
            nn.Negative(False),
            nn.Identity(),
            nn.LeakyReLU(0.2),
            nn.ELU(0.7),
            nn.SoftPlus(2.0),
            nn.HardTanh(-0.5, 2.0),
            nn.Clamp(-1, 3),
            nn.Threshold(0.5, -2.0),
            nn.Power(3.0, 0.25, 0.5),
            nn.PReLU(),
            nn.PReLU(6),
            [nn.Abs(), nn.AddConstant(0.5), nn.Sqrt(), nn.Log()],
            nn.Dropout(0.25, False, False),
            nn.GaussianDropout(0.25),
            nn.GaussianNoise(0.25),
            nn.CAdd([6]),
            nn.CMul([1, 6]),
        ),
    )


@case((2, 6, 5), libraries=BOTH)
def images(b):
    nn = b.nn
    return fan(
        b,
        nn.SpatialConvolution(2, 3, 2, 3, 1, 2, 1, 0),
        nn.SpatialConvolution(2, 4, 2, 3, 2, 2, -1, -1, 2),
        nn.SpatialConvolution(2, 1, 3, 3, 2, 2, 0, 0, 1, True, *NO_WEIGHTS, False),
        nn.SpatialShareConvolution(2, 1, 3, 2, 2, 2, 1, 1),
        nn.SpatialDilatedConvolution(2, 1, 2, 3, 1, 2, 0, 1, 3, 2),
        nn.SpatialMaxPooling(2, 3, 2, 2),
        nn.SpatialMaxPooling(2, 3, 2, 2, 0, 0, True),
        nn.SpatialMaxPooling(2, 3, 2, 2, 1, 1, True),
        nn.SpatialMaxPooling(2, 3, 2, 2, -1, -1),
        nn.SpatialAveragePooling(2, 3, 2, 2, 1, 1),
        nn.SpatialAveragePooling(2, 3, 2, 2, 0, 0, False, True),
        nn.SpatialAveragePooling(2, 3, 2, 2, 1, 1, False, True),
        nn.SpatialAveragePooling(2, 3, 2, 2, 1, 1, False, True, False),
        nn.SpatialAveragePooling(2, 3, 2, 2, -1, -1),
        nn.SpatialAveragePooling(1, 1, 1, 1, 0, 0, True),
        [
            nn.SpatialZeroPadding(1, -3, -4, 2),
            nn.SpatialBatchNormalization(2, 0.1),
            nn.SpatialDropout2D(0.25),
            nn.PReLU(2),
            nn.Scale([1, 2, 1, 1]),
            nn.SpatialCrossMapLRN(3, 0.5, 0.75, 2.0),
            nn.SoftMax(),  # Over the channels before BigDL 2, and over the last axis since.
        ],
    )


@case((5, 4, 2))
def images_channels_last(b):
    nn = b.nn
    return chain(
        b,
        nn.SpatialConvolution(2, 3, 2, 3, 1, 1, -1, -1, 1, True, *NO_WEIGHTS, True, "NHWC"),
        nn.SpatialBatchNormalization(3, 0.1, 0.1, True, None, None, None, None, "NHWC"),
        nn.SpatialMaxPooling(1, 2, 1, 1, 0, 0, False, "NHWC"),
        nn.SpatialAveragePooling(2, 3, 2, 1, 0, 0, False, False, True, True, "NHWC"),
    )


@case((1, 6, 6), name="classifier_float64", width="Double")
@case((1, 6, 6))
def classifier(b):
    nn = b.nn
    branches = nn.SpatialConvolution(1, 2, 3, 3), nn.SpatialMaxPooling(3, 3, 1, 1)
    return chain(
        b,
        fill(nn.Concat(2), *branches),
        nn.SpatialMaxPooling(2, 2, 2, 2),
        nn.View([12], 3),
        nn.Linear(12, 2, True),
        nn.LogSoftMax(),
    )


@case((2, 3, 4))
def shapes(b):
    nn = b.nn
    return chain(
        b,
        nn.Reshape([2, 3, 4]),
        fan(
            b,
            nn.Reshape([6, 4], True),
            nn.View([24]),
            nn.InferReshape([-1, 6], True),
            nn.InferReshape([0, 0, -1]),
            nn.Select(3, 2),
            nn.Select(-1, -2),
            nn.Narrow(4, 2, 2),
            nn.Narrow(-2, 2, -1),
            [nn.Narrow(2, 2, 1), nn.Squeeze(2), nn.Squeeze(2)],
            [nn.Narrow(3, 1, 1), nn.Squeeze(2, 3)],
            nn.Unsqueeze([2]),
            nn.Unsqueeze([2], 3),
            [nn.Transpose([[2, 3], [3, 4]]), nn.Contiguous()],
            nn.Reverse(3),
            [nn.Select(2, 1), nn.Replicate(2, 2, 2), nn.Contiguous()],
            nn.Padding(1, -1, 3, 0.5),
            nn.Padding(4, 1, 4),
            nn.Sum(3),
            nn.Sum(1, 3, True, False),
            nn.Mean(-1),
            nn.Max(2, 3),
            nn.Min(2),
            [nn.SplitTable(2, 3), nn.SelectTable(2)],
            nn.Bottle(nn.Linear(4, 2, True), 2, 2),
        ),
    )


@case((3,), (3,), libraries=BOTH)
def tables(b):
    nn = b.nn
    merges = "CAddTable CMulTable CSubTable CMaxTable CMinTable CAveTable DotProduct"
    return chain(
        b,
        fill(nn.ParallelTable(), nn.Linear(3, 3, True), nn.Sigmoid()),
        fan(
            b,
            *(getattr(nn, name)() for name in merges.split()),
            nn.CDivTable(),
            nn.JoinTable(2, 0),
            nn.JoinTable(1, 1),
            [fan(b, nn.Identity(), nn.SelectTable(1)), nn.FlattenTable(), nn.JoinTable(-1, 0)],
        ),
    )


@case((3,), (2,))
def graph(b):
    nn = b.nn
    left, right = nn.Input(), nn.Input()
    left.element().setName("z")
    right.element().setName("a")
    joined = nn.Node(nn.JoinTable(2, 2), [right, left])
    hidden = nn.Node(nn.Linear(5, 3, True).setName("hidden"), [joined])
    total = nn.Node(nn.CSubTable().setName("difference"), [hidden, left])
    return nn.Model([left, right], [nn.Node(nn.Tanh().setName("score"), [total]), hidden])


@case((2, 3))
def graph_with_parts(b):
    nn = b.nn
    start = nn.Input()
    steps = nn.Node(nn.SplitTable(2), [nn.Node(nn.Reshape([2, 3]), [start])])
    second = nn.Node(nn.Linear(3, 2, True), None)
    steps.add(second, b.apply_plainly("bigdl.dllib.utils.Edge", 2))
    return nn.Model([start], [second])


@case((3,), (3,))
def shared_weights(b):
    first, second = b.nn.Linear(3, 2, True), b.nn.Linear(3, 2, True)
    second.weight().set(first.weight())
    second.bias().set(first.bias())
    return chain(b, fill(b.nn.ParallelTable(), first, second), b.nn.CSubTable())


@case(Ids((2,), 1, 4))
def recommender(b):
    nn = b.nn
    users = chain(b, nn.Select(2, 1), nn.LookupTable(4, 3))
    items = chain(b, nn.Select(2, 2), nn.LookupTable(6, 2, 0.0, 0.7))
    return chain(b, fill(nn.Concat(2), users, items), nn.Linear(5, 1, True), nn.Sigmoid())


@case(Ids((7,), 1, 5), libraries=BOTH)
def text(b):
    nn = b.nn
    return chain(
        b,
        nn.LookupTable(5, 3),
        nn.SpatialDropout1D(0.25),
        nn.TemporalConvolution(3, 4, 2, 1),
        nn.TemporalMaxPooling(3, 2),
        nn.TemporalConvolution(4, 2, 1, 2),
        nn.Max(2),
    )


@case((4, 3), libraries=BOTH, flattened=True)
def recurrent(b):
    nn = b.nn
    cells = [
        nn.LSTM(3, 2),
        nn.LSTM(3, 2, 0.0, nn.ReLU(), nn.HardSigmoid()),
        nn.GRU(3, 2),
        nn.RnnCell(3, 2, nn.Tanh()),
        nn.RnnCell(3, 2, nn.Sigmoid(), False, False),
    ]
    return fan(
        b,
        *(fill(nn.Recurrent(), cell) for cell in cells),
        [fill(nn.BiRecurrent(), nn.GRU(3, 2)), nn.TimeDistributed(nn.Linear(2, 4, True))],
        [fill(nn.BiRecurrent(nn.JoinTable(3, 0)), nn.LSTM(3, 2)), nn.Select(2, -1)],
    )


@case((2, 3), libraries=BOTH)
def keras_dense(b):
    k = b.keras
    return fill(
        k.Sequential(),
        k.InputLayer([2, 3]),
        k.Dense(4, "glorot_uniform", None, "softmax"),
        k.Permute([2, 1]),
        k.Dropout(0.5),
        k.Reshape([1, 8]),
        k.Flatten(),
        k.BatchNormalization(0.1).setName("normalized"),
        k.RepeatVector(2),
        k.Activation("tanh"),
        k.TimeDistributed(k.Dense(3, "glorot_uniform", None, "tanh"), None),
    )


@case((4, 5, 2), libraries=ZOO)
def keras_images(b):
    k = b.keras
    return keras_fan(
        b,
        (4, 5, 2),
        [
            k.ZeroPadding2D([1, 0, 0, 2], "tf"),
            k.Convolution2D(3, 2, 3, "glorot_uniform", "relu", "same", [2, 1], "tf"),
            k.BatchNormalization(0.1, 0.9, "zero", "one", "tf"),
            k.MaxPooling2D([2, 2], [1, 2], "valid", "tf"),
        ],
        k.Convolution2D(1, 2, 2, "glorot_uniform", None, "valid", [1, 1], "th"),
        k.AveragePooling2D([2, 2], [2, 2], "same", "th"),
        k.GlobalAveragePooling2D("tf"),
        k.GlobalMaxPooling2D("th"),
    )


@case(Ids((5,), 0, 5), libraries=ZOO)
def keras_text(b):
    k = b.keras
    start = k.Embedding(6, 3, "uniform", None, True, None, [5], True, 2, True)
    branches = keras_fan(
        b,
        (5, 3),
        [k.Convolution1D(2, 3, "glorot_uniform", None, "relu", "same"), k.MaxPooling1D(2)],
        [k.ZeroPadding1D([1, 2]), k.AveragePooling1D(3)],
        k.GlobalAveragePooling1D(),
        k.GlobalMaxPooling1D(),
        k.Select(1, 2),
        [k.Narrow(2, 1, 1), k.Squeeze([2])],
        [k.Narrow(1, 1, 1), k.Squeeze(None)],
    )
    return fill(k.Sequential(), start, branches)


@case((4, 3), libraries=BOTH)
def keras_recurrent(b):
    k = b.keras
    return keras_fan(
        b,
        (4, 3),
        k.LSTM(2),
        k.GRU(2, "tanh", "hard_sigmoid", True, True),
        k.SimpleRNN(2, "relu"),
        k.Bidirectional(k.LSTM(2, "tanh", "sigmoid", True), "concat"),
    )


@case((3,), (3,), libraries=ZOO)
def keras_merges(b):
    k = b.keras
    starts = [k.Input([[3]], "left"), k.Input([[3]], "right")]
    modes = ["sum", "mul", "ave", "max", "concat", "dot"]
    return k.Model(starts, [b.connect(k.Merge(None, mode, -1, None), *starts) for mode in modes])


@case(Ids((2,), 1, 4), name="neural_cf_weight_file", libraries=ZOO, weight_file=True)
@case(Ids((2,), 1, 4), libraries=ZOO, flattened=True)
def neural_cf(b):
    return b.apply("zoo.models.recommendation.NeuralCF", 4, 6, 3, 2, 3, [4, 3], True, 2)


@case(Ids((3,), 1, 5), Ids((2,), 1, 5), libraries=ZOO)
def session_recommender(b):
    return b.apply("zoo.models.recommendation.SessionRecommender", 5, 2, [3, 2], 3, True, [3], 2)


@case(Sparse(5), (2,), Ids((2,), 1, 3), (1,), libraries=ZOO)
def wide_and_deep(b):
    wide, crossed, indicators = (["w"], [3]), (["c"], [2]), (["i"], [2])
    embedded = ["e", "f"], [3, 4], [2, 1]
    columns = b.new(
        "zoo.models.recommendation.ColumnFeatureInfo",
        *(*wide, *crossed, *indicators, *embedded, ["n"], "label"),
    )
    return b.apply("zoo.models.recommendation.WideAndDeep", "wide_n_deep", 2, columns, [3])


@case(Ids((6,), 0, 3), libraries=ZOO)
def text_classifier(b):
    lines = [f"w{w} {' '.join(str((n * w % 7 - 3) / 32) for n in range(50))}" for w in (1, 2, 3)]
    with TemporaryDirectory() as folder:
        # Zoo takes the vectors' length from this name.
        (vectors := Path(folder, "glove.6B.50d.txt")).write_text("\n".join(lines))
        name = "zoo.models.textclassification.TextClassifier"
        return b.apply(name, 3, str(vectors), None, 6, "cnn", 2)


@case((3, 2), libraries=ZOO)
def anomaly_detector(b):
    shape = b.apply_plainly("bigdl.utils.Shape", [3, 2])
    return b.apply("zoo.models.anomalydetection.AnomalyDetector", shape, [2], [0.5])


@case()
def repeated_steps(b):
    k = b.keras
    return fill(k.Sequential(), k.RepeatVector(2, [3]), k.TimeDistributed(k.Dense(1), None))


@case()
def peephole(b):
    return fill(b.nn.Recurrent(), b.nn.LSTMPeephole(1, 1))


@case()
def overwriting(b):
    return chain(b, fan(b, b.nn.Identity(), b.nn.ReLU(True)), b.nn.CAddTable())
