"""Starts onnxruntime sessions on the hardware that was asked for, and on no other."""

import re
from pathlib import Path

import onnxruntime

from modelet.backends.base import Hardware
from modelet.errors import GpuUnavailable, ModelLoadFailed

_CUDA = "CUDAExecutionProvider"
_CPU = "CPUExecutionProvider"
_ONLY_FATAL = 4

_CPP_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : "
    r"|Load model from .*? failed:"
    r"|Exception during initialization: "
    r"|(\S*/)?\w+\.(cc|cpp|cu|h):\d+ "  # A place in the source, then the function's declaration:
    r"((\w+ ){0,3}[\w:<>*&, ]*?\w+::[^(]*\(.*?\)( const)?( \[with .*?\])? )?"
)
_GPU_FAULT = re.compile(r"(CUDA|CUDNN|CUBLAS) failure|CUDA error|cuda.*librar", re.IGNORECASE)


def start_sessions(
    model: Path | bytes, *, path: Path, hardware: Hardware, allow_tf32: bool
) -> list[onnxruntime.InferenceSession]:
    """One for each worker. `model` is the file at `path`, or a graph that was made from it."""
    if hardware.device == "cpu":
        return [_start(model, path, hardware, [_CPU])] * hardware.workers
    _prepare_cuda()
    sessions = []
    for device in range(hardware.workers):
        cuda = (_CUDA, {"device_id": str(device), "use_tf32": str(int(allow_tf32))})
        session = _start(model, path, hardware, [cuda, _CPU])
        # When CUDA's libraries do not load, onnxruntime only warns and takes the CPU.
        if _CUDA not in session.get_providers():
            raise _gpu_unavailable("its CUDA libraries or the NVIDIA driver did not load")
        sessions.append(session)
    return sessions


def plain_words(error: Exception) -> str:
    """onnxruntime's message, without its places in C++ source."""
    return " ".join(_CPP_NOISE.sub("", str(error)).split())[:1000].rstrip(".")


def is_gpu_fault(error: Exception) -> bool:
    return bool(_GPU_FAULT.search(str(error)))


def _start(
    model: Path | bytes, path: Path, hardware: Hardware, providers: list[object]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = hardware.threads_per_worker
    options.inter_op_num_threads = 1
    # Failures reach us as exceptions. Logged as well, each bad request would flood the log.
    options.log_severity_level = _ONLY_FATAL
    # Threads that spin between runs would use up the pod's CPU quota.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if isinstance(model, bytes):
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(path.parent)
        )
    try:
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    except Exception as error:  # onnxruntime's exceptions share no narrower base.
        if hardware.device == "cuda" and is_gpu_fault(error):
            raise _gpu_unavailable(plain_words(error)) from error
        too_new = re.search(r"IR version|official support for domain", str(error))
        raise ModelLoadFailed(
            f"onnxruntime {onnxruntime.__version__} cannot load {path.name}: {plain_words(error)}. "
            + (
                "Export the model with a lower opset and IR version."
                if too_new
                else "Check that the export is valid, and uses only standard operators."
            )
        ) from error


def _prepare_cuda() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise GpuUnavailable(
            "A GPU was asked for, but this onnxruntime is built for the CPU only. Use the CUDA "
            "runtime image, or install onnxruntime-gpu in place of onnxruntime. To run on the CPU, "
            "set spec.gpu.allowCpuFallback, or pass --device cpu."
        )
    onnxruntime.preload_dlls()


def _gpu_unavailable(cause: str) -> GpuUnavailable:
    return GpuUnavailable(
        f"A GPU was asked for, but onnxruntime cannot use it: {cause}. It needs an NVIDIA driver "
        f"for CUDA {onnxruntime.cuda_version}, and as many visible devices as spec.gpu.count. "
        "To run on the CPU, set spec.gpu.allowCpuFallback, or pass --device cpu."
    )
