import gc
import weakref
from dataclasses import replace

import httpx
import pytest

from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from tests.support.documents import try_openapi, try_swagger
from tests.support.in_process import InProcess, manage, serve_in_process, sources_at
from tests.support.models import HALF_PLUS_TWO, SLOW, TEMPERED, constant, identity, write_model
from tests.support.paths import IRIS

PREDICT, CLASSIFY, REGRESS = (f"/v1/models/m:{each}" for each in ("predict", "classify", "regress"))
EVERY_PROTOCOL = {PREDICT, "/v2/models/m/infer", "/v1/serving", "/serving_default/predict/"}
EVERY_PROTOCOL |= {"/invocations"}
BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
MEASUREMENTS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]


def picture(shape):
    return f"(float{shape} x) => (float[N, 3, 1, 1] y) {{ y = GlobalAveragePool(x) }}"


GRAPHS = {
    "several inputs": TEMPERED,
    "a scalar beside rows": SLOW,
    "strings": identity("string", "[N, 2]"),
    "integers": identity("uint8", "[N, M]"),
    "booleans": identity("bool"),
    "half precision": identity("float16", "[N, 3]"),
    "a scalar": identity("double", ""),
    "no rows": identity("int64", "[2, 3]"),
    "one row": identity("float", "[1, 2]"),
    "any rank": identity("float", "[]"),
    "no inputs": "() => (float y) { y = Constant<value_float = 1.0>() }",
    "a sum of all rows": "(float[N, 2] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }",
    "a picture of any size": picture("[N, 3, H, W]"),
}


@pytest.mark.parametrize("kind", GRAPHS)
def test_both_documents_are_valid_and_their_examples_work(serve, kind):
    client = serve(GRAPHS[kind])
    # TensorFlow Serving's REST API cannot call a signature that has no inputs.
    assert try_openapi(client).keys() >= EVERY_PROTOCOL - {kind == "no inputs" and PREDICT}
    assert list(try_swagger(client)) == ["/serving_default/predict/"]


def test_a_classifier_is_described_with_its_features_first():
    inputs = [{"name": "measurements", "node": "X", "features": MEASUREMENTS}]
    species = {"name": "species", "method": "Classify", "inputs": inputs}
    client = serve_in_process(IRIS / "model.onnx", signatures=[species])
    posted = try_openapi(client)
    assert posted[CLASSIFY] == [
        {"signature_name": "species", "examples": [dict.fromkeys(MEASUREMENTS, 0.5)]},
        {"examples": [{"X": [0.5] * 4}]},
    ]
    assert REGRESS not in posted
    assert list(try_swagger(client)) == ["/serving_default/predict/", "/species/predict/"]


def test_an_input_with_a_default_is_optional_and_left_out_of_examples(serve):
    inputs = [{"name": "x", "features": ["a", "b"]}, {"name": "t", "default": 2}]
    outputs = [{"name": "outputs", "node": "total"}]
    declared = {
        "name": "serving_default",
        "method": "Regress",
        "inputs": inputs,
        "outputs": outputs,
    }
    client = serve(TEMPERED, signatures=[declared])
    assert try_openapi(client)[REGRESS] == [{"examples": [{"a": 0.5, "b": 0.5}]}]
    assert try_swagger(client) == {"/serving_default/predict/": [{"instances": [{"x": [0.5] * 2}]}]}
    instance = client.get("/swagger.json").json()["definitions"]["Type1"]["properties"]["instances"]
    assert (list(instance["items"]["properties"]), instance["items"]["required"]) == (
        ["x", "t"],
        ["x"],
    )


def test_methods_that_the_check_would_refuse_are_left_out(serve):
    assert REGRESS in try_openapi(serve(HALF_PLUS_TWO))
    checking = serve(HALF_PLUS_TWO, tensorflowServing={"checkMethodName": True})
    assert try_openapi(checking).keys() == EVERY_PROTOCOL


def test_odd_names_give_paths_that_work(serve):
    names = ["a/b", "{x} é?#%41", "v1", "models/m", "..", "/", "predict", "<b>`"]
    inputs = [{"name": "in put:0/é", "node": "x"}]
    declared = [{"name": name, "inputs": inputs, "outputs": [{"name": "y"}]} for name in names]
    client = serve(HALF_PLUS_TWO, name="{é} ?#%41", signatures=declared)
    assert len(try_swagger(client)) == 1 + len(names)
    assert len(try_swagger(client, "/models/%7Bé%7D%20%3F%23%2541/swagger.json")) == 1 + len(names)
    assert sum(path.endswith("/predict/") for path in try_openapi(client)) == 1 + len(names)


