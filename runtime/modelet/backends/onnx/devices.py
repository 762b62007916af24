"""Where a GPU session's operators really run. onnxruntime gives the CPU what CUDA lacks."""

import re
from collections.abc import Iterable

import onnxruntime

from modelet.errors import GpuUnavailable, listed

PROVIDER = "CUDAExecutionProvider"

# Those that are a model's work. Sums on shapes go to the CPU by design, and cost nothing.
_HEAVY = re.compile(
    "MatMul|Gemm|Conv|Einsum|Attention|LSTM|GRU|RNN|DynamicQuantize"
    "|TreeEnsemble|SVM|Linear(Classifier|Regressor)"
)


def _operators(sessions: Iterable[onnxruntime.InferenceSession], *, on_gpu: bool) -> set[str]:
    return {
        node.op_type
        for session in sessions
        for part in session.get_provider_graph_assignment_info()
        if (part.ep_name == PROVIDER) == on_gpu
        for node in part.get_nodes()
    }


def left_to_cpu(sessions: list[onnxruntime.InferenceSession]) -> tuple[str, ...]:
    """The heavy operators that the GPU does not run. Raises GpuUnavailable if it is all of them."""
    on_cpu, on_gpu = (_operators(sessions, on_gpu=each) for each in (False, True))
    heavy = sorted(filter(_HEAVY.search, on_cpu))
    if (heavy and not any(map(_HEAVY.search, on_gpu))) or (on_cpu and not on_gpu):
        raise GpuUnavailable(
            "A GPU was asked for, but onnxruntime has no CUDA kernel for this model's "
            f"{listed(heavy or sorted(on_cpu))}, so the device would stand idle. Remove spec.gpu."
        )
    return tuple(heavy)
