import pytest

from tests.e2e.harness.caller import assert_all_answered
from tests.e2e.harness.half_plus import HalfPlus, X, grpc_predict
from tests.e2e.harness.installation import RESTRICTED_CONTAINER
from tests.e2e.harness.iris import EXAMPLE, FLOWERS
from tests.e2e.harness.namespace import POD_START_SECONDS

pytestmark = pytest.mark.xdist_group("tensorflow")

TWO, THREE = HalfPlus(2.0), HalfPlus(3.0)


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    TWO.export(folder / "two/1")
    THREE.export(folder / "three/7")
    THREE.save_keras(folder / "three.keras")
    return folder


@pytest.fixture
def namespace(namespace, tensorflow_image, exports):
    namespace.copy_to_claim(exports)
    return namespace


def saved_model(folder):
    return {"uri": f"pvc://models/{folder}", "format": "SavedModel"}


@pytest.mark.long
def test_a_saved_model_answers_grpc_through_its_service_and_a_rollout_fails_no_call(namespace):
    call = grpc_predict("half:8081", "half")
    old = namespace.serve("half", model=saved_model("two"))
    TWO.assert_gave(namespace.caller.first_reply(*call))

    with namespace.caller.load(*call) as outcomes:
        new = namespace.serve("half", model=saved_model("three"))
        namespace.wait_until_only("half", new)

    assert_all_answered(outcomes, {old: TWO, new: THREE})


def test_one_service_serves_several_models_of_different_formats(namespace):
    namespace.upload("small", {"iris.onnx": EXAMPLE.onnx})
    models = [
        {"name": "iris", "uri": "configmap://small/iris.onnx"},
        {"name": "b", **saved_model("two")},
        {"name": "a", **saved_model("three")},
        {"name": "k", "uri": "pvc://models/three.keras", "format": "Keras"},
    ]

    namespace.serve("zoo", models=models, service={"grpcPort": 8500})

    caller = namespace.caller
    TWO.assert_gave(caller.first_reply(*grpc_predict("zoo:8500", "b")))
    THREE.assert_gave(caller.send(*grpc_predict("zoo:8500", "a")))
    THREE.assert_gave(caller.send(*grpc_predict("zoo:8500", "k")))
    unnamed = caller.send("http://zoo/v1/serving", {"inputs": [FLOWERS.tolist()]})
    EXAMPLE.assert_scored(unnamed.json()["outputs"][1])
    assert [
        (model["name"], version["version"], version["format"])
        for model in namespace.reported_models("zoo")
        for version in model["versions"]
    ] == [("iris", 1, "ONNX"), ("b", 1, "SavedModel"), ("a", 7, "SavedModel"), ("k", 1, "Keras")]


@pytest.mark.parametrize(
    "start",
    [
        {"env": [{"name": "MODEL_NAME", "value": "two"}], "args": ["--enable_batching"]},
        {
            "command": ["/usr/bin/tensorflow_model_server"],
            "args": ["--rest_api_port=8501", "--model_name=two", "--model_base_path=/models/two"],
        },
    ],
    ids=["entry point", "command"],
)
def test_a_deployment_written_for_tensorflow_serving_needs_only_our_image(
    namespace, tensorflow_image, start
):
    container = {
        "name": "serving",
        "image": tensorflow_image,
        "ports": [{"containerPort": 8500}, {"containerPort": 8501}],
        "readinessProbe": {"httpGet": {"path": "/v1/models/two", "port": 8501}, "periodSeconds": 1},
        "volumeMounts": [{"name": "models", "mountPath": "/models"}],
        "securityContext": RESTRICTED_CONTAINER,
        **start,
    }
    volume = {"name": "models", "persistentVolumeClaim": {"claimName": "models"}}
    labels = {"app": "serving"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [container], "volumes": [volume]}}

    namespace.apply(
        "apps/v1",
        "Deployment",
        "serving",
        spec={"selector": {"matchLabels": labels}, "template": pod},
    )

    namespace.kubectl("expose", "deployment/serving")
    namespace.kubectl("rollout", "status", "deployment/serving", f"--timeout={POD_START_SECONDS}s")
    TWO.assert_gave(namespace.caller.first_reply(*grpc_predict("serving:8500", "two")))
    reply = namespace.caller.send("http://serving:8501/v1/models/two:predict", {"instances": X})
    assert reply.json() == {"predictions": TWO.expected}
    # Only the first process is sent SIGTERM, so no shell may stand in front of the server.
    first = namespace.kubectl("exec", "deployment/serving", "--", "cat", "/proc/1/cmdline").stdout
    assert first.split("\0")[1:3] == ["/opt/modelet/bin/modelet", "tensorflow-model-server"]
