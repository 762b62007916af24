"""`modelet tensorflow-model-server`, driven as a TensorFlow Serving installation would be."""

import os
import socket
import subprocess
from contextlib import ExitStack

import grpc
import pytest
import trustme
from google.protobuf import text_format
from tensorflow_serving.apis import (
    get_model_status_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
)

from modelet.cli.tensorflow_server import configs
from modelet.cli.tensorflow_server.flags import parse_flags
from modelet.errors import InvalidSpec
from tests.support.models import constant, write_model
from tests.support.server import MODELET, running
from tests.support.waiting import eventually

COMMAND = [MODELET, "tensorflow-model-server", "--host=127.0.0.1"]


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    for version in (1, 2, 3):
        write_model(tmp_path / "a" / str(version), constant(version))
    write_model(tmp_path / "b/7", constant(7))
    monkeypatch.chdir(tmp_path)
    for variable in ("MODEL_NAME", "MODEL_BASE_PATH"):
        monkeypatch.delenv(variable, raising=False)
    return tmp_path


@pytest.fixture
def launch(tmp_path):
    def launch(*flags, **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            ports = ["--port=0", f"--rest_api_port={free.getsockname()[1]}"]
        command = [*COMMAND, *ports, *flags]
        return servers.enter_context(running(tmp_path / "log", command, env=os.environ | variables))

    with ExitStack() as servers:
        yield launch


def config_of(**models):
    entries = (
        f'config {{ name: "{name}" base_path: "{name}" model_platform: "tensorflow" {more} }}'
        for name, more in models.items()
    )
    return f"model_config_list {{ {' '.join(entries)} }}"


def answer(server, model):
    reply = server.client.post(f"/v1/models/{model}:predict", json={"instances": [0]})
    return reply.json()["predictions"][0] if reply.is_success else reply.status_code


def test_the_images_variables_name_the_model_and_new_versions_are_picked_up(launch, models):
    server = launch(MODEL_NAME="a", MODEL_BASE_PATH=str(models))
    assert answer(server, "a") == 3
    write_model(models / "a/4", constant(4))
    eventually(lambda: answer(server, "a") == 4)


def test_a_config_file_sets_policies_and_labels_and_is_followed(launch, models):
    file = models / "models.config"
    chosen = "model_version_policy { specific { versions: 1 versions: 2 } }"
    file.write_text(config_of(a=chosen + ' version_labels { key: "stable" value: 1 }'))
    server = launch(f"--model_config_file={file}", "--model_config_file_poll_wait_seconds=1")
    assert [answer(server, each) for each in ("a", "a/labels/stable", "b")] == [2, 1, 404]

    file.write_text("model_config_list { config {")
    eventually(lambda: "go on serving" in server.log.read_text())
    assert answer(server, "a") == 2

    file.write_text(config_of(a=chosen + ' version_labels { key: "stable" value: 2 }', b=""))
    eventually(lambda: answer(server, "b") == 7)
    assert answer(server, "a/labels/stable") == 2


def test_a_config_can_be_sent_over_grpc(launch):
    server = launch("--model_name=a", "--model_base_path=a")

    def reload(text):
        request = model_management_pb2.ReloadConfigRequest()
        text_format.Parse(text, request.config)
        with grpc.insecure_channel(server.grpc_address) as channel:
            stub = model_service_pb2_grpc.ModelServiceStub(channel)
            return stub.HandleReloadConfigRequest(request, timeout=60)

    assert reload(config_of(b="")).status.error_code == 0
    assert (answer(server, "a"), answer(server, "b")) == (404, 7)
    with pytest.raises(grpc.RpcError, match="absent"):
        reload(config_of(absent=""))
    with pytest.raises(grpc.RpcError, match="FAILED_PRECONDITION"):
        reload(config_of(b='version_labels { key: "next" value: 8 }'))
    assert answer(server, "b") == 7


@pytest.mark.parametrize(("flags", "served"), [([], 2), (["--enable_model_warmup=false"], 3)])
def test_a_version_whose_warm_up_file_fails_does_not_serve(launch, models, flags, served):
    (models / "a/3/assets.extra").mkdir()
    (models / "a/3/assets.extra/tf_serving_warmup_requests").write_bytes(b"not a record")
    assert answer(launch("--model_base_path=a", *flags), "default") == served


def test_monitoring_and_cors_are_as_they_were(launch, models):
    (models / "monitoring").write_text("prometheus_config { enable: true }")
    flags = ["--monitoring_config_file=monitoring", "--rest_api_enable_cors_support=true"]
    server = launch("--model_base_path=a", *flags)
    assert answer(server, "default") == 3
    assert server.client.get("/v1/models/default").headers["access-control-allow-origin"] == "*"
    scraped = server.client.get("/monitoring/prometheus/metrics").text
    assert ':tensorflow:serving:request_count{model_name="default",status="OK"} 1' in scraped
    labels = 'API="Predict",entrypoint="REST",model_name="default"'
    assert f":tensorflow:serving:request_latency_count{{{labels}}} 1" in scraped


def test_an_ssl_config_secures_grpc_and_can_demand_a_client_certificate(launch, models):
    authority = trustme.CA()
    ours, theirs = authority.issue_cert("127.0.0.1"), authority.issue_cert("client.test")
    pems = {
        "server_key": ours.private_key_pem,
        "server_cert": ours.cert_chain_pems[0],
        "custom_ca": authority.cert_pem,
    }
    fields = " ".join(f"{name}: {pem.bytes().decode()!r}" for name, pem in pems.items())
    (models / "ssl").write_text(f"{fields} client_verify: true")
    server = launch("--model_base_path=a", "--ssl_config_file=ssl")

    def status(*identity):
        credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *identity)
        with grpc.secure_channel(server.grpc_address, credentials) as channel:
            request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "default"})
            stub = model_service_pb2_grpc.ModelServiceStub(channel)
            return stub.GetModelStatus(request, timeout=30).model_version_status[0]

    assert status(theirs.private_key_pem.bytes(), theirs.cert_chain_pems[0].bytes()).version == 3
    with pytest.raises(grpc.RpcError):
        status()


