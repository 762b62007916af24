"""A model whose answer tells which version gave it, and for which request."""

import itertools

import numpy as np
import onnx

from tests.support.models import parse

NAME = "m"
WIDTH = 16
LABELS = [f"c{column}" for column in range(WIDTH)]
# A version weighs 4 MiB, so those that are never freed soon show in the server's memory.
TABLE_SIZE = 2**20

_GRAPH = f"""(float[N, {WIDTH}] x) => (float[N, {WIDTH}] y) <int64 minus_one = {{-1}}> {{
    whole = Cast <to = 7> (x)
    negated = Div(whole, minus_one)
    places = Neg(negated)
    offsets = Gather(table, places)
    y = OPERATOR(offsets, x)
}}"""

_SIGNATURE = {
    "name": "classes",
    "method": "Classify",
    "inputs": [{"name": "x"}],
    "outputs": [{"name": "scores", "node": "y"}],
    "classLabels": LABELS,
}
_CHECK = {
    "name": "the-largest-wins",
    "signature": "classes",
    "request": {"examples": [{"x": list(range(WIDTH))}]},
    "expect": {"topLabels": LABELS[-1:]},
}
SPEC = {
    "name": NAME,
    "uri": NAME,
    "versions": {"pollSeconds": 0.25},
    "signatures": [_SIGNATURE],
    "checks": [_CHECK],
}

_serials = itertools.count()


def build(version, operator="Add"):
    """The bytes of a model that adds `version`. It fails on a value of TABLE_SIZE or more."""
    model = parse(_GRAPH.replace("OPERATOR", operator))
    table = np.full(TABLE_SIZE, version, np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    return model.SerializeToString()


def answer(x, version):
    """Exact, as float32 holds whole numbers of this size."""
    return x + version


def unique_rows(count):
    """Each starts with its request's serial number and its own, so no two are ever alike."""
    serial = next(_serials)
    x = np.random.default_rng(serial).integers(TABLE_SIZE, size=(count, WIDTH))
    x[:, :2] = divmod(serial, TABLE_SIZE)
    x[:, 2] = range(count)
    return x.astype(np.float32)


def crashing_rows():
    """Dividing the lowest integer by -1 ends the process. The rest is new each time."""
    x = unique_rows(2)
    x[-1, -1] = -(2**63)
    return x
