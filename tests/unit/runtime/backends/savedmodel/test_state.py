"""Which signatures count as having state."""

import os
import signal

import pytest

from tests.support import savedmodels
from tests.support.in_process import serve_in_process
from tests.support.savedmodels import runners, tf, v1


def with_state(folder):
    return {name for name, runner in runners(folder).items() if runner.has_state}


def in_a_loop(step, x):
    return tf.while_loop(lambda n, _: n < 2, lambda n, y: (n + 1, step(y)), (0, x))[1]


def test_only_what_changes_or_reads_something_changeable_has_state(tmp_path):
    weight, total, looped, branched = (tf.Variable(1.0) for _ in range(4))
    notes, untouched = (
        tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0) for _ in range(2)
    )
    generator = tf.random.Generator.from_seed(1)
    key = tf.constant(1, tf.int64)

    def insert(x):
        notes.insert(key, x * weight)
        return x

    def checked(x):
        tf.debugging.assert_positive(x)
        return x * weight

    def enqueue(x):
        queue = tf.raw_ops.FIFOQueueV2(component_types=[tf.float32], shared_name="queue")
        tf.raw_ops.QueueEnqueueV2(handle=queue, components=[x])
        return x

    stateful = {
        "writes": lambda x: total.assign_add(x * weight),
        "writes_in_a_call": lambda x: tf.function(lambda: total.assign(x), autograph=False)(),
        "writes_in_a_loop": lambda x: in_a_loop(looped.assign_add, x),
        "writes_in_a_branch": lambda x: tf.cond(x > 0, lambda: branched.assign(x), lambda: x),
        "reads": lambda x: x + total,
        "reads_in_a_loop": lambda x: in_a_loop(lambda y: y + total, x),
        "reads_what_a_loop_writes": lambda x: x + looped,
        "reads_what_a_branch_writes": lambda x: x + branched,
        "inserts": insert,
        "looks_up": lambda x: x + notes.lookup(key),
        "enqueues": enqueue,
        "generates": lambda x: x + generator.normal([]),
        "draws": lambda x: x + tf.random.uniform([], seed=1),
    }
    stateless = {
        "weighs": lambda x: x * weight,
        "weighs_in_a_loop": lambda x: in_a_loop(lambda y: y * weight, x),
        "asserts": checked,
        "looks_up_the_untouched": lambda x: x + untouched.lookup(key),
        "draws_from_a_seed": lambda x: x + tf.random.stateless_uniform([], [1, 2]),
    }
    signatures = {
        name: (lambda x, function=function: {"y": function(x)}, {"x": tf.TensorSpec([])})
        for name, function in (stateful | stateless).items()
    }
    tracked = [weight, total, looped, branched, notes, untouched, generator]

    assert with_state(savedmodels.export(tmp_path, signatures, all=tracked)) == stateful.keys()


def test_state_is_found_in_a_tensorflow_1_graph(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [])
        weight, total = (v1.Variable(1.0, use_resource=False) for _ in range(2))
        with tf.control_dependencies([v1.assign_add(total, x * weight)]):
            after_writing = tf.identity(x)
        named, alias = (
            tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], shared_name="one") for _ in range(2)
        )
        with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=named, value=x)]):
            after_naming = tf.identity(x)
        outputs = {
            "writes_first": after_writing,
            "reads": x + total,
            "writes_by_name": after_naming,
            "reads_by_name": tf.raw_ops.ReadVariableOp(resource=alias, dtype=tf.float32),
            "iterates": v1.data.make_one_shot_iterator(v1.data.Dataset.range(3)).get_next(),
            "weighs": x * weight,
        }
        return {name: ({"x": x}, {"y": y}) for name, y in outputs.items()}

    found = with_state(savedmodels.export_v1(tmp_path / "m", build))

    assert found == {"writes_first", "reads", "writes_by_name", "reads_by_name", "iterates"}


@pytest.mark.parametrize("version", [1, 2])
def test_a_table_that_is_only_initialised_is_not_state(tmp_path, version):
    folder = savedmodels.vocabulary(tmp_path / "m", version=version)

    assert not runners(folder)["serving_default"].has_state


def test_loading_never_runs_a_signature_with_state(tmp_path):
    client = serve_in_process(savedmodels.counter(tmp_path))

    assert client.answer("predict", signature_name="incr_counter_by", inputs=2) == 2


def test_a_model_says_once_that_it_lost_its_state_and_then_starts_again(tmp_path):
    client = serve_in_process(savedmodels.counter(tmp_path))
    process = client.manager.catalog.first.loaded.remote.supervisor.process
    assert client.answer("predict", signature_name="incr_counter_by", inputs=2) == 2

    os.kill(process.pid, signal.SIGKILL)
    process.ended.result(30)

    assert client.get("/status").json()["models"][0]["versions"][0]["stateLosses"] == 1
    told = client.call("predict", signature_name="incr_counter_by", inputs=3)
    assert (told.status_code, "lost its state" in told.text) == (500, True)
    assert client.answer("predict", signature_name="incr_counter_by", inputs=4) == 4
