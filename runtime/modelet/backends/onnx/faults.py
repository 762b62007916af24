"""onnxruntime's errors: their wording, and which of them no other request would avoid."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

import onnx

from modelet.backends.onnx.rows.sizes import ROWS, Product, product, row_degree
from modelet.backends.onnx.rows.tensors import Tensor
from modelet.backends.onnx.rows.walk import proven_tensors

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
# One row suits these, whatever they line the rows up with.
_BROADCAST = frozenset("Add And Div Equal Greater Less Max Min Mul Or Pow Sub Sum Where".split())  # noqa: SIM905
_FAILED_NODE = re.compile(r"while running (\w+) node\. Name:'(.*?)' Status")

_CPP_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Load model from .*? failed:"
    r"|Exception during initialization: "
    r"|(\S*/)?\w+\.(cc|cpp|cu|h):\d+ "  # A place in the source, then the function's declaration:
    r"([\w:<>*&, ]*?\w::[^(]*\(.*?\)( const)?( \[with .*?\])? )?"
)
_DEVICE_FAULT = re.compile(r"CU(DA|DNN|DNN_FE|BLAS|BLASLT|FFT|RAND) (failure|error)|CUDNN Frontend")
# CUDA's sticky errors, by number: an uncorrectable ECC error, an illegal address, a timeout, an
# assertion, the faults of a kernel, and "unknown". cuDNN and cuBLAS pass those on by these names.
_STICKY = re.compile(
    r"CUDA failure (214|220|226|700|702|709|710|71[4-9]|999)\b"
    r"|cudaError(ECCUncorrectable|NvlinkUncorrectable|Illegal|LaunchTimeout|LaunchFailure|Assert"
    r"|HardwareStackError|MisalignedAddress|InvalidAddressSpace|InvalidPc|Unknown)"
    r"|CU(DNN|BLAS)_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR|MAPPING_ERROR)"
)
_NO_MEMORY = re.compile(r"bad_alloc|Failed to allocate")


class Faults:
    """Knows the nodes that, if they fail on one row, fail on any values and any number of rows."""

    def __init__(self, model: onnx.ModelProto, fed: Collection[str]) -> None:
        graph = model.graph
        inputs = [value for value in graph.input if value.name in fed]
        open_sizes = {value.name: _open_sizes(value) for value in inputs}
        # A lone dimension may as well be a length, so it does not count as rows.
        with_rows = [name for name, flags in open_sizes.items() if flags[1:] and flags[0]]
        with_rows = [name for name in with_rows if not any(open_sizes[name][1:])]
        # Those of which the values, and the shapes, are the same for any request of as many rows.
        fixed = {each.name for each in graph.initializer if each.name not in fed} | {""}
        sized = fixed.union(with_rows, (name for name in open_sizes if not any(open_sizes[name])))
        has_text = any(v.type.tensor_type.elem_type == onnx.TensorProto.STRING for v in inputs)
        proven = proven_tensors(model, with_rows) if with_rows else {}
        rows_of = defaultdict[str, set[str]](set, {name: {name} for name in with_rows})
        steady, others = set(), set()
        for node in graph.node:
            rows = set[str]().union(*(rows_of[name] for name in node.input))
            rows_of.update((name, rows) for name in node.output if name)
            takes_any = _is_steady(node, fixed, sized, has_text=has_text)
            if takes_any:
                sized.update(node.output)
                if node.op_type in ("Shape", "Size") or fixed.issuperset(node.input):
                    fixed.update(node.output)
            if takes_any and (not rows or _ignores_row_count(node, proven, rows_of)):
                steady.add((node.op_type, node.name))
            else:
                others.add((node.op_type, node.name))
        # onnxruntime renames the nodes that it fuses, which does not matter if all are steady.
        self._steady = steady - others if others else None

    def is_for_any_request(self, error: Exception) -> bool:
        node = _FAILED_NODE.search(str(error))
        return node is not None and (self._steady is None or node.groups() in self._steady)


def _is_steady(node: onnx.NodeProto, fixed: set[str], sized: set[str], *, has_text: bool) -> bool:
    if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or not sized.issuperset(node.input):
        return False
    if node.op_type in _TAKE_ANY_FIRST and not (node.op_type == "Cast" and has_text):
        return fixed.issuperset(node.input[1:])
    return node.op_type in _TAKE_ANY


def _open_sizes(value: onnx.ValueInfoProto) -> list[bool]:
    kind = value.type.tensor_type
    return [dim.dim_value <= 0 for dim in kind.shape.dim] if kind.HasField("shape") else [True]


def _ignores_row_count(
    node: onnx.NodeProto, proven: Mapping[str, Tensor], rows_of: Mapping[str, set[str]]
) -> bool:
    """Whether no other number of rows would mend a failure. `rows_of` has the inputs upstream."""
    if node.output[0] in proven:
        return True
    given = [proven.get(name, Tensor(None)) for name in node.input]
    if any(each.shape is None for each in given):
        return False
    sizes = [size for each in given for size in each.shape or ()]
    if node.op_type in _BROADCAST:
        return all(isinstance(size, int) or size == ROWS for size in sizes)
    if node.op_type != "Reshape" or len(given) != 2 or given[1].elements is None:
        return False
    wanted: list[Any] = list(given[1].elements.flat)
    # Two inputs need not have as many rows as each other, unless an operator has joined them.
    if {-1, 0, None}.intersection(wanted) or rows_of[node.input[1]] - rows_of[node.input[0]]:
        return False
    one_row = product(given[0].shape or ())
    if not isinstance(one_row, Product) or one_row.symbols != ROWS.symbols:
        return False
    if counts := sum(map(row_degree, wanted)):
        return counts == 1
    return all(type(size) is int for size in wanted) and math.prod(wanted) % one_row.factor != 0


def plain_words(error: Exception) -> str:
    return " ".join(_CPP_NOISE.sub("", str(error)[:4000]).split())[:1000].rstrip(".")


def is_device_fault(error: Exception) -> bool:
    """Whether the GPU or the memory failed, rather than an operator refusing its input."""
    return is_out_of_memory(error) or bool(_DEVICE_FAULT.search(str(error)))


def spoils_context(error: Exception) -> bool:
    return bool(_STICKY.search(str(error)))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(str(error)))
