"""Whether onnxruntime would spread one run of a graph over several threads."""

import re

import onnx

# The operators that take most of a large model's time, and whose kernels use the thread pool.
_THREADED = re.compile("MatMul|Gemm|Conv|Einsum|Attention|TreeEnsemble|LSTM|GRU|RNN")
# Their steps follow one another, and each is usually too small to share out.
_STEPWISE = {"Loop", "Scan"}


def uses_threads(model: onnx.ModelProto) -> bool:
    bodies = (model.graph.node, *(function.node for function in model.functions))
    operators = {node.op_type for body in bodies for node in body}
    # A branch may hold anything, and usually holds the whole model.
    return operators.isdisjoint(_STEPWISE) and (
        "If" in operators or any(map(_THREADED.search, operators))
    )
