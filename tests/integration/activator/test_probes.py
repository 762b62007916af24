from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from modelet.protos import message
from tests.support.activator.slices import activator_slice
from tests.support.waiting import eventually

PATHS = (
    *("/", "/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"),
    *("/v2/models/m/ready", "/v2/models/m/versions/1/ready", "/v2/models/m/versions/one/ready"),
    *("/v1/models/m", "/v1/models/m/versions/1"),
)
PAGES = ("/?model=m", "/page/try.js", "/docs", "/docs/swagger-ui.css")
MISSING = ("/metrics", "/status", "/favicon.ico")
OPEN, STATUS = "/inference.GRPCInferenceService", "/tensorflow.serving.ModelService/GetModelStatus"


def ready(**fields):
    return message("inference.ModelReadyRequest")(**fields).SerializeToString()


def status(**spec):
    return message("tensorflow.serving.GetModelStatusRequest")(model_spec=spec).SerializeToString()


CALLS = (
    (f"{OPEN}/ServerLive", b""),
    (f"{OPEN}/ServerReady", b""),
    (f"{OPEN}/ModelReady", ready(name="m")),
    (f"{OPEN}/ModelReady", ready(name="m", version="1")),
    (f"{OPEN}/ModelReady", b"\xff"),
    (STATUS, status(name="m")),
    (STATUS, status(name="m", version={"value": 1})),
    (STATUS, b""),
    ("/unknown.Service/Method", b""),
)


def over_http(client, path):
    reply = client.get(path)
    version = reply.headers.get("modelet-model-version")
    return reply.status_code, reply.headers["content-type"], version, reply.json()


def over_grpc(channel, method, request):
    call = channel.unary_unary(method).future(request, timeout=60)
    return call.code(), call.result() if call.code() == grpc.StatusCode.OK else None


def answers(client, channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    described = ProtoReflectionDescriptorDatabase(channel)
    return {
        **{path: over_http(client, path) for path in PATHS},
        **{path: client.get(path).status_code for path in MISSING},
        **{path: client.get(path).text for path in ("/ping", "/health")},
        **{path: client.get(path, headers={"accept": "text/html"}).text for path in PAGES},
        **{call: over_grpc(channel, *call) for call in CALLS},
        "health": [
            check(health_pb2.HealthCheckRequest(service=name)).status
            for name in ("", "PredictionService", "inference.GRPCInferenceService")
        ],
        "services": sorted(described.get_services()),
        "file": described.FindFileContainingSymbol("inference.GRPCInferenceService"),
    }


def test_probes_get_a_pods_answers_and_are_never_use(start, feed, pods):
    activator = start(activator_slice(models={"m": [1]}))
    client, channel, before = activator.http(), activator.channel(), activator.demand()
    expected = answers(pods.one.http, pods.one.channel)

    assert answers(client, channel) == expected
    feed.put(pods.slice("127.0.7.200", pods.one))
    eventually(lambda: "modelet-revision" in client.get("/v2/health/live").headers)
    assert answers(client, channel) == expected

    assert activator.demand() == before


def test_the_pages_question_for_the_models_wakes_the_service(start, feed, pods):
    activator = start(activator_slice(models={"m": [1]}))
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(activator.http().get, "/page/models.json")
        activator.wait_until_holding(1)
        feed.put(pods.slice(pods.one))
        assert reply.result().json()["models"][0]["name"] == "m"


def test_a_probe_of_a_model_or_version_that_is_not_known_waits_for_a_pod(
    start, feed, pods, background
):
    activator = start(activator_slice(models={"m": [7]}))
    paths = ("/v1/models/m/versions/1", "/v2/models/m/versions/1/ready", "/v1/models/absent")
    calls = ((f"{OPEN}/ModelReady", ready(name="m", version="1")), (STATUS, status(name="absent")))

    asked = [background(over_http, activator.http(), path) for path in paths]
    asked += [background(over_grpc, activator.channel(), *call) for call in calls]
    activator.wait_until_holding(len(asked))
    feed.put(pods.slice(pods.one))

    expected = [over_http(pods.one.http, path) for path in paths]
    expected += [over_grpc(pods.one.channel, *call) for call in calls]
    assert [each.result() for each in asked] == expected
