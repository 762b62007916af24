"""Tells a failure that no other values would avoid from an operator's refusal of a request."""

import math
import re
from collections.abc import Collection

import onnx

# These take any values, and their inputs' shapes decide their outputs'.
_TAKE_ANY = frozenset(
    """Abs Add And ArgMax ArgMin AveragePool BatchNormalization Binarizer Ceil Clip Concat Constant
    Conv ConvTranspose DequantizeLinear Dropout DynamicQuantizeLinear Einsum Elu Equal Erf Exp
    Flatten Floor Gelu Gemm GlobalAveragePool GlobalMaxPool Greater HardSigmoid HardSwish Identity
    Imputer InstanceNormalization LayerNormalization LeakyRelu Less LinearClassifier LinearRegressor
    Log LogSoftmax MatMul MatMulInteger Max MaxPool Min Mul Neg Normalizer Not Or Pow PRelu
    QuantizeLinear Relu Scaler Shape Sigmoid Size Softmax Softplus Sqrt Sub Sum SVMClassifier
    SVMRegressor Tanh Transpose TreeEnsembleClassifier TreeEnsembleRegressor Where""".split()  # noqa: SIM905
)
# So do these, if only their first input comes from the request.
_TAKE_ANY_FIRST = frozenset(
    """ArrayFeatureExtractor Cast CumSum Div Expand Gather GatherElements GatherND Pad ReduceL2
    ReduceMax ReduceMean ReduceMin ReduceSum Reshape Resize Slice Split Squeeze Tile TopK
    Unsqueeze""".split()  # noqa: SIM905
)
_FAILED_NODE = re.compile(r"while running (\w+) node\. Name:'(.*?)' Status")
_RESHAPE = re.compile(r"Input shape: ?\{([\d,]*)\}, requested shape: ?\{([-\d,]*)\}")


class Faults:
    """Knows the nodes whose success hangs on nothing in a request but its number of rows."""

    def __init__(self, graph: onnx.GraphProto, fed: Collection[str]) -> None:
        inputs = [value for value in graph.input if value.name in fed]
        # Those of which the values, and the shapes, are the same for any request of as many rows.
        fixed = {each.name for each in graph.initializer if each.name not in fed} | {""}
        sized = fixed | _sized_inputs(inputs)
        has_text = any(v.type.tensor_type.elem_type == onnx.TensorProto.STRING for v in inputs)
        steady, others = set(), set()
        for node in graph.node:
            if _is_steady(node, fixed, sized, has_text=has_text):
                steady.add((node.op_type, node.name))
                sized.update(node.output)
                if node.op_type in ("Shape", "Size") or fixed.issuperset(node.input):
                    fixed.update(node.output)
            else:
                others.add((node.op_type, node.name))
        # onnxruntime renames the nodes that it fuses, which does not matter if all are steady.
        self._steady = steady - others if others else None

    def is_for_any_values(self, error: Exception) -> bool:
        node = _FAILED_NODE.search(str(error))
        if not node or _wants_more_rows(str(error)):
            return False
        return self._steady is None or node.groups() in self._steady


def _is_steady(node: onnx.NodeProto, fixed: set[str], sized: set[str], *, has_text: bool) -> bool:
    if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or not sized.issuperset(node.input):
        return False
    if node.op_type in _TAKE_ANY_FIRST and not (node.op_type == "Cast" and has_text):
        return fixed.issuperset(node.input[1:])
    return node.op_type in _TAKE_ANY


def _sized_inputs(inputs: Collection[onnx.ValueInfoProto]) -> set[str]:
    """Those that leave nothing open but the rows. A lone dimension may as well be a length."""
    sized, with_rows, row_names = set(), set(), []
    for value in inputs:
        kind = value.type.tensor_type
        is_open = [dim.dim_value <= 0 for dim in kind.shape.dim]
        if kind.HasField("shape") and not any(is_open):
            sized.add(value.name)
        elif len(is_open) > 1 and not any(is_open[1:]):
            with_rows.add(value.name)
            row_names.append(kind.shape.dim[0].dim_param)
    # Only a shared name says that two inputs have as many rows as each other.
    agree = len(row_names) == 1 or (len(set(row_names)) == 1 and all(row_names))
    return sized | with_rows if agree else sized


def _wants_more_rows(message: str) -> bool:
    """Whether a Reshape failed that some multiple of its input would fit."""
    if not (found := _RESHAPE.search(message)):
        return False
    given, wanted = ([int(size) for size in each.split(",") if size] for each in found.groups())
    return -1 in wanted or math.prod(wanted) % (math.prod(given) or 1) == 0