def test_the_swagger_document_keeps_tfdeploys_outline(serve):
    document = serve(TEMPERED, signatures=[{"name": "a"}]).get("/swagger.json").json()
    assert (document["swagger"], document["basePath"], document["schemes"]) == (
        "2.0",
        "/",
        ["http"],
    )
    assert (document["info"]["title"], document["info"]["version"]) == ("TensorFlow Model", "1.0.0")
    assert list(document["paths"]) == ["/serving_default/predict/", "/a/predict/"]
    assert list(document["definitions"]) == ["Type1", "Type2"]
    operation = document["paths"]["/a/predict/"]["post"]
    assert operation["consumes"] == operation["produces"] == ["application/json"]
    assert list(operation["responses"]) == ["200"]
    assert operation["parameters"] == [
        {"in": "body", "name": "body", "required": True, "schema": {"$ref": "#/definitions/Type2"}}
    ]
    x = document["definitions"]["Type1"]["properties"]["instances"]["items"]["properties"]["x"]
    assert x["items"] == {"type": "number", "format": "float"}
    assert (x["minItems"], x["maxItems"], x["example"]) == (2, 2, [0.5, 0.5])


def test_a_pictures_example_is_a_download(serve):
    client = serve(picture("[N, 3, 224, 224]"))
    for url in ("/openapi.json", "/swagger.json"):
        text = client.get(url).text
        assert "[any, 3, 224, 224]" in text
        assert len(text) < 20_000
    (body,) = try_swagger(client)["/serving_default/predict/"]
    assert len(body["instances"][0]["x"][2][223]) == 224


def test_no_example_is_written_out_beyond_a_limit(serve):
    client = serve(picture("[N, 3, 100000, 100000]"))
    assert "/openapi/example" not in client.get("/openapi.json").text
    assert client.get("/openapi/example?model=m&operation=predict&index=0").status_code == 404


def test_the_documents_follow_models_and_keep_none_loaded(tmp_path):
    write_model(tmp_path / "a/1", constant(1))
    client = serve_in_process(tmp_path)
    assert "/v1/models/a:predict" in try_openapi(client)
    old = weakref.ref(client.manager.catalog.first)

    write_model(tmp_path / "b/1", TEMPERED)
    client.manager.apply(sources_at(tmp_path))
    assert {"/v1/serving", "/v1/serving/b"} <= try_openapi(client).keys()
    assert "/v1/serving" not in try_openapi(client, "/openapi.json?model=b")
    assert try_swagger(client, "/models/b/swagger.json") != try_swagger(client)

    client.manager.apply(sources_at(tmp_path)[1:])
    assert "/v1/models/a:predict" not in try_openapi(client)
    gc.collect()
    assert old() is None
    for url in ("/openapi.json?model=a", "/models/a/swagger.json", "/page/model.json?name=a"):
        reply = client.get(url)
        assert (reply.status_code, "'a'" in reply.json()["error"]) == (404, True)

    client.manager.apply([])
    assert "/healthz" in client.get("/openapi.json").json()["paths"]
    assert client.get("/docs").status_code == 200


def test_a_thousand_models_take_a_few_kilobytes_each(serve):
    client = serve(identity("float", "[N, 28, 28]"))
    catalog = client.manager.catalog
    model, entry = catalog.first, catalog.entry("m")
    copies = (replace(model, source=replace(model.source, name=f"m{n}")) for n in range(1000))
    catalog.entries = {m.name: replace(entry, name=m.name, loaded={1: m}) for m in copies}

    reply = client.get("/openapi.json")
    assert sum(path.endswith(":predict") for path in reply.json()["paths"]) == 1000
    assert len(reply.content) < 1000 * 10_000
    assert "/v1/models/m999:predict" in try_openapi(client, "/openapi.json?model=m999")


def test_the_root_is_the_page_only_for_a_browser(serve):
    client = serve(HALF_PLUS_TWO)
    assert client.get("/", headers=BROWSER).headers["content-type"].startswith("text/html")
    reply = client.get("/")
    assert (reply.json(), reply.headers["vary"]) == ({"status": "alive"}, "Accept")
    assert client.get("/docs/redoc.standalone.js").status_code == 404


def test_a_separate_admin_port_has_no_documents(tmp_path):
    catalog = manage(write_model(tmp_path, HALF_PLUS_TWO)).catalog
    dispatcher = Dispatcher(catalog, Metrics(catalog, None), ServerSettings(0), has_admin_port=True)
    ports = {
        "all://*:8080": InProcess(dispatcher.dispatch),
        "all://*:9090": InProcess(dispatcher.dispatch_admin),
    }
    client = httpx.Client(mounts=ports)
    for path in ("/docs", "/openapi.json", "/swagger.json"):
        codes = [client.get(f"http://127.0.0.1:{port}{path}").status_code for port in (8080, 9090)]
        assert codes == [200, 404]
    assert client.get("http://127.0.0.1:9090/", headers=BROWSER).json() == {"status": "alive"}
