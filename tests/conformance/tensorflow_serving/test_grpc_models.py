import pytest
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_management_pb2 import ReloadConfigRequest

from tests.support.savedmodels import tf
from tests.support.tfserving import assert_refused

SERVICES = ["tensorflow.serving.PredictionService", "tensorflow.serving.ModelService"]


def signatures_of(stubs, name):
    request = GetModelMetadataRequest(model_spec={"name": name}, metadata_field=["signature_def"])
    reply, unpacked = stubs.GetModelMetadata(request), SignatureDefMap()
    assert (reply.model_spec.name, reply.model_spec.HasField("version")) == (name, True)
    assert reply.metadata["signature_def"].Unpack(unpacked)
    return dict(unpacked.signature_def)


def test_a_saved_models_signatures_are_given_as_they_are_stored(stubs, folder):
    saved = SavedModel.FromString((folder / "tf2/saved_model.pb").read_bytes())
    assert signatures_of(stubs, "tf2") == dict(saved.meta_graphs[0].signature_def)


def test_declared_signatures_are_described_beside_stored_ones(stubs):
    assert {"half", "regress_x_to_y"} <= signatures_of(stubs, "tf1").keys()

    sides = signatures_of(stubs, "tempered")["sides"]
    scores = sides.outputs["scores"]
    assert sides.method_name == "tensorflow/serving/classify"
    assert (scores.name, tf.as_dtype(scores.dtype)) == ("scaled", tf.float32)
    assert tf.TensorShape(scores.tensor_shape).as_list() == [None, 2]
    assert tf.make_ndarray(sides.defaults["t"]).tolist() == [[2]]


@pytest.mark.parametrize(
    ("name", "fields", "code"),
    [
        ("line", [], "INVALID_ARGUMENT"),
        ("line", ["signature_def", "graph"], "INVALID_ARGUMENT"),
        ("", ["signature_def"], "INVALID_ARGUMENT"),
        ("absent", ["signature_def"], "NOT_FOUND"),
    ],
)
def test_metadata_needs_a_model_and_the_one_field(stubs, name, fields, code):
    request = GetModelMetadataRequest(model_spec={"name": name}, metadata_field=fields)
    assert_refused(stubs.GetModelMetadata, request, code)


def test_status_lists_every_version_with_its_error(stubs):
    def statuses(**spec):
        request = GetModelStatusRequest(model_spec={"name": "adder", **spec})
        return stubs.GetModelStatus(request).model_version_status

    def summary(each):
        return each.version, ModelVersionStatus.State.Name(each.state), bool(each.status.error_code)

    expected = [(3, "END", True), (2, "AVAILABLE", False), (1, "AVAILABLE", False)]
    assert list(map(summary, statuses())) == expected
    assert list(map(summary, statuses(version_label="unknown"))) == expected
    (failed,) = statuses(version={"value": 3})
    assert "model.onnx" in failed.status.error_message


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        (None, "INVALID_ARGUMENT"),
        ({"name": "absent"}, "NOT_FOUND"),
        ({"name": "adder", "version": {"value": 4}}, "NOT_FOUND"),
    ],
)
def test_status_needs_a_version_that_was_tried(stubs, spec, code):
    assert_refused(stubs.GetModelStatus, GetModelStatusRequest(model_spec=spec), code)


def test_only_tensorflow_model_server_takes_a_new_config(stubs):
    request = ReloadConfigRequest(config={"model_config_list": {}})
    reload = stubs.HandleReloadConfigRequest
    assert_refused(reload, request, "UNIMPLEMENTED", "tensorflow-model-server")


@pytest.mark.parametrize("service", ["", *SERVICES])
def test_health_covers_the_server_and_each_service(stubs, service):
    reply = health_pb2_grpc.HealthStub(stubs.channel).Check(
        health_pb2.HealthCheckRequest(service=service)
    )
    assert reply.status == reply.SERVING


def test_reflection_describes_the_services(stubs):
    database = ProtoReflectionDescriptorDatabase(stubs.channel)
    assert set(SERVICES) <= set(database.get_services())

    prediction, models = map(descriptor_pool.DescriptorPool(database).FindServiceByName, SERVICES)
    assert "output_filter" in prediction.methods_by_name["Predict"].input_type.fields_by_name
    assert "GetModelStatus" in models.methods_by_name
