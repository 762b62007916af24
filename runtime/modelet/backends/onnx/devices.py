"""Where a GPU session's operators really run. onnxruntime gives the CPU what CUDA lacks."""

import re
from collections.abc import Iterable

import onnxruntime

from modelet.errors import GpuUnused, listed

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
    """The heavy operators that the GPU never runs. Raises GpuUnused if it is all of them."""
    on_cpu, on_gpu = (_operators(sessions, on_gpu=each) for each in (False, True))
    # One that is on both has a kernel: the CPU keeps a small product of tensors that it holds.
    heavy = sorted(filter(_HEAVY.search, on_cpu - on_gpu))
    if (heavy and not any(map(_HEAVY.search, on_gpu))) or (on_cpu and not on_gpu):
        raise GpuUnused(
            f"onnxruntime leaves this model's {listed(heavy or sorted(on_cpu))} to the CPU, so it "
            "has no work for the GPU."
        )
    return tuple(heavy)
