"""What the route table says of a call, and that a protocol needs no more than its place in it."""

import asyncio

import grpc
import pytest

from modelet.errors import InvalidRequest
from modelet.protocols import registry
from modelet.protocols.json.codec import dump
from modelet.protocols.openapi.operation import Operation
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol
from modelet.protos import message
from modelet.transport.grpc.call import GrpcCall, StatusCode
from modelet.transport.http.call import HttpCall
from tests.support.models import HALF_PLUS_TWO
from tests.support.server import metric

TABLE = registry.route_table(ProtocolSettings())


@pytest.mark.parametrize(
    ("method", "path", "protocol", "kind"),
    [
        ("POST", "/v1/models/m:predict", "tensorflow", "inference"),
        ("GET", "/v1/models/m:predict", "tensorflow", "metadata"),
        ("GET", "/v1/models/m/labels/a", "tensorflow", "probe"),
        ("HEAD", "/v1/models/m", "tensorflow", "probe"),
        ("POST", "/v1/models/m", "tensorflow", "other"),
        ("GET", "/v1/models/m/METADATA", "tensorflow", "metadata"),
        ("POST", "/v1/anything/predict", "tensorflow", "other"),
        ("POST", "/v1/serving/m", "deeplearning4j", "inference"),
        ("GET", "/v1/serving", "deeplearning4j", "metadata"),
        ("POST", "/v2/models/predict/infer/", "open_inference", "inference"),
        ("GET", "/v2/models/m/versions/ready", "open_inference", "metadata"),
        ("GET", "/v2/_catalog", "open_inference", "other"),
        ("PUT", "/docs/predict/", "tfdeploy", "inference"),
        ("GET", "/models/predict/swagger.json", "", "page"),
        ("OPTIONS", "/v1/models/m:predict", "", "page"),
        ("POST", "/docs", "", "other"),
        ("HEAD", "/readyz", "", "probe"),
        ("GET", "/metrics", "", "other"),
        ("GRPC", "/inference.GRPCInferenceService/ModelReady", "open_inference", "probe"),
    ],
)
def test_each_call_has_one_protocol_and_one_kind(method, path, protocol, kind):
    match = TABLE.find(method, path)
    assert (match.protocol.name, match.route.kind) == (protocol, kind)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/v1/models/m:regress", False),
        ("/v1/models/m/versions/0:regress", True),
        ("/v1/models/m/labels/a:regress", True),
        ("/v2/models/m/infer", False),
        ("/v2/models/m/versions/1/infer", True),
        ("/v1/serving/m", False),
    ],
)
def test_a_path_may_name_a_version(path, expected):
    call, match = HttpCall("POST", path, b"", {}), TABLE.find("POST", path)
    call.params = match.params
    assert match.route.names_version(call) is expected


@pytest.mark.parametrize("spec", [{}, {"version": {"value": 0}}, {"version_label": "a"}])
def test_a_grpc_message_may_name_a_version(spec):
    body = message("tensorflow.serving.PredictRequest")(model_spec=spec).SerializeToString()
    call = GrpcCall("/tensorflow.serving.PredictionService/Predict", body=body)
    route = TABLE.find(call.method, call.path).route
    asyncio.run(route.parse(call))
    assert route.names_version(call) is bool(spec)


def test_our_status_codes_are_grpcs():
    assert list(enumerate(StatusCode)) == [(each.value[0], each.name) for each in grpc.StatusCode]


def test_a_new_protocol_is_served_counted_and_described_once_it_is_registered(serve, monkeypatch):
    async def greet(catalog, call):
        call.model = catalog.first
        if call.params["name"] == "nobody":
            raise InvalidRequest("Name somebody.")
        return dump(call.params)

    def greeting(settings):
        return WireProtocol(
            "greeting",
            [Route("GET", r"/v1/greet/(?P<name>\w+)", "greet", "metadata", greet)],
            error_body=lambda error: {"fault": str(error)},
            openapi=lambda model, named: [Operation("greet", "/v1/greet/you", "", "", {})],
        )

    monkeypatch.setattr(registry, "_PROTOCOLS", (*registry._PROTOCOLS, greeting))
    client = serve(HALF_PLUS_TWO)

    assert client.get("/v1/greet/you").json() == {"name": "you"}
    assert client.get("/v1/greet/nobody").json() == {"fault": "Name somebody."}
    labels = {"model": "m", "protocol": "greeting", "operation": "greet"}
    assert metric(client, "modelet_requests_total", **labels, code="400") == 1
    assert "/v1/greet/you" in client.get("/openapi.json").json()["paths"]
