"""The proof that rows stay apart, against what TensorFlow computes alone and merged."""

import asyncio
import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest

from modelet.errors import InvalidRequest
from modelet.model import RowsLost
from modelet.serving.scheduling.batcher import Batcher
from tests.support import savedmodels
from tests.support.savedmodels import runners, tf, v1

layers = tf.keras.layers


def weights(*shape):
    return tf.constant(np.random.default_rng(0).normal(size=shape), tf.float32)


def batch_norm(x, *, training):
    return v1.nn.fused_batch_norm(x, *[tf.ones(3)] * 4, is_training=training)[0]


def as_pictures(x):
    return tf.reshape(x, [tf.shape(x)[0], 1, 1, 3])


def dense(x):
    return x @ weights(3, 3)


APART = {
    "scaled": lambda x: tf.tanh(x * 0.5 + 2) * x,
    "centred": lambda x: x - weights(1, 3),
    "dense": lambda x: tf.nn.softmax(tf.nn.bias_add(dense(x), weights(3))),
    "called": lambda x: tf.function(dense, autograph=False)(x) + weights(3),
    "summed": lambda x: tf.reduce_sum(dense(x), -1),
    "largest": lambda x: tf.cast(tf.argmax(x, 1), tf.float32),
    "joined": lambda x: tf.concat([x, -x], 1),
    "padded": lambda x: tf.pad(x, [[0, 0], [1, 0]]),
    "expanded": lambda x: tf.expand_dims(x, -1),
    "squeezed": lambda x: tf.squeeze(tf.reduce_max(x, 1, keepdims=True), 1),
    "reshaped": lambda x: tf.reshape(x, [-1, 3, 1]),
    "normalised": lambda x: batch_norm(as_pictures(x), training=False),
}
# Each with the operation to blame. Some mix only when the request has another rank.
MIXING = {
    "mean_of_rows": (lambda x: x - tf.reduce_mean(x, 0), "Mean"),
    "mean_by_negative_axis": (lambda x: tf.reduce_mean(dense(x), -2, keepdims=True), "Mean"),
    "bare_softmax": (tf.nn.softmax, "Softmax"),
    "bare_bias": (lambda x: x + weights(3), "AddV2"),
    "weight_for_each_row": (lambda x: dense(x) * weights(3, 1), "Mul"),
    "lower_rank": (lambda x: dense(x) + tf.reduce_sum(dense(x), 1), "AddV2"),
    "gram": (lambda x: tf.matmul(x, x, transpose_b=True), "MatMul"),
    "transposed": (lambda x: tf.matmul(x, weights(3, 3), transpose_a=True), "MatMul"),
    "on_the_right": (lambda x: weights(3, 3) @ x, "MatMul"),
    "flattened": (lambda x: tf.reshape(x, [-1]), "Reshape"),
    "reshaped_twice": (lambda x: tf.reshape(tf.reshape(x, [-1, 3, 1]), [-1, 3]), "Reshape"),
    "stacked": (lambda x: tf.concat([x, x], 0), "ConcatV2"),
    "padded_rows": (lambda x: tf.pad(x, [[1, 0], [0, 0]]), "Pad"),
    "squeezed_anywhere": (lambda x: tf.squeeze(x), "Squeeze"),
    "counted": (lambda x: x * tf.cast(tf.shape(x)[0], tf.float32), "Cast"),
    "training": (lambda x: batch_norm(as_pictures(x), training=True), "FusedBatchNormV3"),
    "accumulated": (lambda x: tf.function(tf.cumsum, autograph=False)(x), "Cumsum"),
}


def exported(folder, functions, shape=(None, 3)):
    signatures = {
        name: (lambda x, function=function: {"y": function(x)}, {"x": tf.TensorSpec(shape)})
        for name, function in functions.items()
    }
    return runners(savedmodels.export(folder, signatures))


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    mixing = {name: function for name, (function, _) in MIXING.items()}
    return exported(tmp_path_factory.mktemp("cases"), APART | mixing)


def agrees(runner, row_shape, counts=(1, 2)):
    """Whether merging changes no answer. None if the requests would be run one by one."""
    generator = np.random.default_rng(1)
    requests = [[generator.normal(size=(n, *row_shape)).astype(np.float32)] for n in counts]

    async def run(tensors, worker, split=None):
        return runner.run(tensors, worker)

    awaited = SimpleNamespace(**{**vars(runner), "run": run})
    try:
        together = asyncio.run(Batcher(awaited).run_merged(requests, counts, 0))
    except (InvalidRequest, RowsLost):
        return None
    alone = [runner.run(request, 0) for request in requests]
    return all(
        a.shape == b.shape and np.allclose(a, b, atol=1e-4)
        for (a,), (b,) in zip(alone, together, strict=True)
    )


