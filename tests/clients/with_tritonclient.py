import ml_dtypes
import numpy as np
import pytest
from tritonclient.grpc import service_pb2
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

INTEGERS = [f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)]
TYPES = ["bool", "string", "float16", "bfloat16", "float32", "float64", *INTEGERS]
ROWS = np.float32([[1], [2]])


def extremes(kind):
    """Six values of the type."""
    if kind == "string":
        return np.array([b"", b"a\0b", "é𝄞".encode(), b"\0", b"null", b"z" * 300], object)
    if kind == "bool":
        return np.array([True, False, False, True, True, False])
    if kind in INTEGERS:
        return np.array([np.iinfo(kind).min, np.iinfo(kind).max, 0, 1, 2, 3], kind)
    dtype = ml_dtypes.bfloat16 if kind == "bfloat16" else kind
    limits = ml_dtypes.finfo(dtype)
    return np.array([limits.max, limits.smallest_subnormal, -0.0, 0.1, np.nan, -np.inf], dtype)


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert actual.tolist() == expected.tolist()
    else:
        assert actual.tobytes() == expected.tobytes()


def refusal(triton, call, *arguments, statuses=("400", "INVALID_ARGUMENT"), **options):
    with pytest.raises(InferenceServerException) as raised:
        call(*arguments, **options)
    assert raised.value.status().removeprefix("StatusCode.") == statuses[not triton.is_http]
    return raised.value.message()


def test_health_and_readiness(triton):
    client = triton.client
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("half") and client.is_model_ready("half", "3")
    assert not client.is_model_ready("half", "1") and not client.is_model_ready("absent")


def test_metadata(triton):
    assert "binary_tensor_data" in triton.document("get_server_metadata")["extensions"]
    model = triton.document("get_model_metadata", "pets")
    assert (model["versions"], model["platform"]) == (["1", "2"], "onnxruntime_onnx")
    (x,) = model["inputs"]
    assert (x["name"], x["datatype"], list(map(int, x["shape"]))) == ("x", "FP32", [-1, 1, 3])
    assert triton.document("get_model_metadata", "pets", "1")["versions"] == ["1"]


def test_model_config(triton):
    config = triton.document("get_model_config", "pets")
    config = config if triton.is_http else config["config"]
    assert (config["max_batch_size"], config["version_policy"]) == (8, {"all": {}})
    assert list(map(int, config["input"][0]["dims"])) == [1, 3]
    assert config["output"][0]["label_filename"] == "labels.txt"


def test_the_repository_is_listed_and_cannot_be_changed(triton):
    index = triton.document("get_model_repository_index")
    rows = index if triton.is_http else index["models"]
    assert ("half", "3", "READY") in [(row["name"], row["version"], row["state"]) for row in rows]
    for call in (triton.client.load_model, triton.client.unload_model):
        message = refusal(triton, call, "half", statuses=("400", "UNIMPLEMENTED"))
        assert "InferenceService" in message
    assert triton.client.is_model_ready("half")


@pytest.mark.parametrize(
    ("family", "kind"),
    [("onnx", kind) for kind in TYPES] + [("saved", kind) for kind in TYPES],
)
def test_every_type_and_rank_comes_back_identical(triton, family, kind):
    values = extremes(kind)
    for x in (values, values.reshape(1, 2, 1, 3), values[1, ...], values[:0].reshape(2, 0, 3)):
        assert_identical(triton.infer(f"{family}_{kind}", {"x": x}).as_numpy("y"), x)


@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind != "bfloat16"])
def test_json_carries_every_type_that_it_can(http, kind):
    x = extremes(kind).reshape(2, 3)
    given = http.module.InferInput("x", [2, 3], np_to_triton_dtype(x.dtype))
    wanted = http.module.InferRequestedOutput("y", binary_data=False)
    given.set_data_from_numpy(x, binary_data=False)
    y = http.client.infer(f"onnx_{kind}", [given], outputs=[wanted]).as_numpy("y")
    assert_identical(np.vectorize(str.encode, [object])(y) if kind == "string" else y, x)


def test_a_saved_model_carries_bytes_that_are_not_text(triton):
    x = np.array([b"\xff\0"], object)
    assert_identical(triton.infer("saved_string", {"x": x}).as_numpy("y"), x)
    assert "UTF-8" in refusal(triton, triton.infer, "onnx_string", {"x": x})


def test_the_reply_names_the_request_and_the_version(triton):
    result = triton.infer("half", {"x": ROWS}, request_id="r-1", priority=1, timeout=10**7)
    reply = result.get_response() if triton.is_http else result.get_response(as_json=True)
    assert (reply["id"], reply["model_name"], reply["model_version"]) == ("r-1", "half", "3")
    assert result.as_numpy("y").tolist() == [[2.5], [3]]


