"""A service with a model for each kind of form: the shipped examples, with tiny stand-ins for those
from the model hub."""

import runpy
import shutil

import onnx
import yaml

from modelet.backends.onnx.translators.transformers import translate
from tests.support.adapters import write_sentiment_model
from tests.support.examples import EXAMPLES, copy_example
from tests.support.models import constant, identity, parse, write_model
from tests.support.odd_names import ODD
from tests.support.text_models import reranker, text_model, write_embedder, write_reranker
from tests.support.vocabularies import write_tagger

BIG = 2**53 + 1
MARKUP = "<img src=x id=made>"
ODD_MODEL = f"{MARKUP} \"'&{{é}} *a* #?%41 " + "long" * 12
ODD_LABELS = [MARKUP, "__proto__"]
COLOURS = """(float[N, 3, 1, 1] pixels) => (float[N, 3] scores) { scores = Flatten(pixels) }"""
TWO_INPUTS = """(int64[N] whole, float[N, 2] x) => (int64[N] same, float[N, 2] y) {
    same = Identity(whole)
    y = Neg(x)
}"""
ECHO = """from modelet import Model


class Echo(Model):
    def predict(self, items):
        return [each if type(each) is bytes else {"got": each} for each in items]
"""


def write_page_models(root):
    """Gives `models` and `pipelines`. Each URI is relative to `root`."""
    from xgboost import XGBRegressor

    models = [_example(name, root) for name in ("iris", "xgboost", "python-adapter")]
    shutil.copy(EXAMPLES / "penguins/model.json", root / "penguins.json")
    models.append({"name": "penguins", "uri": "penguins.json"})
    nameless = XGBRegressor(n_estimators=1, learning_rate=1, reg_lambda=0, n_jobs=1)
    nameless.fit([[0, 0], [0, 10]], [1, 3]).save_model(root / "nameless.json")
    models.append({"name": "nameless", "uri": "nameless.json"})

    for version, labels in ((1, ["long", "short"]), (2, ["wordy", "terse"])):
        folder = write_sentiment_model(root / f"sentiment/{version}")
        (folder / "labels.txt").write_text("\n".join(labels))
        write_reranker(root / f"reranker/{version}", reranker(1 if version == 2 else -1))
        write_model(root / f"adder/{version}", constant(version))
    both = {"versions": {"all": True, "labels": {"stable": 1}}}
    tagger = write_tagger(root / "tagger")
    translate(tagger, tagger / "model.onnx")
    texts = [
        text_model(root / "sentiment", "classification", {"labelsFile": "labels.txt"}) | both,
        text_model(root / "reranker", "classification", truncate=True) | both,
        text_model(write_embedder(root / "embedder"), "embedding"),
        text_model(tagger, "tokenClassification", truncate=True) | {"file": "model.onnx"},
    ]
    models += [each | {"uri": each["name"]} for each in texts]

    def add(name, graph, **fields):
        write_model(root / name, graph)
        models.append({"name": name, "uri": name, **fields})

    classes = {"labels": ["red", "green", "blue"], "activation": "None"}
    image = {"size": {"height": 1, "width": 1}, "layout": "NCHW", "channelOrder": "RGB"}
    image |= {"resize": "Stretch", "mean": [0, 0, 0], "std": [1, 1, 1]}
    add(
        "colours",
        COLOURS,
        adapter={"input": {"image": image}, "output": {"classification": classes}},
    )
    add("tensors", TWO_INPUTS)
    note = {"name": "serving_default", "inputs": [{"name": "x", "features": ["a", "b"]}]}
    add("notes", identity("string", "[N, 2]"), signatures=[note])
    scores = {"name": "serving_default", "method": "Classify", "classLabels": list("abcd")}
    add("scores", identity("float", "[N, 4]"), signatures=[scores])
    add("large", identity("float", "[N, 3, 32, 32]"))
    models.append({"name": "adder", "uri": "adder", **both})

    (root / "echo").mkdir()
    (root / "echo/model.py").write_text(ECHO)
    check = {"name": "big", "request": {"id": BIG}, "expect": {"response": {"got": {"id": BIG}}}}
    python = {"format": "Python", "entrypoint": "model:Echo", "checks": [check]}
    models.append({"name": "echo", "uri": "echo", **python})

    odd = parse(identity("float", "[N, 2]"))
    odd.graph.input[0].name = odd.graph.node[0].input[0] = ODD
    add("odd", odd)
    models[-1]["name"] = ODD_MODEL
    inputs = [{"name": "x", "features": [ODD, MARKUP]}]
    signature = {"name": MARKUP, "method": "Classify", "inputs": inputs, "classLabels": ODD_LABELS}
    add("labels", identity("float", "[N, 2]"), signatures=[signature])

    steps = [
        {"name": name, "model": "adder", "inputs": [{"name": "x", "from": source}]}
        for name, source in (("first", "request.x"), ("second", "first.y"))
    ]
    twice = {"name": "twice", "steps": steps, "outputs": [{"name": "sum", "from": "second.y"}]}
    flowers, digits = (_several(name, root) for name in ("pipeline", "find-and-classify"))
    models += flowers["models"] + digits["models"]
    return {"models": models, "pipelines": [twice, *flowers["pipelines"]]}


def _several(name, root):
    """The `spec` of an example that has several models, once its script has trained them."""
    folder = copy_example(name, root)
    runpy.run_path(str(folder / "train.py"), run_name="__main__")
    spec = yaml.safe_load((folder / "service.yaml").read_text())["spec"]
    return spec | {"models": [each | {"uri": f"{name}/{each['uri']}"} for each in spec["models"]]}


def _example(name, root):
    """Its own `spec.model`, once its script has trained it."""
    folder = copy_example(name, root)
    if name == "iris":
        write_model(folder / "model", onnx.load(EXAMPLES / "iris/model.onnx"))
    else:
        script = runpy.run_path(str(folder / "train.py"))
        script["export"](script["train"](), folder / "model")
    service = yaml.safe_load((folder / "service.yaml").read_text())
    return service["spec"]["model"] | {"name": service["metadata"]["name"], "uri": f"{name}/model"}