def never_disagrees(runner):
    shapes = [(), (1,), (3,), (6,), (1, 3), (3, 1), (3, 3), (2, 1, 3)]
    trials = itertools.product(shapes, [(1, 2), (1, 1, 1), (3, 3)])
    return False not in [agrees(runner, *trial) for trial in trials]


@pytest.mark.parametrize("name", APART)
def test_common_operations_are_proven_and_agree_at_every_rank(cases, name):
    assert cases[name].row_dependence is None
    assert agrees(cases[name], (3,))
    assert never_disagrees(cases[name])


@pytest.mark.parametrize("name", MIXING)
def test_what_may_mix_rows_is_named(cases, name):
    assert f"The operation {MIXING[name][1]} at " in cases[name].row_dependence


def test_a_softmax_on_the_input_does_mix_requests_of_a_lower_rank(cases):
    assert agrees(cases["bare_softmax"], (3,)) is True
    assert agrees(cases["bare_softmax"], ()) is False


def test_inputs_and_outputs_need_rows(tmp_path):
    (constant,) = exported(tmp_path / "a", {"f": lambda x: weights(3, 3)}).values()
    (one_row,) = exported(tmp_path / "b", {"f": lambda x: -x}, shape=[1, 3]).values()

    assert "does not have a row for each input row" in constant.row_dependence
    assert "first dimension of variable size" in one_row.row_dependence


def test_a_tensorflow_1_graph_is_proven_from_the_node_that_is_fed(tmp_path):
    loaded = runners(savedmodels.half_plus_two_v1(tmp_path / "m"))

    assert loaded["serving_default"].row_dependence is None
    assert never_disagrees(loaded["serving_default"])


def test_keras_dense_layers_are_proven(tmp_path):
    stack = [
        layers.Normalization(mean=[1, 2, 3], variance=[1, 2, 3]),
        layers.Dense(4, "gelu"),
        layers.BatchNormalization(),
        layers.Dropout(0.5),
        layers.LayerNormalization(),
        layers.Dense(3, "softmax"),
    ]
    runner = runners(savedmodels.keras_model(tmp_path, stack, [3]))["serving_default"]

    assert runner.row_dependence is None
    assert agrees(runner, (3,))
    assert never_disagrees(runner)


def test_keras_convolutions_are_proven(tmp_path):
    stack = [
        layers.Rescaling(0.5),
        layers.Conv2D(2, 3, activation="relu"),
        layers.BatchNormalization(),
        layers.ZeroPadding2D(),
        layers.DepthwiseConv2D(3),
        layers.MaxPooling2D(),
        layers.AveragePooling2D(2, padding="same"),
        layers.Flatten(),
        layers.Dense(2),
    ]
    runner = runners(savedmodels.keras_model(tmp_path, stack, [8, 8, 3]))["serving_default"]

    assert runner.row_dependence is None
    assert agrees(runner, (8, 8, 3))
    assert never_disagrees(runner)


def random_step(choose, values):
    a, b, axis = values[-1], choose(values), choose([-3, -2, -1, 0, 1, 1, 2])
    shape = choose([(), (1,), (3,), (1, 3), (3, 1), (3, 3), (1, 1, 3), (1, 3, 1)])
    steps = [
        *APART.values(),
        lambda a: a * b,
        lambda a: a + weights(*shape),
        lambda a: tf.nn.softmax(a),
        lambda a: tf.reduce_sum(a, axis, keepdims=choose([False, True])),
        lambda a: tf.concat([a, b], axis),
        lambda a: tf.expand_dims(a, axis),
        lambda a: tf.squeeze(a, axis),
        lambda a: tf.reshape(a, [-1, *shape]),
        lambda a: tf.reshape(a, tf.shape(b)),
        lambda a: tf.reshape(a, [tf.shape(b)[choose([0, 0, 1])], -1]),
    ]
    return choose(steps[: len(APART)] if choose([0, 0, 1]) else steps[len(APART) :])(a)


@pytest.mark.parametrize("seed", [1, 2])
def test_no_random_graph_that_is_proven_ever_disagrees(tmp_path, seed):
    choose = random.Random(seed).choice

    def build():
        signatures = {}
        while len(signatures) < 60:
            values = [v1.placeholder(tf.float32, [None, 3])]
            try:
                for _ in range(choose([2, 3, 4])):
                    values.append(random_step(choose, values))
            except ValueError:  # The shapes do not fit.
                continue
            signatures[f"graph{len(signatures)}"] = ({"x": values[0]}, {"y": values[-1]})
        return signatures

    loaded = runners(savedmodels.export_v1(tmp_path / "m", build))
    proven = {name: runner for name, runner in loaded.items() if runner.row_dependence is None}

    assert len(proven) >= 5
    assert [name for name, runner in proven.items() if not never_disagrees(runner)] == []