def test_only_the_outputs_that_are_asked_for_come(triton):
    tensors = {"t": ROWS, "x": np.float32([[1, 2], [4, 6]])}
    result = triton.infer(
        "tempered", tensors, outputs=[triton.module.InferRequestedOutput("total")]
    )
    assert result.as_numpy("total").tolist() == [[3], [5]]
    assert result.as_numpy("scaled") is None


def test_classification_has_the_labels_of_the_configuration(triton):
    wanted = [triton.module.InferRequestedOutput("y", class_count=2)]
    x = np.float32([[[1, 3.3, 2]], [[9, 0, -1]]])
    assert triton.infer("pets", {"x": x}, outputs=wanted).as_numpy("y").tolist() == [
        [b"3.300000:1:dog", b"2.000000:2:newt"],
        [b"9.000000:0:cat", b"0.000000:1:dog"],
    ]


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compression(triton, algorithm):
    keys = ["request_compression_algorithm", "response_compression_algorithm"]
    options = dict.fromkeys(keys if triton.is_http else ["compression_algorithm"], algorithm)
    x = np.arange(2_000_000, dtype=np.int32) % 7
    assert_identical(triton.infer("onnx_int32", {"x": x}, **options).as_numpy("y"), x)


def test_a_saved_model_has_its_defaults_and_other_signatures(triton):
    assert triton.infer("saved_half", {}).as_numpy("y").tolist() == [[2]]
    # A tf.Example whose feature x is 2.0.
    example = np.array([bytes.fromhex("0a0f0a0d0a0178120812060a0400000040")], object)
    picked = {"signature_name": "regress_x_to_y"}
    result = triton.infer("saved_half", {"inputs": example}, parameters=picked)
    assert result.as_numpy("outputs").tolist() == [[3]]
    result = triton.infer("saved_configured", {"inputs": example.reshape(1, 1)})
    assert result.as_numpy("scores").tolist() == [[3, -3]]
    assert result.as_numpy("classes") is None


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"x": np.float64([[1]])}, ["'x'", "FP32", "FP64"]),
        ({"x": np.float32([[1, 2]])}, ["'x'", "[any, 1]", "[1, 2]"]),
        ({"z": ROWS}, ["'z'", "'x'"]),
        ({}, ["lacks", "'x'"]),
    ],
)
def test_a_bad_input_is_named(triton, tensors, words):
    message = refusal(triton, triton.infer, "half", tensors)
    assert all(word in message for word in words), message


def test_an_unknown_model_or_version_is_not_found(triton):
    statuses = ("404", "NOT_FOUND")
    assert "'absent'" in refusal(triton, triton.infer, "absent", {"x": ROWS}, statuses=statuses)
    assert "version 9" in refusal(
        triton, triton.infer, "half", {"x": ROWS}, model_version="9", statuses=statuses
    )


def test_sequences_and_shared_memory_are_refused(triton):
    statuses = ("400", "UNIMPLEMENTED")
    assert "sequence_id" in refusal(
        triton, triton.infer, "half", {"x": ROWS}, sequence_id=7, statuses=statuses
    )
    given = triton.module.InferInput("x", [1, 1], "FP32").set_shared_memory("region", 4)
    assert "shared memory" in refusal(
        triton, triton.client.infer, "half", [given], statuses=statuses
    )
    wanted = triton.module.InferRequestedOutput("y")
    wanted.set_shared_memory("region", 8)
    assert "shared memory" in refusal(
        triton, triton.infer, "half", {"x": ROWS}, outputs=[wanted], statuses=statuses
    )


@pytest.mark.parametrize(
    ("datatype", "contents", "raw", "words"),
    [
        ("INT8", {"int_contents": [1, 300]}, [], "cannot hold 300"),
        ("INT8", {"int_contents": [1]}, [], "takes 2 values, but 1 came"),
        ("INT8", {"fp32_contents": [1, 2]}, [], "goes in int_contents"),
        ("INT8", {"int_contents": [1, 2]}, [b"\1\2"], "no input may have contents"),
        ("INT8", {}, [b"\1\2", b"\3"], "It has 2, for 1 inputs"),
        ("FP16", {}, [], "use raw_input_contents"),
    ],
)
def test_bad_typed_contents_are_refused(grpc, datatype, contents, raw, words):
    request = service_pb2.ModelInferRequest(
        model_name={"INT8": "onnx_int8", "FP16": "onnx_float16"}[datatype],
        inputs=[{"name": "x", "datatype": datatype, "shape": [2], "contents": contents}],
        raw_input_contents=raw,
    )
    with pytest.raises(Exception, match=words) as raised:
        grpc.client._client_stub.ModelInfer(request)
    assert raised.value.code().name == "INVALID_ARGUMENT"
