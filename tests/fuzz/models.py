"""Small models of every kind that a parser treats differently. Each takes 'x'."""

from modelet.spec.files import dump_yaml
from modelet.spec.group import API_VERSION, KIND
from tests.support.adapters import ECHO, write_sentiment_model
from tests.support.models import DENSE, TEMPERED, identity, write_model
from tests.support.text_models import text_model, write_embedder, write_reranker

# By name: the type and shape in ONNX's words, the datatype in Open Inference's, and a value.
ECHOES = {
    "float32": ("float", "[N, M]", "FP32", [[0.5, -2.0], [3.0, 4.0]]),
    "float64": ("double", "[N]", "FP64", [0.1, 1e300]),
    "float16": ("float16", "[N, 1]", "FP16", [[0.5], [2.0]]),
    "int8": ("int8", "[N, 2, M]", "INT8", [[[1], [-128]]]),
    "int64": ("int64", "[N, M]", "INT64", [[1, -(2**62)]]),
    "uint8": ("uint8", "", "UINT8", 255),
    "uint64": ("uint64", "[N]", "UINT64", [0, 2**64 - 1]),
    "bool": ("bool", "[N]", "BOOL", [True, False]),
    "str": ("string", "[N, M]", "BYTES", [["a", "bé"], ["", "cde"]]),
    "bfloat16": ("bfloat16", "[N]", "BF16", [0.5, 2.0]),
}
_X = {"name": "x", "features": ["a", "b"], "nullAs": "NaN"}
_T = {"name": "t", "default": [2]}
_SIGNATURES = [
    {"name": "serving_default", "inputs": [_X, _T]},
    {
        "name": "classes",
        "method": "Classify",
        "inputs": [_X, _T],
        "outputs": [{"name": "scores", "node": "scaled"}],
        "classLabels": ["p", "q"],
    },
    {
        "name": "value",
        "method": "Regress",
        "inputs": [_X, _T],
        "outputs": [{"name": "outputs", "node": "total"}],
    },
]
# It never fails by itself, so a 500 is the server's own.
_PASS_THROUGH = """
def read(request, context):
    return [request.get("x") if type(request) is dict else request]
"""
_PIXELS = {"resize": "Letterbox", "channelOrder": "RGB"}
_CLASSES = {"classification": {"activation": "Softmax"}}


def write_models(folder):
    """Gives `spec.models`."""
    models = []

    def add(name, graph, **fields):
        if graph:
            write_model(folder / name, graph)
        models.append({"name": name, "uri": str(folder / name), **fields})

    add("table", TEMPERED, signatures=_SIGNATURES)
    for name, (kind, shape, _, _) in ECHOES.items():
        add(name, identity(kind, shape))
    classes = {"method": "Classify", "outputs": [{"name": "classes", "node": "y"}]}
    add("labels", identity("string", "[N, M]"), signatures=[{"name": "serving_default", **classes}])
    write_sentiment_model(folder / "text")
    add("text", None, adapter={"input": {"text": {}}, "output": _CLASSES})
    add("image", identity("uint8", "[N, 4, 4, 3]"), adapter={"input": {"image": _PIXELS}})
    labelled = {"classification": {"activation": "Softmax", "labels": ["p", "q"]}}
    add("scores", identity("float", "[N, 2]"), adapter={"output": labelled})
    add("python", DENSE, adapter={"input": {"python": {"entrypoint": "adapter:read"}}})
    (folder / "python" / "adapter.py").write_text(_PASS_THROUGH)
    models.append(text_model(write_embedder(folder / "embedder", graph=ECHO), "embedding"))
    models.append(text_model(write_reranker(folder / "reranker"), "classification"))
    return models


def write_service(folder):
    """The same, as a file for `modelet serve`."""
    service = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "fuzz"}}
    path = folder / "service.yaml"
    path.write_text(dump_yaml([{**service, "spec": {"models": write_models(folder)}}]))
    return path
