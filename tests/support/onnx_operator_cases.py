"""ONNX's own operator cases, sorted into those that onnxruntime passes in process and the rest."""

import warnings
from collections import defaultdict

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.node import collect_testcases

NOT_TENSORS = "has a sequence or an optional"
NO_DATATYPE = "has a type that Open Inference lacks"
NOT_LOADED = "onnxruntime does not load it"
NOT_RUN = "onnxruntime does not run it"
NOT_EXPECTED = "onnxruntime does not give the expected answer"
RANDOM = "its answer is random"

_CARRIED = {
    onnx.TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "STRING", "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16"),
        *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)),
    )
}
# onnx stamps some cases with an opset that is newer than any that onnxruntime loads.
_OPSETS_BACK = 2


class _LeftOut(Exception):
    pass


def sort_cases():
    """{name: (model, [(inputs, outputs), ...])} with onnxruntime's outputs; {reason: names}."""
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    passing, left_out = {}, defaultdict(list)
    for case in cases:
        try:
            passing[case.name] = _run(case)
        except _LeftOut as reason:
            left_out[str(reason)].append(case.name)
    return passing, left_out


def _run(case):
    graph = case.model.graph
    types = [value.type for value in (*graph.input, *graph.output)]
    if not all(each.HasField("tensor_type") for each in types):
        raise _LeftOut(NOT_TENSORS)
    if not all(each.tensor_type.elem_type in _CARRIED for each in types):
        raise _LeftOut(NO_DATATYPE)
    session = _load(case.model)
    runs = []
    for given, expected in case.data_sets:
        inputs, expected = _named(graph.input, given), _named(graph.output, expected)
        outputs, again = (_answer(session, inputs, expected) for _ in range(2))
        if not _agree(outputs, again, rtol=0, atol=0):
            raise _LeftOut(RANDOM)
        if not _agree(outputs, expected, rtol=case.rtol, atol=case.atol):
            raise _LeftOut(NOT_EXPECTED)
        runs.append((inputs, outputs))
    return case.model, runs


def _load(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    for _ in range(_OPSETS_BACK + 1):
        try:
            return onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception:
            model.ir_version = min(model.ir_version, 11)
            for opset in model.opset_import:
                opset.version -= opset.domain == "" and opset.version > 22
    raise _LeftOut(NOT_LOADED)


def _named(values, tensors):
    arrays = (
        onnx.numpy_helper.to_array(each) if isinstance(each, onnx.TensorProto) else np.asarray(each)
        for each in tensors
    )
    return {
        value.name: array.astype(object) if array.dtype.kind == "U" else array
        for value, array in zip(values, arrays, strict=True)
    }


def _answer(session, inputs, expected):
    try:
        if any(each.dtype == ml_dtypes.bfloat16 for each in (*inputs.values(), *expected.values())):
            return _answer_in_place(session, inputs, expected)
        return dict(zip(expected, session.run(list(expected), inputs), strict=True))
    except Exception as error:
        raise _LeftOut(NOT_RUN) from error


def _answer_in_place(session, inputs, expected):
    """By another way than the server's, so that one mistake cannot be in both."""
    inputs = {name: np.array(tensor, order="C") for name, tensor in inputs.items()}
    outputs = {name: np.zeros(each.shape, each.dtype) for name, each in expected.items()}
    binding = session.io_binding()
    for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
        for name, tensor in tensors.items():
            element_type = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
            bind(name, "cpu", 0, element_type, tensor.shape, tensor.ctypes.data)
    session.run_with_iobinding(binding)
    return outputs


def _agree(actual, expected, **tolerance):
    def agree(a, b):
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            return False
        if a.dtype.kind in "iubO":
            return np.array_equal(a, b)
        return np.allclose(a.astype(float), b.astype(float), equal_nan=True, **tolerance)

    return all(agree(actual[name], expected[name]) for name in expected)
