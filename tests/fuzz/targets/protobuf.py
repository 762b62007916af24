"""The requests of the gRPC methods: `TensorProto`, `tf.Example` and Open Inference's tensors."""

from modelet.protocols.tensorflow.tensors import data_type, write
from modelet.tensors import STRING
from tests.fuzz.reshaping import reshape_message
from tests.fuzz.seeds import TENSORS, announced, as_raw, strings
from tests.fuzz.served import request_type
from tests.fuzz.target import Target

_CONTENTS = {
    "float32": "fp32_contents",
    "float64": "fp64_contents",
    "int8": "int_contents",
    "int64": "int64_contents",
    "uint8": "uint_contents",
    "uint64": "uint64_contents",
    "bool": "bool_contents",
    "str": "bytes_contents",
}


def _request(method, **fields):
    return method, request_type(method)(**fields)


def example(**features):
    kinds = {float: "float_list", int: "int64_list", bytes: "bytes_list"}
    feature = {name: {kinds[type(each)]: {"value": [each]}} for name, each in features.items()}
    return {"features": {"feature": feature}}


def _tensorflow():
    for name, tensor in TENSORS.items():
        if name == "str":
            tensor = tensor.astype(STRING)
            tensor.flat = strings(tensor)
        for as_content in (False, True):
            method, request = _request("Predict", model_spec={"name": name}, output_filter=["y"])
            write(tensor, request.inputs["x"], as_content=as_content, what="")
            yield method, request
    shape = {"dim": [{"size": 1}, {"size": 2}]}
    packed = {"dtype": data_type(STRING), "tensor_shape": shape, "tensor_content": b"\1\2abc"}
    yield _request("Predict", model_spec={"name": "str"}, inputs={"x": packed})
    short = {"dtype": "DT_FLOAT", "tensor_shape": shape, "float_val": [1]}
    yield _request("Predict", model_spec={"name": "table"}, inputs={"x": short})

    listed = {"examples": [example(a=1.5), example(a=1, t=2.0)], "context": example(b=2.0)}
    given, tasks = {"example_list_with_context": listed}, []
    for method, signature in (("Classify", "classes"), ("Regress", "value")):
        spec = {"name": "table", "signature_name": signature}
        tasks.append({"model_spec": spec, "method_name": f"tensorflow/serving/{method.lower()}"})
        yield _request(method, model_spec=spec, input=given)
    yield _request("MultiInference", tasks=tasks, input=given)
    for name, features in (("text", example(text=b"good")), ("labels", example(x=b"a"))):
        given = {"example_list": {"examples": [features]}}
        yield _request("Classify", model_spec={"name": name}, input=given)
    spec = {"name": "table", "version": {"value": 1}}
    yield _request("GetModelMetadata", model_spec=spec, metadata_field=["signature_def"])
    yield _request("GetModelStatus", model_spec=spec)


def _open_inference():
    for name, tensor in TENSORS.items():
        fields = {"model_name": name, "outputs": [{"name": "y"}]}
        raw = [as_raw(tensor)]
        yield _request("ModelInfer", inputs=[announced(name)], raw_input_contents=raw, **fields)
        if name in _CONTENTS:
            values = strings(tensor) if name == "str" else tensor.ravel().tolist()
            inputs = [{**announced(name), "contents": {_CONTENTS[name]: values}}]
            yield _request("ModelInfer", inputs=inputs, **fields)
        if name not in ("str", "bool"):
            fields["outputs"][0]["parameters"] = {"classification": {"int64_param": 2}}
            yield _request("ModelInfer", inputs=[announced(name)], raw_input_contents=raw, **fields)
    yield _request(
        "ModelInfer",
        model_name="table",
        parameters={"signature_name": {"string_param": "classes"}},
        inputs=[{"name": "x", "datatype": "FP32", "shape": [1, 2]}],
        raw_input_contents=[bytes(8)],
    )
    for method in ("ModelReady", "ModelMetadata", "ModelConfig"):
        yield _request(method, name="table", version="1")
    yield _request("RepositoryIndex", ready=True)


def _target(requests):
    return Target(
        [(method, request.SerializeToString(deterministic=True)) for method, request in requests],
        lambda served, method, body: not isinstance(served.rpc(method, body), Exception),
        lambda random, method, body: reshape_message(random, request_type(method), body),
    )


TENSORFLOW = _target(_tensorflow())
OPEN_INFERENCE = _target(_open_inference())
