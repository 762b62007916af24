"""Writes SameDiff's FlatBuffers files."""

import struct

import numpy as np
import pytest

from modelet.backends.onnx import open_model
from modelet.backends.onnx.translators.samediff import translate
from modelet.errors import ModelLoadFailed
from modelet.model import Hardware, TranslationOptions

TYPES = {"?": 1, "e": 3, "f": 5, "d": 6, "b": 7, "h": 8, "i": 9, "l": 10, "B": 11}
CUSTOM, SCALAR = 21, 10
TRAINED, CONSTANT, COMPUTED, PLACEHOLDER = range(4)


def flatbuffer(root):
    """A table is a dict by field number. A field is (struct code, number), a numpy vector, a
    string, a table or a list of the last two."""
    data = bytearray(4)

    def point(place, value):
        data.extend(bytes(-len(data) % 4))
        struct.pack_into("<I", data, place, add(value) - place)

    def add(value):
        start = len(data)
        if isinstance(value, str):
            data.extend(struct.pack("<I", len(value.encode())) + value.encode() + b"\0")
        elif isinstance(value, np.ndarray):
            data.extend(struct.pack("<I", len(value)) + value.tobytes())
        elif isinstance(value, list):
            data.extend(struct.pack("<I", len(value)) + bytes(4 * len(value)))
            for index, each in enumerate(value):
                point(start + 4 + 4 * index, each)
        else:
            return add_table({field: each for field, each in value.items() if each is not None})
        return start

    def add_table(fields):
        offsets, body = [0] * (max(fields) + 1), b""
        for field, value in fields.items():
            offsets[field] = 4 + len(body)
            body += struct.pack(f"<{value[0]}", value[1]) if type(value) is tuple else bytes(4)
        size = 4 + 2 * len(offsets)
        data.extend(struct.pack(f"<{2 + len(offsets)}H", size, 4 + len(body), *offsets))
        start = len(data)
        data.extend(struct.pack("<i", size) + body)
        for field, value in fields.items():
            if type(value) is not tuple:
                point(start + offsets[field], value)
        return start

    point(0, root)
    return bytes(data)


def flat_array(values, byte_order=">"):
    """It keeps the order that `values` has in memory."""
    values = np.asarray(values)
    stored = values.astype(values.dtype.newbyteorder(byte_order), order="K")
    strides = [stride // stored.itemsize for stride in stored.strides]
    order = ord("f" if np.isfortran(stored) else "c")
    return {
        0: np.array([stored.ndim, *stored.shape, *strides, 0 if stored.size else 8, 1, order]),
        1: np.frombuffer(stored.ravel("K").tobytes(), np.uint8),
        2: ("b", TYPES[values.dtype.char]),
        3: ("b", "<>".index(byte_order)),
    }


class SameDiff:
    """Each method adds a variable, and gives its name. Tests may edit the tables."""

    def __init__(self, dtype=np.float32):
        self.dtype = np.dtype(dtype)
        self.variables, self.nodes, self.losses = {}, [], []

    def placeholder(self, name, shape, dtype=None):
        return self._add(name, PLACEHOLDER, dtype, {3: shape and np.array(shape)})

    def variable(self, name, values, kind=TRAINED):
        """Floats are stored in the graph's type."""
        values = np.asarray(values)
        values = values.astype(self.dtype) if values.dtype.kind == "f" else values
        return self._add(name, kind, values.dtype, {4: flat_array(values)})

    def add(self, operation, *inputs, name=None, dtype=None, **arguments):
        """`operation` is a custom one's name, or another's (type, number, name). An input that is
        no name becomes a variable."""
        family, number, title = (CUSTOM, 0, operation) if type(operation) is str else operation
        names = [
            each if type(each) is str else self.variable(f"v{len(self.variables)}", each)
            for each in inputs
        ]
        name = self._add(name or f"{title}_{len(self.variables)}", COMPUTED, dtype, {})
        switches, scalar = arguments.pop("switches", {}), arguments.pop("scalar", None)
        self.nodes.append(
            {
                2: ("b", family),
                3: ("q", number),
                4: [{0: key, 5: np.array([value])} for key, value in switches.items()],
                6: [self.variables[each][0] for each in names],
                8: np.array(arguments.pop("floats", ()), "<d"),
                9: np.array(arguments.pop("integers", ()), "<q"),
                10: np.array(arguments.pop("flags", ()), bool),
                11: np.array(arguments.pop("axes", ()), "<i"),
                15: [name],
                16: title,
                18: None if scalar is None else flat_array(self.dtype.type(scalar)),
            }
        )
        assert not arguments
        return name

    def __bytes__(self):
        return flatbuffer({6: self.losses, 2: self.nodes, 1: list(self.variables.values())})

    def _add(self, name, kind, dtype, fields):
        key = {0: ("i", len(self.variables) + 1)}
        number = TYPES[np.dtype(dtype or self.dtype).char]
        self.variables[name] = {0: key, 2: ("b", number), 6: ("b", kind), **fields, 1: name}
        return name


def trained_graph(answer=1.0, dtype=np.float32):
    """`output` is `input` [rows, 1] times `answer`. A label and a loss are left from training."""
    graph = SameDiff(dtype)
    x, label = graph.placeholder("input", [-1, 1]), graph.placeholder("label", [-1, 1])
    product = graph.add("mmul", x, graph.variable("weights", [[float(answer)]]), name="product")
    output = graph.add("add", product, graph.variable("bias", [0.0]), name="output")
    graph.losses.append(graph.add("mean_sqerr_loss", output, 1.0, label, name="loss"))
    return graph


def write_samediff(path, answer=1.0):
    """Its ordered output node is `output`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(trained_graph(answer)))
    return path


class Translated:
    """A file's graph, loaded as a worker loads it."""

    def __init__(self, folder, data, *outputs, **options):
        source, self.file = folder / "model.fb", folder / "built.onnx"
        source.write_bytes(bytes(data))
        translate(source, self.file, TranslationOptions(outputs=outputs, **options))
        backend = open_model(self.file)
        described = backend.describe()
        self.cut, self.notes = described.whole, list(described.notes)
        self._model = backend.load([self.cut], Hardware("cpu", workers=1, threads_per_worker=1))
        self.info = self._model.cuts[self.cut]

    def run(self, *tensors):
        return self._model.run(self.cut, list(tensors), 0)


def refusal(folder, data, *outputs, **options):
    """Why no graph is built. None of it may be left."""
    with pytest.raises(ModelLoadFailed) as caught:
        Translated(folder, data, *outputs, **options)
    assert not list(folder.glob("built.*"))
    return str(caught.value)
