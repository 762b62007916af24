"""Layers that hold others."""

from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from modelet.backends.onnx.translators.bigdl.layers.tables import join
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, check_intact, layer
from modelet.backends.onnx.translators.bigdl.values import Activity, Misfit, Value
from modelet.errors import quoted

# These hold the user's layers.
_MODELS = """
    keras.Model keras.Sequential models.AnomalyDetector models.NeuralCF models.SessionRecommender
    models.TextClassifier models.WideAndDeep
"""
# Each of these holds the plain layers that do its work. Others may do some of it themselves.
_KERAS_LAYERS = """
    Activation AveragePooling1D AveragePooling2D BatchNormalization Bidirectional Convolution1D
    Convolution2D Dense Dropout Embedding Flatten GlobalAveragePooling1D GlobalAveragePooling2D
    GlobalMaxPooling1D GlobalMaxPooling2D GRU Input KerasIdentityWrapper KerasLayerWrapper LSTM
    MaxPooling1D MaxPooling2D Merge Narrow Permute RepeatVector Reshape Select SimpleRNN SoftMax
    SparseDense Squeeze TimeDistributed ZeroPadding1D ZeroPadding2D
"""


def first_layer(module: Module) -> Module | None:
    """The one that gets all of a container's input."""
    hands_on = module.kind == "Sequential" or module.kind.startswith(("keras.", "models."))
    return module.children[0] if hands_on and module.children else None


def inner_graph(module: Module) -> Module | None:
    if module.kind in _MODELS.split():
        return inner_graph(module.only_child())
    return module if module.kind == "StaticGraph" else None


@layer(_MODELS, takes=None)
def model(net: Network, module: Module, x: Activity) -> Activity:
    module.ignore_all()
    return net.apply(module.only_child(), x)


@layer(" ".join(f"keras.{name}" for name in _KERAS_LAYERS.split()), takes=None)
def keras_layer(net: Network, module: Module, x: Activity) -> Activity:
    with net.unnamed():
        return model(net, module, x)


@layer("Identity Input", takes=None)
def identity(net: Network, module: Module, x: Activity) -> Activity:
    return x


@layer("Sequential", takes=None)
def sequential(net: Network, module: Module, x: Activity) -> Activity:
    for each in module.children:
        x = net.apply(each, x)
    return x


@layer("ConcatTable", takes=None)
def concat_table(net: Network, module: Module, x: Activity) -> Activity:
    if not module.children:
        raise module.damaged("is empty")
    return [net.apply(each, x) for each in module.children]


@layer("ParallelTable", takes=None)
def parallel_table(net: Network, module: Module, x: Activity) -> Activity:
    if isinstance(x, Value) or len(x) != len(module.children):
        raise Misfit(x, f"takes {len(module.children)} tensors")
    return list(map(net.apply, module.children, x))


@layer("Concat", takes=None)
def concat(net: Network, module: Module, x: Activity) -> Activity:
    parts = [net.tensor(each, x) for each in module.children]
    if not parts:
        raise module.damaged("is empty")
    check_intact([*parts])
    return join(net, parts, module.size("dimension"))


@layer("StaticGraph", takes=None)
def graph(net: Network, module: Module, x: Activity) -> Activity:
    nodes = {each.name: each for each in module.children}
    starts, ends = module.texts("inputNames"), module.texts("outputNames")
    if not ends:
        raise module.damaged("has no outputs")
    if len(nodes) < len(module.children):
        raise module.unsupported("has two layers of one name")
    before = {name: each.predecessors for name, each in nodes.items()}
    for name in (*starts, *ends, *(name for names in before.values() for name in names)):
        if name not in nodes:
            raise module.damaged(f"lacks the layer {quoted(name)}")
    given = [x] if len(starts) == 1 or isinstance(x, Value) else x
    if len(given) != len(starts):
        raise Misfit(x, f"takes {len(starts)} tensors")
    try:
        order = list(TopologicalSorter(before).static_order())
    except CycleError as error:
        raise module.damaged(f"has a cycle through {quoted(error.args[1][0])}") from None
    fed, results = dict(zip(starts, given, strict=True)), dict[str, Activity]()
    for name in order:
        edges = module.edges(name)
        taken = [_part(results[each], edges.get(each, 0)) for each in before[name]]
        if not taken and name not in fed:
            raise nodes[name].unsupported("has no input")
        # The file keeps only one edge between two nodes, so BigDL itself would misread it.
        if len(set(before[name])) < len(taken) and max(edges.values(), default=0) > 0:
            raise nodes[name].unsupported("takes several parts of one layer's result")
        taken = taken or [fed[name]]
        results[name] = net.apply(nodes[name], taken[0] if len(taken) == 1 else taken)
    return results[ends[0]] if len(ends) == 1 else [results[name] for name in ends]


def _part(result: Activity, place: int) -> Activity:
    parts = result if isinstance(result, list) else [result]
    if place != -1 and not 0 < place <= len(parts):
        raise Misfit(result, f"takes part {place} of a layer's result")
    return result if place == -1 else parts[place - 1]


@layer("TimeDistributed InternalTimeDistributed")
def time_distributed(net: Network, module: Module, x: Value) -> Value:
    module.require("maskZero", False)
    if x.rank < 3:
        raise Misfit(x, "takes at least 3 axes")
    if x.is_strided:  # BigDL then reads other rows' values.
        raise module.unsupported("comes straight after a RepeatVector or Replicate")
    return _for_each_step(net, module.module("layer"), x, 1)


@layer("Bottle")
def bottle(net: Network, module: Module, x: Value) -> Value:
    module.ignore("module", "nOutputDim1")
    if (axes := x.rank - module.size("nInputDim")) < 0:
        raise Misfit(x, "takes more axes")
    return _for_each_step(net, module.only_child(), x, axes)


def _for_each_step(net: Network, inner: Module, x: Value, axes: int) -> Value:
    """Runs `inner` with so many further axes folded into the first."""
    shape = net.raw("Concat", [-1], net.raw("Shape", x, start=axes + 1), axis=0)
    steps = net.node("Reshape", x, shape, sizes=x.sizes[axes:])
    origin = x.origin and x.origin._replace(has_columns=False)
    with net.unnamed():
        y = net.tensor(inner, replace(steps, fold=1, origin=origin, writers=x.writers, age=x.age))
    if y.fold != 1:
        raise Misfit(x, "needs one entry for each step from the layer in it")
    outer, rest = net.raw("Shape", x, end=axes + 1), net.raw("Shape", y, start=1)
    name = net.raw("Reshape", y, net.raw("Concat", outer, rest, axis=0))
    return net.value(name, x, sizes=(*x.sizes[:axes], *y.sizes))
