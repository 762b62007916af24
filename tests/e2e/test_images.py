import json

from onnx import TensorProto, helper

INVENTORY = """
import importlib.metadata, importlib.util, json, os, pathlib, sys
sources = pathlib.Path(sys.prefix).rglob("site-packages/**/*.py")
print(json.dumps({
    "ids": [os.getuid(), os.getgid()],
    "packages": [each.name.lower() for each in importlib.metadata.distributions()],
    "compiled": [os.path.exists(importlib.util.cache_from_source(each)) for each in sources],
    "telemetry_off": os.environ.get("ORT_DISABLE_TELEMETRY"),
}))
"""
KERNELS = """
import onnxruntime, platform
from modelet.backends.onnx.kernels.library import LIBRARY, has_avx512
if has_avx512():
    onnxruntime.SessionOptions().register_custom_ops_library(str(LIBRARY))
print(LIBRARY.is_file() or platform.machine())
"""


def test_each_image_holds_only_its_own_packages_compiled_and_runs_as_an_ordinary_user(
    installation, namespace
):
    namespace.start_pod("runtime")
    runtime = json.loads(
        namespace.kubectl("exec", "runtime", "--", "python", "-c", INVENTORY).stdout
    )
    operator = json.loads(installation.python(INVENTORY))

    watched = {"kopf", "kubernetes", "numpy", "onnxruntime", "pip"}
    assert watched.intersection(runtime["packages"]) == {"numpy", "onnxruntime"}
    assert watched.intersection(operator["packages"]) == {"kopf", "kubernetes"}
    assert runtime["telemetry_off"] == "1"
    for image in (runtime, operator):
        assert set(image["compiled"]) == {True}
        assert image["ids"] == [65532, 65532]


def test_the_runtime_image_has_kernels_that_its_onnxruntime_loads(namespace):
    namespace.start_pod("runtime")

    result = namespace.kubectl("exec", "runtime", "--", "python", "-c", KERNELS)

    assert result.stdout.strip() in ("True", "aarch64")


def test_a_text_model_that_needs_a_locale_loads(namespace):
    lower = helper.make_node("StringNormalizer", ["text"], ["lower"], case_change_action="LOWER")
    text, lowered = (
        helper.make_tensor_value_info(name, TensorProto.STRING, ["n"]) for name in ("text", "lower")
    )
    graph = helper.make_graph([lower], "lower", [text], [lowered])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    namespace.upload("models", {"model.onnx": model.SerializeToString()})

    namespace.serve("words", model={"uri": "configmap://models/model.onnx"})

    reply = namespace.caller.first_reply("http://words/v1/serving", {"inputs": [["ÉCOLE", "Ab"]]})
    assert reply.json() == {"outputs": [["école", "ab"]]}
