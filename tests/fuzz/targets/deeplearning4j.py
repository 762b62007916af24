"""Deeplearning4j's zips. A body is a whole zip, or its three entries with a mark between them."""

import io
import json

import numpy as np

from modelet.backends.onnx.translators.deeplearning4j import translate
from modelet.model import TranslationOptions
from tests.fuzz.model_files import model_file_target
from tests.support.deeplearning4j import (
    activation,
    array_bytes,
    chain,
    graph,
    imported,
    layer,
    normalizer_bytes,
    preprocessor,
    vertex,
    write_deeplearning4j,
    write_zip,
)
from tests.support.deeplearning4j_reference import Reference

MARK = b"\n--\n"
ENTRIES = ("configuration.json", "coefficients.bin", "normalizer.bin")
ODD = [None, True, -1, 0, 1, 2, 3, 2**31 - 1, 2**64, 1e308, "", "x", "Same", "NWC", "NHWC", [], {}]

_WINDOW = {"kernelSize": [2, 2], "stride": [1, 1], "padding": [0, 0], "dilation": [1, 1]}
_LSTM = layer("GravesLSTM", 2, 1, gateActivationFn=activation("Sigmoid"), rnnDataFormat="NCW")
_IMAGES = chain(
    preprocessor("RnnToCnn", (1, 2, 2)),
    layer("Upsampling2D", size=[2, 2]),
    layer("SeparableConvolution2D", 1, 2, depthMultiplier=1, convolutionMode="Same", **_WINDOW),
    layer("BatchNormalization", 2, 2, eps=0.1, useLogStd=True),
    layer("ZeroPaddingLayer", padding=[1, 0, 0, 0]),
    layer("SubsamplingLayer", poolingType="PNORM", pnorm=2, **_WINDOW),
    layer("Cropping2D", cropping=[1, 2, 1, 1]),
    preprocessor("CnnToRnn", (2, 1, 1)),
    layer("Bidirectional", fwd=_LSTM, bwd=_LSTM, mode="CONCAT"),
    layer("GlobalPoolingLayer", poolingType="MAX", poolingDimensions=[2]),
)
_GRAPH = graph(
    ["x", "s"],
    a=(vertex("Subset", **{"from": 0, "to": 0}), "x"),
    b=(layer("EmbeddingLayer", 2, 2, activation("LReLU", alpha=0.1)), "a"),
    c=(layer("LastTimeStep", underlying=layer("SimpleRnn", 2, 2)), "s"),
    d=(vertex("ElementWise", op="Average"), "b", "c"),
    e=(vertex("Merge", mergeAxis=1), "d", "x"),
    f=(layer("FrozenLayer", layer=layer("DenseLayer", 4, 2, hasLayerNorm=True)), "e"),
    g=(vertex("Reshape", newShape=[-1, 2]), "f"),
    h=(vertex("DuplicateToTimeSeries", inputName="s"), "g"),
)
_IMPORTED = chain(
    imported(
        "ReshapePreprocessor", inputShape=[4], targetShape=[2, 2], hasMiniBatchDimension=False
    ),
    layer("TimeDistributed", underlying=layer("DenseLayer", 2, 2), timeAxis=2),
    imported("PermutePreprocessor", permutationIndices=[2, 1]),
    layer("BatchNormalization", 2, 2, eps=0.1, cnn2DFormat="NHWC"),
    imported("KerasFlattenRnnPreprocessor", depth=2, tsLength=2),
    layer("OutputLayer", 4, 1),
)


def _seed(configuration, *shapes, normalizer=None):
    reference = Reference()
    reference.run(configuration, *map(np.ones, shapes))
    entries = [json.dumps(configuration).encode(), array_bytes(reference.parameters), normalizer]
    return MARK.join(filter(None, entries))


def _store(path, body):
    if body.startswith(b"PK"):
        path.write_bytes(body)
    else:
        write_zip(path, None, entries=dict(zip(ENTRIES, body.split(MARK), strict=False)))


def _translate(source, target):
    choice = "Apply" if b"normalizer.bin" in source.read_bytes() else None
    translate(source, target, TranslationOptions(normalizer=choice))


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])


def _reshape(random, route, body):
    """Gives one field an odd value, or that of another."""
    text, mark, rest = body.partition(MARK)
    try:
        places = list(_places(configuration := json.loads(text)))
    except (ValueError, TypeError, RecursionError):
        return None
    if not places:
        return None
    (holder, key), (other, other_key) = random.choices(places, k=2)
    value = random.choice(ODD) if random.random() < 0.7 else other[other_key]
    holder[key] = json.loads(json.dumps(value))
    return json.dumps(configuration).encode() + mark + rest


TARGET = model_file_target(
    _translate,
    [
        write_deeplearning4j(io.BytesIO(), normalizer=True).getvalue(),
        _seed(_IMAGES, (1, 4, 2), normalizer=normalizer_bytes("IMAGE_MIN_MAX", 0.0, 1.0, 255.0)),
        _seed(_IMPORTED, (1, 4)),
        _seed(_GRAPH, (1, 2), (1, 2, 2)),
        _seed(
            chain(layer("OutputLayer", 1, 1)),
            (1, 1),
            normalizer=normalizer_bytes("MIN_MAX", True, 0.0, 1.0, [1], [2], [3], [4]),
        ),
    ],
    store=_store,
    reshape=_reshape,
)
