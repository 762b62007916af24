"""Starts onnxruntime sessions on the hardware that was asked for, and on no other."""

import math
from pathlib import Path

import onnxruntime

from modelet.backends.onnx.cuda import cuda_provider, require_gpus, require_on_gpu
from modelet.backends.onnx.refusals import explain_refusal
from modelet.errors import ModelLoadFailed
from modelet.model import Hardware

_CPU = "CPUExecutionProvider"
_ONLY_FATAL = 4


def start_sessions(
    model: Path | bytes, *, path: Path, hardware: Hardware, allow_tf32: bool
) -> list[onnxruntime.InferenceSession]:
    """One for each worker. Those on one device are the same, and so share its weights.

    `model` is the file at `path`, or a graph that was made from it.
    """
    if hardware.device == "cpu":
        return [_start(model, path, hardware, [_CPU])] * hardware.workers
    require_gpus(hardware.devices)
    sessions = []
    for device in range(hardware.devices):
        cuda = cuda_provider(device, allow_tf32=allow_tf32)
        sessions.append(_start(model, path, hardware, [cuda, _CPU]))
        require_on_gpu(sessions[-1], device)
    return [sessions[worker % hardware.devices] for worker in range(hardware.workers)]


def _start(
    model: Path | bytes, path: Path, hardware: Hardware, providers: list[object]
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # A run uses its worker's own thread and the session's pool, which has one fewer than this.
    sharing = math.ceil(hardware.workers / hardware.devices)
    options.intra_op_num_threads = 1 + sharing * (hardware.threads_per_worker - 1)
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
        raise ModelLoadFailed(explain_refusal(path.name, error)) from error
