"""Runs one cut of an ONNX graph."""

import ctypes
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime

from modelet.backends.onnx.classifiers import class_labels
from modelet.backends.onnx.faults import (
    Faults,
    is_device_fault,
    is_out_of_memory,
    plain_words,
    spoils_context,
)
from modelet.backends.onnx.graph import Graph, value_sized
from modelet.backends.onnx.input_limits import InputLimits, takes_any_row_shape
from modelet.backends.onnx.nan_guard import NanGuard
from modelet.backends.onnx.rows import row_dependence
from modelet.errors import InferenceFailed, InvalidRequest, InvalidSignature
from modelet.model import AnyValuesRefused, Cut, CutInfo, DeviceLost, FailedOnInputs, Interrupt
from modelet.tensors import STRING, Shape, Tensor, TensorSpec, format_shape

_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
_DTYPES: dict[str, np.dtype[Any]] = {
    "tensor(float)": np.dtype(np.float32),
    "tensor(double)": np.dtype(np.float64),
    "tensor(string)": STRING,
    "tensor(bfloat16)": _BFLOAT16,
    **{f"tensor({name})": np.dtype(name) for name in ("bool", "float16")},
    **{f"tensor({u}int{n})": np.dtype(f"{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
}
_REGRESSORS = ("LinearRegressor", "SVMRegressor", "TreeEnsemble", "TreeEnsembleRegressor")


class OnnxRunner:
    def __init__(
        self,
        cut: Cut,
        graph: Graph,
        sessions: Sequence[onnxruntime.InferenceSession],
        results: Sequence[onnxruntime.NodeArg],
        guard: NanGuard | None,
    ) -> None:
        """`graph` is what the sessions run, and `results` its outputs.

        The graph is not kept, as it may hold the weights.
        """
        model = graph.model
        self._guard = guard
        self._limits = InputLimits(model.graph.input) or None
        self._cut = cut
        self._sessions = sessions
        inputs = _specs(cut.inputs, sessions[0].get_inputs(), model.graph.input)
        declared = _specs(cut.outputs, results, model.graph.output)
        outputs = [_corrected(spec, graph) for spec in declared]
        self._fed = (*cut.inputs, *cut.optional)
        self._faults = Faults(model, self._fed)
        self._may_feed_bfloat16 = bool(cut.optional) or any(
            spec.dtype == _BFLOAT16 for spec in inputs
        )
        self._reads_bfloat16 = any(spec.dtype == _BFLOAT16 for spec in outputs)
        if self._reads_bfloat16 and any(spec.dtype == STRING for spec in inputs):
            raise InvalidSignature(
                "onnxruntime cannot give a bfloat16 output for a string input. Export the model "
                "with a cast of that output to float32."
            )
        self._takes_text = bool(cut.optional) or any(spec.dtype == STRING for spec in inputs)
        self._gives_text = any(spec.dtype == STRING for spec in outputs)
        row_inputs = [spec.name for spec in inputs if spec.has_rows]
        unfed = {value.name for value in model.graph.input}.difference(cut.inputs)
        dependence = (
            row_dependence(model, row_inputs=row_inputs, outputs=cut.outputs, unfed=unfed)
            if row_inputs
            else "No input has a first dimension of variable size"
        )
        not_scalars = [spec.name for spec in inputs if spec.shape != ()]
        self.info = CutInfo(
            inputs=inputs,
            outputs=outputs,
            row_dependence=dependence,
            value_sized=value_sized(graph, cut.outputs, not_scalars) if dependence else {},
            defaults=[_default(graph.defaulted[n], graph.weights[n]) for n in cut.optional],
        )

    def run(
        self, tensors: Sequence[Tensor], worker: int, interrupt: Interrupt | None
    ) -> list[Tensor]:
        feeds = dict(zip(self._fed, tensors, strict=False))
        if self._limits:
            self._limits.check(feeds)
        if self._takes_text:
            feeds = {n: _as_text(n, t) if t.dtype == STRING else t for n, t in feeds.items()}
        options = onnxruntime.RunOptions()
        if interrupt:  # onnxruntime looks at this between operators.
            interrupt.when_set(partial(setattr, options, "terminate", True))
        try:
            why_refused = self._guard and self._guard.why_refused(feeds, options)
            results = [] if why_refused else self._run(self._sessions[worker], feeds, options)
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            if spoils_context(error):
                raise DeviceLost(f"The model failed: {plain_words(error)}.") from error
            if is_device_fault(error):
                failure = FailedOnInputs if is_out_of_memory(error) else InferenceFailed
                raise failure(f"The model failed: {plain_words(error)}.") from error
            given = ", ".join(f"{name!r} {format_shape(feeds[name].shape)}" for name in feeds)
            refusal = AnyValuesRefused if self._faults.is_for_any_request(error) else InvalidRequest
            raise refusal(
                f"The model cannot run on these inputs ({given}): {plain_words(error)}."
            ) from error
        if why_refused:
            raise InvalidRequest(why_refused)
        if not self._gives_text:
            return results
        return [_as_bytes(result) if result.dtype == STRING else result for result in results]

    def _run(
        self,
        session: onnxruntime.InferenceSession,
        feeds: dict[str, Tensor],
        options: onnxruntime.RunOptions,
    ) -> list[Tensor]:
        """numpy has no bfloat16 of its own, so onnxruntime carries it only in OrtValues."""
        if self._reads_bfloat16:
            values = {name: _to_value(tensor) for name, tensor in feeds.items()}
            outputs = session.run_with_ort_values(self._cut.outputs, values, options)
            return list(map(_from_value, outputs))
        if self._may_feed_bfloat16:
            feeds = {n: _to_value(t) if t.dtype == _BFLOAT16 else t for n, t in feeds.items()}
        results: list[Tensor] = session.run(self._cut.outputs, feeds, options)
        return results


def is_servable(stored: onnx.TensorProto) -> bool:
    """Whether `_default` can read it."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(stored.data_type)
    return not stored.external_data and dtype in _DTYPES.values()


def _default(declared: onnx.ValueInfoProto, stored: onnx.TensorProto) -> tuple[TensorSpec, Tensor]:
    value = onnx.numpy_helper.to_array(stored)
    kind = declared.type.tensor_type
    shape = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None
        for dim in kind.shape.dim
    )
    spec = TensorSpec(declared.name, value.dtype, shape if kind.HasField("shape") else None)
    return spec, _as_bytes(value) if value.dtype == STRING else value


def _to_value(tensor: Tensor) -> onnxruntime.OrtValue:
    element_type = onnx.helper.np_dtype_to_tensor_dtype(tensor.dtype)
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(
        np.asarray(tensor, order="C"), element_type
    )


def _from_value(value: onnxruntime.OrtValue) -> Tensor:
    """A copy, as the value may be a view of an input that it does not keep alive."""
    if value.element_type() != onnx.TensorProto.BFLOAT16:
        return np.array(value.numpy())
    content = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return np.frombuffer(content, _BFLOAT16).reshape(value.shape())


def _as_text(name: str, strings: Tensor) -> Tensor:
    """Given bytes, onnxruntime would feed the model their repr."""
    texts = np.empty(strings.shape, STRING)
    for position, value in np.ndenumerate(strings):
        try:
            texts[position] = value.decode()
        except UnicodeError as error:
            where = "".join(f"[{step}]" for step in position)
            raise InvalidRequest(
                f"Input {name!r} takes only UTF-8, but got other bytes{where and ' at '}{where}."
            ) from error
    return texts


def _as_bytes(texts: Tensor) -> Tensor:
    return np.array([text.encode() for text in texts.flat], STRING).reshape(texts.shape)


def _specs(
    names: Sequence[str],
    resolved: Sequence[onnxruntime.NodeArg],
    declared: Sequence[onnx.ValueInfoProto],
) -> list[TensorSpec]:
    arguments = {argument.name: argument for argument in resolved}
    # onnxruntime reports a scalar and an unknown rank alike.
    ranked = {value.name for value in declared if value.type.tensor_type.HasField("shape")}
    reshaped = {value.name for value in declared if takes_any_row_shape(value)}
    specs = []
    for name in names:
        argument = arguments[name]
        if argument.type not in _DTYPES:
            raise InvalidSignature(
                f"The node {name!r} is a {argument.type}, but only tensors of floats, integers, "
                "booleans and strings can be served. Name other nodes in orderedInputNodes or "
                "orderedOutputNodes, or export the model with a cast."
            )
        shape: Shape = tuple(n if isinstance(n, int) and n >= 0 else None for n in argument.shape)
        known = bool(shape) or name in ranked
        spec = TensorSpec(name, _DTYPES[argument.type], shape if known else None)
        specs.append(replace(spec, takes_any_row_shape=name in reshaped))
    return specs


def _corrected(spec: TensorSpec, graph: Graph) -> TensorSpec:
    """onnxruntime does not enforce an output's shape. CatBoost declares [N] for [N, 1], some
    XGBoost exports one column for two classes, and skl2onnx one for a forest of several targets."""
    columns = _columns(graph, spec.name)
    if not (columns and spec.shape) or spec.shape[1:] in ((None,), (columns,)):
        return spec
    return replace(spec, shape=(spec.shape[0], columns), misdeclared=spec.shape)


def _columns(graph: Graph, output: str) -> int | None:
    node, name = graph.origin(output, through=("Identity", "Cast"))
    if node and node.op_type in _REGRESSORS:
        return next((each.i for each in node.attribute if each.name in ("n_targets", "targets")), 1)
    if node and node.op_type == "TreeEnsembleClassifier" and name != node.output[0]:
        return len(class_labels(node))
    return None
