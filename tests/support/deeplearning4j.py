"""Writes the zips of Deeplearning4j's ModelSerializer, and runs their graphs in this process."""

import json
import struct
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest

from modelet.backends.onnx import open_model
from modelet.backends.onnx.translators.deeplearning4j import translate
from modelet.errors import ModelLoadFailed
from modelet.model import Hardware, TranslationOptions

_CONF = "org.deeplearning4j.nn.conf"
_TYPES = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE", "int64": "LONG"}


def activation(kind, **fields):
    return {"@class": f"org.nd4j.linalg.activations.impl.Activation{kind}", **fields}


def layer(kind, nin=None, nout=None, act="TanH", **fields):
    """Any layer may have an activation and sizes that it does not use."""
    own = activation(act) if isinstance(act, str) else act
    sizes = {"nin": nin, "nout": nout}
    return {"@class": f"{_CONF}.layers.{kind}", "activationFn": own, **sizes, **fields}


def preprocessor(kind, image=None, **fields):
    sizes = dict(zip(("numChannels", "inputHeight", "inputWidth"), image or (), strict=False))
    return {"@class": f"{_CONF}.preprocessor.{kind}PreProcessor", **sizes, **fields}


def imported(kind, package="nn.modelimport.keras.preprocessors", **fields):
    """A preprocessor that importing a Keras model adds."""
    return {"@class": f"org.deeplearning4j.{package}.{kind}", **fields}


def vertex(kind, **fields):
    return {"@class": f"{_CONF}.graph.{kind}Vertex", **fields}


def chain(*parts):
    """A MultiLayerNetwork. A preprocessor belongs to the layer after it."""
    layers, preprocessors = [], {}
    for part in parts:
        if ".preprocessor" in part.get("@class", ""):
            preprocessors[str(len(layers))] = part
        else:
            layers.append({"layer": part})
    return {"confs": layers, "inputPreProcessors": preprocessors}


def graph(inputs, outputs=None, **vertices):
    """A ComputationGraph, of NAME=(layer or vertex, *sources), which is their parameters' order."""

    def as_vertex(part):
        if ".preprocessor" in part["@class"]:
            return vertex("Preprocessor", preProcessor=part)
        return part if ".graph." in part["@class"] else vertex("Layer", layerConf={"layer": part})

    order = [*inputs, *vertices]
    return {
        "networkInputs": list(inputs),
        "networkOutputs": outputs or order[-1:],
        "vertices": {name: as_vertex(vertices[name][0]) for name in sorted(vertices)},
        "vertexInputs": {name: sources for name, (_, *sources) in vertices.items()},
        "topologicalOrder": list(range(len(order))),
        "topologicalOrderStr": order,
    }


def text_bytes(text):
    return struct.pack(">H", len(text)) + text.encode()


def array_bytes(values, dtype=np.float32):
    def buffer(array):
        head = text_bytes("MIXED_DATA_TYPES") + struct.pack(">q", array.size)
        content = array.astype(array.dtype.newbyteorder(">")).tobytes()
        return head + text_bytes(_TYPES[array.dtype.name]) + content

    values = np.asarray(values, dtype)
    return buffer(np.array([2, 1, values.size, values.size, 1, 0, 1, 99])) + buffer(values)


def normalizer_bytes(kind, *fields):
    """Each field is a flag, an integer, a float or a list of statistics."""
    codes = {bool: ">?", int: ">i", float: ">d"}
    written = (
        struct.pack(codes[type(each)], each) if type(each) in codes else array_bytes(each)
        for each in fields
    )
    return text_bytes("NORMALIZER") + struct.pack(">i", 1) + text_bytes(kind) + b"".join(written)


def write_zip(path, configuration, parameters=(), dtype=np.float32, entries=None):
    """`entries` adds to the usual two, or replaces them. None leaves one out."""
    usual = {
        "configuration.json": json.dumps(configuration),
        "coefficients.bin": array_bytes(parameters, dtype),
    }
    with ZipFile(path, "w", ZIP_DEFLATED) as file:
        for name, content in (usual | (entries or {})).items():
            if content is not None:
                file.writestr(name, content)
    return path


def write_deeplearning4j(path, answer=1.0, normalizer=False):
    """`output` is `answer` times `input`, both [rows, 1]. The normalizer gives (x - 1) / 2."""
    configuration = chain(layer("OutputLayer", 1, 1, "Identity", layerName="output"))
    stored = normalizer_bytes("STANDARDIZE", False, [1], [2]) if normalizer else None
    return write_zip(path, configuration, [answer, 0], entries={"normalizer.bin": stored})


class Loaded:
    def __init__(self, source, folder, *outputs, normalizer=None):
        """`outputs` may name inner nodes."""
        self.file = folder / "built.onnx"
        translate(source, self.file, TranslationOptions(normalizer=normalizer))
        backend = open_model(self.file)
        whole = backend.describe().whole
        self.cut = whole._replace(outputs=outputs or whole.outputs)
        self._model = backend.load([self.cut], Hardware("cpu", workers=1, threads_per_worker=1))
        self.info = self._model.cuts[self.cut]

    def run(self, *inputs):
        fed = [np.asarray(x, spec.dtype) for x, spec in zip(inputs, self.info.inputs, strict=True)]
        return self._model.run(self.cut, fed, 0)


def refusal(source, folder=None, normalizer=None):
    """Why no graph is built. None of it may be left."""
    folder = folder or source.parent
    with pytest.raises(ModelLoadFailed) as caught:
        translate(source, folder / "refused.onnx", TranslationOptions(normalizer=normalizer))
    assert not list(folder.glob("refused.*"))
    return str(caught.value)
