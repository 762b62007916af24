"""The tests themselves are in tests/clients/, as they need the clients' own environment."""

import shutil

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from modelet.protos import pool
from tests.support import savedmodels
from tests.support.clients import run_client_tests, run_with_clients
from tests.support.models import HALF_PLUS_TWO, TEMPERED, identity, write_model
from tests.support.server import serving

TYPES = {
    **{name: name for name in ("bool", "string", "float16", "bfloat16")},
    **{f"{u}int{n}": f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)},
    "float32": "float",
    "float64": "double",
}
PETS = """
name: "pets"
platform: "onnxruntime_onnx"
max_batch_size: 8
input [ { name: "x" data_type: TYPE_FP32 dims: [ 1, 3 ] reshape: { shape: [ 3 ] } } ]
output [ { name: "y" data_type: TYPE_FP32 dims: [ 3 ] label_filename: "labels.txt" } ]
version_policy: { all: {} }
dynamic_batching { }
"""
LABELLER = """
backend: "tensorflow"
max_batch_size: 4
input { name: "inputs" data_type: TYPE_STRING dims: 1 reshape { } }
output { name: "scores" data_type: TYPE_FP32 dims: 2 }
parameters { key: "TF_SIGNATURE_DEF" value { string_value: "classify_with_labels" } }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    for name, kind in TYPES.items():
        write_model(models / f"onnx_{name}/1", identity(kind, "[]"))
        savedmodels.identity(models / f"saved_{name}/1", name)
    write_model(models / "half/3", HALF_PLUS_TWO)
    write_model(models / "tempered/1", TEMPERED)
    for version in ("1", "2"):
        write_model(models / "pets" / version, identity("float", "[N, 3]"))
    (models / "pets/config.pbtxt").write_text(PETS)
    (models / "pets/labels.txt").write_text("cat\ndog\nnewt\n")
    savedmodels.half_plus_two(models / "saved_half/1")
    shutil.copytree(models / "saved_half/1", models / "saved_configured/1/model.savedmodel")
    (models / "saved_configured/config.pbtxt").write_text(LABELLER)
    with serving(tmp_path_factory.mktemp("log") / "server.log", models) as server:
        yield server


@pytest.mark.parametrize("file", ["with_tritonclient.py", "with_kserve.py"])
def test_the_real_client_works(server, file):
    assert run_client_tests(file, server) > 0


def test_a_reply_is_compressed_as_the_caller_asks(server):
    reply = server.client.post(
        "/v2/models/onnx_uint8/infer",
        content=bytes(100_000),
        headers={"Inference-Header-Content-Length": "0", "Accept-Encoding": "deflate"},
    )
    assert reply.headers["content-encoding"] == "deflate" and reply.num_bytes_downloaded < 5000
    assert reply.content[int(reply.headers["Inference-Header-Content-Length"]) :] == bytes(100_000)


@pytest.mark.parametrize(
    ("module", "file"), [("service_pb2", "service"), ("model_config_pb2", "model_config")]
)
def test_our_messages_are_those_of_tritonclient(module, file):
    program = f"import tritonclient.grpc.{module} as m; print(m.DESCRIPTOR.serialized_pb.hex())"
    theirs = FileDescriptorProto.FromString(bytes.fromhex(run_with_clients("-c", program)))
    ours = FileDescriptorProto()
    pool().FindFileByName(f"inference/{file}.proto").CopyToProto(ours)

    our_facts, their_facts = facts(ours), facts(theirs)
    assert len(our_facts) > 30
    if file == "service":  # It has only the calls that we answer.
        their_facts = {name: their_facts.get(name) for name in our_facts}
    assert our_facts == their_facts


def facts(file):
    """All that shows on the wire or in text, by the full name of each message, enum and method."""
    found = {}

    def visit(prefix, messages, enums):
        for enum in enums:
            found[f"{prefix}.{enum.name}"] = {value.name: value.number for value in enum.value}
        for each in messages:
            found[f"{prefix}.{each.name}"] = {
                f.name: (f.number, f.label, f.type, f.type_name, f.HasField("oneof_index"))
                for f in each.field
            }
            visit(f"{prefix}.{each.name}", each.nested_type, each.enum_type)

    visit(file.package, file.message_type, file.enum_type)
    for service in file.service:
        for method in service.method:
            types = (method.input_type, method.output_type, method.server_streaming)
            found[f"{file.package}.{service.name}.{method.name}"] = types
    return found
