"""Writes an ONNX graph node by node, and its weights to a side file as they come."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper

from modelet.backends.onnx.input_limits import declare_lengths, declare_limits
from modelet.errors import ModelLoadFailed
from modelet.tensors import Tensor

PRODUCER = "modelet"
OPSET = 20
_IR_VERSION = 10
# onnxruntime maps a weight that starts on a page, and copies any other.
_ALIGNMENT = 4096
_BLOCK_ELEMENTS = 2**20
# Those for which onnxruntime has float64 kernels. Its LSTM and GRU are listed there, but fail.
_HAVE_FLOAT64 = frozenset(
    """Abs Add And ArgMax ArgMin Cast Ceil Clip Concat ConstantOfShape Cos Div Equal Exp Expand
    Flatten Floor Gather Gemm Greater GreaterOrEqual Identity Less LessOrEqual Log LogSoftmax MatMul
    Max MaxPool Min Mul Neg Not Or Pad Pow Reciprocal ReduceL1 ReduceL2 ReduceMax ReduceMean
    ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Round Shape Sigmoid Sign Sin Slice
    Softmax Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Unsqueeze Where""".split()  # noqa: SIM905
)

# The name of a value, or a small constant. Integers become int64, others the graph's floats.
Operand = str | float | Sequence[float] | Tensor
# An axis of variable length has a name. None stands for an unknown number of axes.
Dimensions = Sequence[int | str] | None


class _LacksFloat64(BaseException):
    """No Exception, so that it passes a translator's own handlers."""


class GraphWriter:
    def __init__(self, side_file: BinaryIO, float_type: DTypeLike = np.float32) -> None:
        self.float_type = np.dtype(float_type)
        self.graph = onnx.GraphProto(name="modelet")
        self._side_file = side_file
        self._constants: dict[tuple[object, ...], str] = {}
        self._counts = Counter[str]()

    def input(
        self,
        name: str,
        dtype: DTypeLike,
        shape: Dimensions,
        *,
        below: int | None = None,
        longest: int | None = None,
    ) -> str:
        """Its values must be from 0 and `below` that, and its second axis at most `longest`."""
        self.graph.input.append(_declared(name, dtype, shape))
        declare_limits(self.graph.input[-1], below=below, longest=longest)
        return name

    def output(
        self, value: str, name: str, shape: Dimensions, dtype: DTypeLike | None = None
    ) -> str:
        if value != name:
            self.node("Identity", value, name=name)
        self.graph.output.append(_declared(name, dtype or self.float_type, shape))
        return name

    def note(self, text: str) -> None:
        """A sentence for `inspect` and the log, on how the graph differs from its original."""
        line = " ".join(text.split())
        if line not in self.graph.doc_string.splitlines():
            self.graph.doc_string += f"{line}\n"

    def last_size(self, output: str) -> int:
        (declared,) = (each for each in self.graph.output if each.name == output)
        return int(declared.type.tensor_type.shape.dim[-1].dim_value)

    def node(self, operator: str, *inputs: Operand, name: str = "", **attributes: Any) -> str:
        """Returns the name of its result. Give one only to what a user may want to cut at."""
        name = name or self._unused_name(operator)
        self._add(operator, inputs, [name], attributes)
        return name

    def split(self, value: str, parts: int, *, axis: int) -> list[str]:
        names = [self._unused_name("Split") for _ in range(parts)]
        self._add("Split", [value], names, {"axis": axis, "num_outputs": parts})
        return names

    def weight(self, name: str, values: Tensor) -> str:
        """Stores floats of any width as `float_type`, and keeps nothing of them in memory."""
        file = self._side_file
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offset, rows = file.tell(), np.atleast_1d(values)
        step = max(1, _BLOCK_ELEMENTS * len(rows) // max(1, rows.size))
        stored = self.float_type.newbyteorder("<")
        for start in range(0, len(rows), step):
            file.write(np.ascontiguousarray(rows[start : start + step], stored).data)
        tensor = self.graph.initializer.add(
            name=name,
            dims=values.shape,
            data_type=helper.np_dtype_to_tensor_dtype(self.float_type),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": Path(file.name).name, "offset": offset, "length": file.tell() - offset}
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        return name

    def _add(
        self, operator: str, inputs: Sequence[Operand], names: list[str], attributes: dict[str, Any]
    ) -> None:
        if self.float_type == np.float64 and operator not in _HAVE_FLOAT64:
            raise _LacksFloat64(operator)
        operands = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.graph.node.append(helper.make_node(operator, operands, names, names[0], **attributes))

    def _constant(self, value: Operand) -> str:
        array = np.asarray(value)
        array = array.astype(self.float_type) if array.dtype.kind == "f" else array
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = name = self._unused_name("Constant")
            self.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return self._constants[key]

    def _unused_name(self, operator: str) -> str:
        self._counts[operator] += 1
        return f"/{operator}_{self._counts[operator]}"


@contextmanager
def write_graph(target: Path, float_type: DTypeLike = np.float32) -> Iterator[GraphWriter]:
    """Leaves `target` and `<target>.data`, or neither if the block fails."""
    side_path = target.with_name(f"{target.name}.data")
    try:
        with side_path.open("wb") as side_file:
            writer = GraphWriter(side_file, float_type)
            yield writer
        _refuse_no_rows(writer.graph)
        model = helper.make_model(
            writer.graph,
            producer_name=PRODUCER,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        target.write_bytes(model.SerializeToString())
    except BaseException as error:
        for path in (target, side_path):
            if path.is_file():
                path.unlink()
        if isinstance(error, OSError):
            raise ModelLoadFailed(
                f"Cannot write the model's graph to {target.parent}: {error.strerror}. It needs "
                "room for all the weights, as float32."
            ) from error
        raise


def build_graph(target: Path, stored: DTypeLike, build: Callable[[GraphWriter], None]) -> None:
    """Computes in float64 if the weights are `stored` so and onnxruntime can, or else in float32.

    So `build` may be called twice.
    """
    kind, note = np.dtype(stored).newbyteorder("="), ""
    if kind == np.float64:
        try:
            with write_graph(target, kind) as graph:
                return build(graph)
        except _LacksFloat64 as operator:
            note = (
                "The model is float64, but runs in float32, as onnxruntime has no float64 "
                f"{operator}."
            )
    elif kind != np.float32:
        note = f"The model is {kind.name}, and runs in float32."
    with write_graph(target) as graph:
        if note:
            graph.note(note)
        return build(graph)


def _refuse_no_rows(graph: onnx.GraphProto) -> None:
    """Given none, these operators end onnxruntime's process."""
    if any(node.op_type in ("GRU", "LSTM") for node in graph.node):
        for value in graph.input:
            declare_lengths(value, 0, 1, None)


def _declared(name: str, dtype: DTypeLike, shape: Dimensions) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
