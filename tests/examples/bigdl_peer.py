"""Makes the models of bigdl_models.py with BigDL or Analytics Zoo, and records its answers.

    python -m tests.examples.bigdl_peer LIBRARY PACKAGES TARGET

Java runs inside this process, with the jars under PACKAGES and no Spark session.
"""

import json
import os
import sys
import zlib
from pathlib import Path

import jpype
import numpy as np

from tests.examples import bigdl_models

ROWS = 3
PREFIX = "com.intel.analytics."
CLASSES = {
    "bigdl": {
        "plain": "bigdl.dllib.utils.python.api.PythonBigDL",
        "keras": "bigdl.dllib.keras.python.PythonZooKeras",
    },
    "zoo": {
        "plain": "bigdl.python.api.PythonBigDL",
        "keras": "zoo.pipeline.api.keras.python.PythonZooKeras",
    },
}


def java_class(name):
    return jpype.JClass(PREFIX + name)


def scala_object(name):
    return jpype.JClass(f"{name}$").class_.getField("MODULE$").get(None)


def to_java(value):
    if not isinstance(value, list):
        return value
    items = jpype.JClass("java.util.ArrayList")()
    for each in value:
        items.add(_boxed(each))
    return items


def to_array(value):
    if not isinstance(value, list):
        return value
    kind = {int: jpype.JInt, float: jpype.JDouble, str: jpype.JString}[type(value[0])]
    return jpype.JArray(kind)(value)


def _boxed(value):
    return jpype.JClass("java.lang.Integer")(value) if isinstance(value, int) else to_java(value)


class Factory:
    """`factory.Linear(2, 3)` calls the library's `createLinear`, with its defaults for the rest."""

    def __init__(self, api, prefix):
        self.api, self._prefix = api, prefix

    def __getattr__(self, layer):
        name = f"create{self._prefix}{layer}"
        methods = {str(each.getName()): each for each in self.api.getClass().getMethods()}

        def create(*given):
            arguments = list(map(to_java, given))
            for place in range(len(given) + 1, methods[name].getParameterCount() + 1):
                default = methods.get(f"{name}$default${place}")
                arguments.append(default and default.invoke(self.api))
            return getattr(self.api, name)(*arguments)

        return create


class Library:
    def __init__(self, name, width):
        apis = {k: getattr(java_class(v), f"of{width}")() for k, v in CLASSES[name].items()}
        self.name, self.width, self.api = name, width, apis["plain"]
        self.nn, self.keras = Factory(self.api, ""), Factory(apis["keras"], "ZooKeras")
        self._jtensor = java_class(CLASSES[name]["plain"].replace("PythonBigDL", "JTensor"))

    def connect(self, layer, *variables):
        return self.keras.api.connectInputs(layer, to_java(list(variables)))

    def apply(self, name, *arguments):
        """As Scala's `Name[Float](...)`."""
        tag = scala_object("scala.reflect.ClassTag").Float()
        numeric = scala_object(f"{PREFIX}bigdl.tensor.TensorNumericMath$TensorNumeric$NumericFloat")
        return self.apply_plainly(name, *arguments, tag, numeric)

    def apply_plainly(self, name, *arguments):
        return scala_object(PREFIX + name).apply(*map(to_array, arguments))

    def new(self, name, *arguments):
        return java_class(name)(*map(to_array, arguments))

    def jtensor(self, values):
        """Booleans become a sparse tensor of ones."""
        shape, places = to_array(list(values.shape)), None
        if values.dtype == bool:
            places = jpype.JArray(jpype.JInt, 2)([each.tolist() for each in values.nonzero()])
            values = values[values]
        flat = jpype.JArray(jpype.JFloat)(values.astype(np.float32).ravel())
        return self._jtensor(flat, shape, self.width.lower(), places)

    def randomize(self, model, random):
        """Few distinct values keep the files small."""
        found = model.parameters()
        for tensor in found._1() if found else ():
            self._fill(tensor, random.choice([-1, 1], tensor.nElement()), random, most=14)
        for tensor in model.getExtraParameter() or ():  # Running means and variances.
            self._fill(tensor, np.ones(tensor.nElement()), random, most=30)

    def _fill(self, tensor, signs, random, most):
        values = signs * random.integers(1, most, len(signs)) / 16
        tensor.copy(self.api.toTensor(self.jtensor(values.reshape(list(tensor.size())))))

    def forward(self, model, inputs):
        given = to_java([self.jtensor(each) for each in inputs])
        return self.api.modelForward(model, given, len(inputs) > 1)

    def answer(self, files, inputs):
        model = self.api.loadBigDLModule(*files)
        model.evaluate()
        return [
            np.array(each.storage()).reshape(list(each.shape())).astype(str).astype(float).tolist()
            for each in self.forward(model, inputs)
        ]


def draw(kind, random):
    if isinstance(kind, bigdl_models.Ids):  # With both ends of the range.
        ids = np.resize(np.arange(kind.first, kind.last + 1), ROWS * np.prod(kind.shape))
        return random.permutation(ids).reshape(ROWS, *kind.shape)
    if isinstance(kind, bigdl_models.Sparse):
        return np.eye(ROWS, kind.width, dtype=bool) | (random.random((ROWS, kind.width)) < 0.3)
    return random.integers(-32, 32, (ROWS, *kind)) / 16


def record(library, case, target):
    random = np.random.default_rng(zlib.crc32(case.name.encode()))
    model = case.build(library)
    inputs = [draw(each, random) for each in case.inputs]
    if inputs:  # Some layers allocate only now.
        library.forward(model, inputs)
    library.randomize(model, random)
    if case.flattened:  # As training leaves them: views of one storage.
        model.getParameters()
    stem = target / f"{library.name}-{case.name}"
    files = [f"{stem}.model", f"{stem}.bin" if case.weight_file else None]
    library.api.saveBigDLModule(model, *files, True)
    if not case.inputs:
        return
    answers = {
        "inputs": [each.astype(float).tolist() for each in inputs],
        "several": library.answer(files, inputs),
        "one": library.answer(files, [each[:1] for each in inputs]),
    }
    Path(f"{stem}.json").write_text(json.dumps(answers))


def main(name, packages, target):
    jars = sorted(Path(packages).rglob("*.jar"), key=lambda jar: ("pyspark" in jar.parts, jar))
    jpype.startJVM(
        "-Dbigdl.localMode=true",
        "-Dbigdl.coreNumber=1",
        "-XX:TieredStopAtLevel=1",
        f"-Djava.io.tmpdir={Path(target).parent}",
        classpath=[str(jar) for jar in jars if jar.name != "org.jpype.jar"],
    )
    failed = False
    for case in bigdl_models.CASES:
        if name in case.libraries:
            try:
                record(Library(name, case.width), case, Path(target))
            except Exception as error:  # A start of Java is too slow to learn of one at a time.
                print(f"{case.name}: {str(error)[-300:]!r}", file=sys.stderr, flush=True)
                failed = True
    os._exit(failed)  # BigDL's threads would keep Java running.


if __name__ == "__main__":
    main(*sys.argv[1:])
