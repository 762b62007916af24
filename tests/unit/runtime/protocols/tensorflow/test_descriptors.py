"""Our messages are the real client's, field by field."""

from importlib.resources import files

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from tensorflow_serving.apis import model_service_pb2, prediction_log_pb2, prediction_service_pb2

from modelet.protos import pool

THEIRS = descriptor_pool.Default()
# The client has no messages for these config files.
SERVER_ONLY = {"BatchingParameters", "MonitoringConfig", "PrometheusConfig", "SSLConfig"}
# Of these we read only some fields, and no request holds them.
PARTIAL = {
    *("PredictionLog", "PredictLog", "ClassifyLog", "RegressLog", "MultiInferenceLog"),
    *("FileSystemStoragePathSourceConfig", "ResourceHandleProto", "VariantTensorDataProto"),
}
assert prediction_log_pb2.DESCRIPTOR.pool is THEIRS


def our_files():
    compiled = (files("modelet.protos") / "tensorflow.binpb").read_bytes()
    names = (file.name for file in descriptor_pb2.FileDescriptorSet.FromString(compiled).file)
    return [pool().FindFileByName(name) for name in names if name.startswith("tensorflow/")]


def with_nested(messages):
    for each in messages:
        yield each
        yield from with_nested(each.nested_types)


MESSAGES = [
    each
    for file in our_files()
    for each in with_nested(file.message_types_by_name.values())
    if each.name not in SERVER_ONLY
]


def fields(message):
    def name(descriptor):
        return descriptor and descriptor.full_name

    return {
        (
            *(each.name, each.number, each.type, each.json_name),
            *(each.is_repeated, each.is_packed, each.has_presence),
            *map(name, (each.message_type, each.enum_type, each.containing_oneof)),
        )
        for each in message.fields
    }


def test_every_message_has_the_real_fields():
    assert len(MESSAGES) > 60
    for ours in MESSAGES:
        theirs = fields(THEIRS.FindMessageTypeByName(ours.full_name))
        if ours.name in PARTIAL:
            assert fields(ours) <= theirs, ours.full_name
        else:
            assert fields(ours) == theirs, ours.full_name


def test_every_enum_has_the_real_values():
    def values(enum):
        return {each.name: each.number for each in enum.values if "DO_NOT_USE" not in each.name}

    enums = {field.enum_type for each in MESSAGES for field in each.fields if field.enum_type}
    assert len(enums) > 5
    for ours in enums:
        assert values(ours) == values(THEIRS.FindEnumTypeByName(ours.full_name))


@pytest.mark.parametrize("module", [prediction_service_pb2, model_service_pb2])
def test_each_service_has_the_real_methods(module):
    def methods(service):
        return {(m.name, m.input_type.full_name, m.output_type.full_name) for m in service.methods}

    (theirs,) = module.DESCRIPTOR.services_by_name.values()
    assert methods(pool().FindServiceByName(theirs.full_name)) == methods(theirs)
