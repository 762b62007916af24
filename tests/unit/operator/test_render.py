import sys
from importlib.metadata import version

import pytest
import yaml

from modelet_operator.cli import main
from tests.support.resources import a_service, several


@pytest.fixture
def render(tmp_path, monkeypatch, capsys):
    """Returns the objects printed, or the message that the command failed with."""

    def render(documents, *flags):
        path = tmp_path / "service.yaml"
        path.write_text(yaml.dump_all(documents))
        monkeypatch.setattr(sys, "argv", ["modelet-operator", "render", str(path), *flags])
        with pytest.raises(SystemExit) as ending:
            main()
        printed = capsys.readouterr().out
        if ending.value.code:
            assert printed == ""
        return ending.value.code or list(yaml.safe_load_all(printed))

    return render


def pod_of(deployment):
    return deployment["spec"]["template"]["spec"]


def test_each_service_gets_its_objects_with_this_versions_images(render):
    objects = render(
        [
            a_service("cpu", replicas=3),
            a_service("gpu", gpu={}),
            several("a", {"format": "SavedModel"}),
        ]
    )

    assert objects.pop(3)["kind"] == "PodDisruptionBudget"
    assert [each["kind"] for each in objects] == ["ConfigMap", "Deployment", "Service"] * 3
    assert {each["metadata"]["namespace"] for each in objects} == {"default"}
    assert objects[1]["spec"]["replicas"] == 3
    assert [pod_of(each)["containers"][0]["image"] for each in objects[1::3]] == [
        f"localhost/modelet/runtime:{version('modelet')}",
        f"localhost/modelet/runtime-cuda:{version('modelet')}",
        f"localhost/modelet/runtime-tensorflow:{version('modelet')}",
    ]


def test_the_service_offers_http_and_grpc_on_ports_that_the_pod_has(render):
    _, deployment, service = render([a_service(service={"grpcPort": 8500})])

    in_pod = {
        each["name"]: each["containerPort"] for each in pod_of(deployment)["containers"][0]["ports"]
    }
    assert [
        (each["port"], in_pod[each["targetPort"]], each.get("appProtocol"))
        for each in service["spec"]["ports"]
    ] == [(80, 8080, None), (8500, 8081, "kubernetes.io/h2c")]


def test_the_flags_reach_the_objects(render):
    flags = "-n ml --cuda-image c:1 --image-pull-policy Never --gpu-runtime-class nvidia"
    secrets = ["--image-pull-secret=a", "--image-pull-secret=b"]

    _, deployment, _ = render([a_service(gpu={})], *flags.split(), *secrets)

    pod = pod_of(deployment)
    assert deployment["metadata"]["namespace"] == "ml"
    assert (pod["containers"][0]["image"], pod["containers"][0]["imagePullPolicy"]) == (
        "c:1",
        "Never",
    )
    assert pod["runtimeClassName"] == "nvidia"
    assert pod["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}]


def test_a_resources_own_namespace_is_used_and_never_overridden(render):
    document = a_service() | {"metadata": {"name": "iris", "namespace": "ml"}}

    assert render([document])[0]["metadata"]["namespace"] == "ml"
    assert "in namespace ml, not web" in render([document], "--namespace=web")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (a_service(replica=2), "spec.replica: unknown field"),
        (a_service(uri="model.onnx"), "a plain path works only with `modelet serve`"),
        (several("a", {"uri": "m.onnx"}), "spec.models[1].uri: a plain path"),
    ],
)
def test_a_bad_file_gets_one_message_and_no_objects(render, document, words):
    message = render([a_service("good"), document])

    assert message.startswith("Error: ")
    assert words in message


def test_a_mesh_is_told_that_the_ports_of_a_service_with_tls_are_encrypted(render):
    canary = {"percent": 5, "model": {"uri": "s3://models/next"}}
    objects = render([a_service(tls={"secretName": "pair"}, canary=canary)])

    services = (each for each in objects if each["kind"] == "Service")
    protocols = [port.get("appProtocol") for each in services for port in each["spec"]["ports"]]
    assert protocols == ["https"] * 4
