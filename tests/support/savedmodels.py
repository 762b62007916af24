"""Builds SavedModels. Each builder writes one export to `folder`, and returns that folder."""

import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from modelet.backends.savedmodel.backend import SavedModelBackend
from modelet.model import Hardware

# The backend comes first, as its settings must precede TensorFlow's import.
# isort: split
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

v1 = tf.compat.v1


def export(folder, signatures, **tracked):
    """A TensorFlow 2 export. `signatures` maps each name to (function, {alias: TensorSpec})."""
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    concrete = {
        name: tf.function(function, autograph=False).get_concrete_function(
            **{alias: tf.TensorSpec(s.shape, s.dtype, alias) for alias, s in specs.items()}
        )
        for name, (function, specs) in signatures.items()
    }
    tf.saved_model.save(module, str(folder), signatures=concrete)
    return Path(folder)


def export_v1(folder, build, *, tags=("serve",)):
    """A TensorFlow 1 export. `build` makes the graph, and returns {name: (inputs, outputs)}.

    A signature whose name starts with classify or regress gets that method name.
    """

    def infos(tensors):
        return {alias: v1.saved_model.build_tensor_info(each) for alias, each in tensors.items()}

    def method(name):
        verb = next((each for each in ("classify", "regress") if name.startswith(each)), "predict")
        return f"tensorflow/serving/{verb}"

    with tf.Graph().as_default(), v1.Session() as session:
        signatures = {
            name: v1.saved_model.build_signature_def(infos(inputs), infos(outputs), method(name))
            for name, (inputs, outputs) in build().items()
        }
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(
            session,
            list(tags),
            signatures,
            assets_collection=v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            main_op=v1.tables_initializer(),
        )
        builder.save()
    return Path(folder)


def edit(folder, change):
    """Rewrites an export, after `change` has had its MetaGraphDef."""
    file = Path(folder) / "saved_model.pb"
    model = SavedModel.FromString(file.read_bytes())
    change(model.meta_graphs[0])
    file.write_bytes(model.SerializeToString())
    return Path(folder)


def function_of(folder, function, **specs):
    """serving_default gives `function` of the named inputs as 'y', or its dict as it is."""

    def serve(**inputs):
        result = function(**inputs)
        return result if isinstance(result, dict) else {"y": result}

    return export(folder, {"serving_default": (serve, specs)})


def identity(folder, dtype="float32", shape=None):
    """'x' to 'y'. `dtype` is a name, such as 'uint8' or 'string'."""
    return function_of(folder, lambda x: tf.identity(x), x=tf.TensorSpec(shape, dtype))


def _feature_x(serialised):
    return tf.io.parse_example(serialised, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"]


def half_plus_two(folder, *, offset=2.0):
    """x / 2 + offset, from TensorFlow 2, so that every method name is predict.

    serving_default: 'x' [any, 1], which defaults to [[0]], to 'y'.
    regress_x_to_y, classify_x_to_y: 'inputs', examples with a float 'x', to 'outputs' or 'scores'.
    classify_with_labels: the same, with 'classes' 'y' and 'minus_y' and a score for each.
    """
    a, b = tf.Variable(0.5), tf.Variable(offset)
    examples = {"inputs": tf.TensorSpec([None], tf.string)}

    def labelled(inputs):
        y = a * _feature_x(inputs) + b
        classes = tf.tile([["y", "minus_y"]], [tf.shape(y)[0], 1])
        return {"classes": classes, "scores": tf.concat([y, -y], axis=1)}

    signatures = {
        "serving_default": (lambda x: {"y": a * x + b}, {"x": tf.TensorSpec([None, 1])}),
        "regress_x_to_y": (lambda inputs: {"outputs": a * _feature_x(inputs) + b}, examples),
        "classify_x_to_y": (lambda inputs: {"scores": a * _feature_x(inputs) + b}, examples),
        "classify_with_labels": (labelled, examples),
    }
    default = tf.make_tensor_proto([[0.0]])
    return edit(
        export(folder, signatures, a=a, b=b),
        lambda meta: meta.signature_def["serving_default"].defaults["x"].CopyFrom(default),
    )


def half_plus_two_v1(folder, *, offset=2.0):
    """From TensorFlow 1: true method names, no default, and 'x' is the parser's output."""

    def build():
        serialised = v1.placeholder(tf.string, name="tf_example")
        x = tf.identity(_feature_x(tf.reshape(serialised, [-1])), name="x")
        a = v1.Variable(0.5, name="a", use_resource=False)
        b = v1.Variable(offset, name="b", use_resource=False)
        y = tf.add(tf.multiply(a, x, name="half"), b, name="y")
        return {
            "serving_default": ({"x": x}, {"y": y}),
            "regress_x_to_y": ({"inputs": serialised}, {"outputs": y}),
            "classify_x_to_y": ({"inputs": serialised}, {"scores": y}),
        }

    return export_v1(folder, build)


def counter(folder):
    """No serving_default. Each signature gives 'output', and only incr_counter_by has an input."""
    count = tf.Variable(0.0)
    signatures = {
        "get_counter": (lambda: {"output": count.read_value()}, {}),
        "incr_counter": (lambda: {"output": count.assign_add(1.0)}, {}),
        "incr_counter_by": (
            lambda delta: {"output": count.assign_add(delta)},
            {"delta": tf.TensorSpec([])},
        ),
        "reset_counter": (lambda: {"output": count.assign(0.0)}, {}),
    }
    return export(folder, signatures, count=count)


def vocabulary(folder, words=("zero", "one", "two"), *, version=2):
    """'words' to 'ids', which are lines of assets/words.txt, or -1. `version` is TensorFlow's."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "words.txt"
        file.write_text("".join(f"{word}\n" for word in words))

        def new_table():
            index = tf.lookup.TextFileIndex
            lines = tf.lookup.TextFileInitializer(
                str(file), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
            )
            return tf.lookup.StaticHashTable(lines, default_value=-1)

        def build():
            given = v1.placeholder(tf.string, [None])
            return {"serving_default": ({"words": given}, {"ids": new_table().lookup(given)})}

        if version == 1:
            return export_v1(folder, build)
        table = new_table()
        specs = {"words": tf.TensorSpec([None], tf.string)}
        serve = (lambda words: {"ids": table.lookup(words)}, specs)
        return export(folder, {"serving_default": serve}, table=table)


def keras_model(folder, layers, shape):
    """Keras's own export of these layers, from 'x' [any, *shape] to 'output_0'."""
    model = tf.keras.Sequential([tf.keras.Input(shape, name="x"), *layers])
    model.export(str(folder), verbose=False)
    return Path(folder)


def runners(folder, *, threads=1):
    """The backend's runner for each signature of an export that can be called."""
    backend = SavedModelBackend(Path(folder))
    cuts = {name: each.cut for name, each in backend.describe().signatures.items()}
    loaded = backend.load(list(cuts.values()), Hardware("cpu", 1, threads))
    return {
        name: SimpleNamespace(**vars(loaded.cuts[cut]), run=partial(loaded.run, cut))
        for name, cut in cuts.items()
    }