def test_without_a_rest_port_only_grpc_listens_and_sigterm_ends_it_cleanly(models):
    log = models / "log"
    command = [*COMMAND, "--port=0", "--model_base_path=a", "--drain_seconds=0"]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            eventually(lambda: "gRPC is at" in log.read_text(), timeout=120)
            process.terminate()
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert "http://" not in log.read_text()


def test_no_port_opens_until_a_model_that_is_still_to_come_has_loaded(models):
    log = models / "log"
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        addresses = [one.getsockname(), two.getsockname()]
    ports = [f"--port={addresses[0][1]}", f"--rest_api_port={addresses[1][1]}"]

    def accepting():
        with socket.socket() as one, socket.socket() as two:
            return [
                each.connect_ex(to) == 0 for each, to in zip((one, two), addresses, strict=True)
            ]

    command = [*COMMAND, *ports, "--model_base_path=later"]
    with log.open("w") as output, subprocess.Popen(command, stderr=output) as process:
        try:
            eventually(lambda: "Waiting for it" in log.read_text(), timeout=120)
            assert accepting() == [False, False]
            (models / "b").rename(models / "later")
            eventually(lambda: all(accepting()), timeout=60)
        finally:
            process.kill()


def test_an_unsupported_flag_is_refused_by_name():
    command = [*COMMAND, "--model_base_path=a", "--platform_config_file=x", "--port=0"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 1
    assert ended.stderr.startswith("Error: Modelet does not support '--platform_config_file'.")


def test_the_default_ports_are_the_binarys_or_with_its_variables_the_images(monkeypatch):
    monkeypatch.setenv("MODEL_NAME", "m")
    image, binary = parse_flags([]), parse_flags(["--model_base_path=/x"])
    assert (image.port, image.rest_api_port, image.model_base_path) == (8500, 8501, "/models/m")
    assert (binary.port, binary.rest_api_port) == (8500, None)


def test_a_later_flag_wins_as_container_arguments_follow_the_images():
    flags = parse_flags(
        ["--port=8500", "--model_base_path=a", "--port=9000", "--enable_model_warmup=false"]
    )
    assert (flags.port, flags.enable_model_warmup) == (9000, False)


def test_batching_parameters_bound_the_batch_and_the_queue(models, caplog):
    (models / "batching").write_text(
        "max_batch_size { value: 32 } max_enqueued_batches { value: 4 }"
        "batch_timeout_micros { value: 5000 } allowed_batch_sizes: 32"
    )
    flags = [
        "--enable_batching",
        "--batching_parameters_file=batching",
        "--rest_api_timeout_in_ms=500",
    ]
    with caplog.at_level("INFO"):
        settings = configs.inference_settings(parse_flags(["--model_base_path=a", *flags]))
    assert settings == {"maxBatchSize": 32, "maxQueueSize": 128, "timeoutSeconds": 0.5}
    assert "'batch_timeout_micros', 'allowed_batch_sizes'" in caplog.text


@pytest.mark.parametrize(
    ("flags", "config", "message"),
    [
        ([], None, "--model_base_path"),
        (["--model_base_path=a", "--batching_parameters_file=x"], None, "needs --enable_batching"),
        (["--model_base_path=a", "--rest_api_port=8500"], None, "both 8500"),
        (["--model_base_path=a", "--port=high"], None, "--port"),
        (["--model_base_path=a", "--saved_model_tags=serve,gpu"], None, "--saved_model_tags"),
        (["--model_base_path=pvc://models/a"], None, "a folder of this machine"),
        (["--model_config_file=absent"], None, "Cannot read absent"),
        (["--model_config_file=file"], "", "model_config_list"),
        (["--model_config_file=file"], config_of(a="verison: 1"), "verison"),
        (["--model_config_file=file"], config_of(a="logging_config {}"), "logging_config"),
    ],
)
def test_what_cannot_be_honoured_is_refused(models, flags, config, message):
    if config is not None:
        (models / "file").write_text(config)
    with pytest.raises(InvalidSpec, match=message):
        parsed = parse_flags(flags)
        configs.model_sources(configs.config_from_flags(parsed), parsed, {})
