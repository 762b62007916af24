"""What a server tells its callers: names stay text, and secrets and stack traces stay out."""

from urllib.parse import quote

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from modelet.protos import message
from modelet.spec.files import dump_yaml
from tests.support.models import DENSE, write_model
from tests.support.odd_names import ODD, write_odd_model
from tests.support.resources import a_service
from tests.support.server import serving
from tests.support.stores.site import Reply, running_site

IN_URL = quote(ODD, safe="")
ADAPTER = """
def read(request, context):
    raise KeyError("hunter2")
"""
FAILING_IMPORT = """
import traceback
try:
    raise OSError("Cannot reach https://user:hunter2@store/a?sig=hunter2, with url: /a?b=hunter2")
except OSError as error:
    raise RuntimeError(f"{error}\\n{traceback.format_exc()}")
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for version, code in ((1, ADAPTER), (2, FAILING_IMPORT)):
        write_model(folder / f"adapted/{version}", DENSE)
        (folder / f"adapted/{version}/adapter.py").write_text(code)
    content = write_model(folder, DENSE).read_bytes()
    with running_site(lambda request: Reply(body=content)) as site:
        adapter = {"input": {"python": {"entrypoint": "adapter:read"}}}
        models = [
            {
                "name": ODD,
                "uri": str(write_odd_model(folder / "odd")),
                "signatures": [{"name": ODD}],
            },
            {"name": "adapted", "uri": str(folder / "adapted"), "adapter": adapter},
            {"name": "signed", "uri": f"http://user:hunter2@{site.host}/m.onnx?sig=hunter2"},
        ]
        (folder / "service.yaml").write_text(
            dump_yaml([a_service() | {"spec": {"models": models}}])
        )
        with serving(folder / "log", folder / "service.yaml", "--grpc-port", "0") as server:
            yield server


def call(server, method, kind, **fields):
    """The details of its failure, if any."""
    with grpc.insecure_channel(server.grpc_address) as channel:
        try:
            channel.unary_unary(method)(message(kind)(**fields).SerializeToString(), timeout=60)
        except grpc.RpcError as error:
            return error.details()
    return None


def predict(server, **spec):
    method = "/tensorflow.serving.PredictionService/Predict"
    return call(server, method, "tensorflow.serving.PredictRequest", model_spec=spec)


def series(server):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    return {(each.name, *each.labels.items()) for family in families for each in family.samples}


def test_an_odd_name_is_one_label_and_no_header(server):
    body = {"signature_name": ODD, "inputs": {ODD: [1]}}
    reply = server.client.post(f"/v1/models/{IN_URL}:predict", json=body)

    assert reply.json() == {"outputs": [1]}
    assert "made" not in str(reply.headers.raw)
    assert any(("model", ODD) in each for each in series(server))
    assert not any(name == "made" for name, *_ in series(server))


def test_a_grpc_refusal_quotes_odd_names(server):
    details = predict(server, name=ODD, signature_name=ODD)

    assert "[bold red]" in details
    assert details.isprintable()


def test_names_that_callers_make_up_create_no_series(server):
    def ask(name, number):
        for path in (
            f"/v1/models/{name}:predict",
            f"/v1/models/signed/versions/{number}:predict",
            f"/v1/models/signed/labels/{name}:predict",
            f"/v1/models/signed:{name}",
            f"/v2/models/{name}/infer",
            f"/v2/models/signed/versions/{number}/infer",
            f"/v2/repository/models/{name}/load",
            f"/v2/{name}",
            f"/v1/serving/{name}",
            f"/{name}/predict/",
            f"/models/{name}/{name}/predict/",
            f"/{name}",
        ):
            assert server.client.post(path, json={"signature_name": name}).is_client_error
        assert predict(server, name=name)
        assert predict(server, name="signed", signature_name=name)
        assert predict(server, name="signed", version={"value": number})
        for method in ("ModelInfer", name):
            method = f"/inference.GRPCInferenceService/{method}"
            assert call(server, method, "inference.ModelInferRequest", model_name=name)

    ask("first", 7)
    before = series(server)
    ask("second", 8)

    assert series(server) == before


def test_an_adapter_that_raises_shows_only_where(server):
    reply = server.client.post("/v1/serving/adapted", json={})

    assert reply.status_code == 500
    assert "KeyError in adapter.py, line 3" in reply.text
    assert "hunter2" not in reply.text


@pytest.mark.parametrize("path", ["/status", "/v1/models/adapted"])
def test_a_version_that_failed_says_why_with_no_secret_or_stack_trace(server, path):
    status = server.client.get(path).text

    assert "RuntimeError in adapter.py, line 6." in status
    assert not [each for each in ("hunter2", "Traceback", "File ") if each in status]
    assert "Cannot reach" not in status
    assert "Cannot reach" in server.log.read_text()


def test_no_document_holds_the_secrets_of_a_uri(server):
    replies = [server.client.post("/v2/repository/index")]
    for path in (
        *("/status", "/metrics", "/openapi.json", "/page/model.json?name=signed"),
        *("/models/signed/swagger.json", "/v1/models/signed", "/v1/models/signed/metadata"),
        *("/v2/models/signed", "/v2/models/signed/config"),
    ):
        replies.append(server.client.get(path))

    assert [each.url for each in replies if each.status_code != 200 or "hunter2" in each.text] == []
