"""One live server, with models of both formats, for all the tests of this folder."""

import pytest

from modelet.spec.files import dump_yaml
from tests.support import savedmodels
from tests.support.models import HALF_PLUS_TWO, TEMPERED, constant, write_model
from tests.support.savedmodels import tf, v1
from tests.support.server import serving
from tests.support.tfserving import connected

TYPES = {
    **{name: name for name in ("bool", "string", "float16")},
    **{"float32": "float", "float64": "double"},
    **{f"{u}int{n}": f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)},
}


def onnx_echo():
    """A signature named after each type, from 'x' to 'y'."""
    inputs, outputs = (
        ", ".join(f"{kind}[] {end}_{name}" for name, kind in TYPES.items()) for end in "xy"
    )
    nodes = "\n".join(f"y_{name} = Identity(x_{name})" for name in TYPES)
    signatures = [
        {
            "name": name,
            "inputs": [{"name": "x", "node": f"x_{name}"}],
            "outputs": [{"name": "y", "node": f"y_{name}"}],
        }
        for name in TYPES
    ]
    return f"({inputs}) => ({outputs}) {{ {nodes} }}", signatures


def saved_echo():
    placeholders = {name: v1.placeholder(name) for name in TYPES}
    return {name: ({"x": x}, {"y": tf.identity(x)}) for name, x in placeholders.items()}


def odd_signatures():
    """All but the first two break a rule of classify or regress."""
    given = v1.placeholder(tf.string, [None])
    x = tf.io.parse_example(given, {"x": tf.io.FixedLenFeature([1], tf.float32)})["x"]
    labels, wide = tf.strings.as_string(x, precision=0), tf.concat([x, x], axis=1)
    outputs = {
        "classify_as_base64": {"classes": tf.io.encode_base64(given)[:, None]},
        "regress_flat": {"outputs": x[:, 0]},
        "classify_flat": {"scores": x[:, 0]},
        "classify_short": {"scores": x[:1]},
        "classify_double": {"scores": tf.cast(x, tf.float64)},
        "classify_numbers": {"classes": tf.cast(x, tf.int64)},
        "classify_uneven": {"classes": labels, "scores": wide},
        "classify_three": {"classes": labels, "scores": x, "more": wide},
        "regress_wide": {"outputs": wide},
        "regress_short": {"outputs": x[:1]},
        "regress_deep": {"outputs": x[:, None]},
        "regress_double": {"outputs": tf.cast(x, tf.float64)},
        "regress_two": {"outputs": x, "more": wide},
    }
    signatures = {name: ({"inputs": given}, each) for name, each in outputs.items()}
    return signatures | {"regress_misnamed": ({"examples": given}, {"outputs": x})}


def write_service(folder, models, **spec):
    resource = {
        "apiVersion": "serving.modelet.dev/v1",
        "kind": "InferenceService",
        "metadata": {"name": "all"},
        "spec": {"models": [{"name": n, "uri": n, **f} for n, f in models.items()], **spec},
    }
    (folder / "service.yaml").write_text(dump_yaml([resource]))
    return folder / "service.yaml"


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfserving")
    write_model(folder / "line", HALF_PLUS_TWO)
    write_model(folder / "tempered", TEMPERED)
    write_model(folder / "onnx-echo", onnx_echo()[0])
    for version in (1, 2):
        write_model(folder / f"adder/{version}", constant(version))
    (folder / "adder/3").mkdir()
    (folder / "adder/3/model.onnx").write_bytes(b"not a model")
    savedmodels.export_v1(folder / "saved-echo", saved_echo)
    savedmodels.export_v1(folder / "odd", odd_signatures)
    savedmodels.half_plus_two_v1(folder / "tf1/00000123")
    savedmodels.half_plus_two(folder / "tf2")
    savedmodels.counter(folder / "counter")
    return folder


@pytest.fixture(scope="session")
def server(folder):
    inputs = [
        {"name": "x", "features": ["a", "b"]},
        {"name": "t", "default": [2]},
    ]
    tempered = [
        {"name": "halved", "inputs": inputs},
        {
            "name": "sides",
            "method": "Classify",
            "inputs": inputs,
            "outputs": [{"name": "scores", "node": "scaled"}],
            "classLabels": ["left", "right"],
        },
        {
            "name": "sum",
            "method": "Regress",
            "inputs": inputs,
            "outputs": [{"name": "outputs", "node": "total"}],
        },
    ]
    models = {
        "line": {},
        "tempered": {"signatures": tempered},
        "onnx-echo": {"signatures": onnx_echo()[1]},
        "adder": {"versions": {"all": True, "labels": {"stable": 1}}},
        "tf1": {"signatures": [{"name": "half", "outputs": [{"name": "half"}]}]},
        **{name: {} for name in ("saved-echo", "odd", "tf2", "counter")},
    }
    with serving(folder / "server.log", write_service(folder, models)) as server:
        yield server


@pytest.fixture(scope="session")
def stubs(server):
    with connected(server) as stubs:
        yield stubs


@pytest.fixture(params=TYPES)
def type_name(request):
    return request.param
