"""Starts onnxruntime sessions on the hardware that was asked for, and on no other."""

import math
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from modelet.backends.onnx.devices import PROVIDER
from modelet.backends.onnx.driver import found_driver
from modelet.backends.onnx.faults import is_device_fault, plain_words
from modelet.backends.onnx.kernels.fusion import Fused
from modelet.backends.onnx.kernels.library import LIBRARY
from modelet.errors import GpuUnavailable, ModelLoadFailed
from modelet.model import Hardware

_CPU = "CPUExecutionProvider"
_ONLY_FATAL = 4
ONE_THREAD = Hardware("cpu", workers=1, threads_per_worker=1)

# Uses cuDNN, cuBLAS and a plain kernel, each of which loads only when first needed.
SELF_TEST = """
<ir_version: 8, opset_import: ["": 17]>
self_test (float[1, 1, 1, 1] x) => (float[1, 1, 1, 1] y) {
    convolved = Conv(x, x)
    multiplied = MatMul(convolved, x)
    y = Add(multiplied, x)
}
"""


def start_sessions(
    model: Path | bytes | Fused, *, path: Path, hardware: Hardware
) -> list[onnxruntime.InferenceSession]:
    """One for each worker. Those on one device are the same, and so share its weights.

    `model` is the file at `path`, or a graph that was made from it.
    """
    if hardware.device == "cpu":
        return [_start(model, path, hardware, [_CPU])] * hardware.workers
    require_gpus(hardware.devices)
    sessions = []
    for device in range(hardware.devices):
        cuda = cuda_provider(device, allow_tf32=hardware.allow_tf32)
        sessions.append(_start(model, path, hardware, [cuda, _CPU]))
        require_on_gpu(sessions[-1], device)
    return [sessions[worker % hardware.devices] for worker in range(hardware.workers)]


def _start(
    model: Path | bytes | Fused, path: Path, hardware: Hardware, providers: list[object]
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
    if hardware.device != "cpu":
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if not isinstance(model, Path):
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", str(path.parent)
        )
    try:
        if isinstance(model, Fused):
            return _start_fused(model, options, providers)
        return onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    except Exception as error:  # onnxruntime's exceptions share no narrower base.
        raise ModelLoadFailed(_explain_refusal(path.name, error)) from error


def _start_fused(
    fused: Fused, options: onnxruntime.SessionOptions, providers: list[object]
) -> onnxruntime.InferenceSession:
    options.register_custom_ops_library(str(LIBRARY))
    # In the graph's own order, as each product fetches the weights of the one that follows there.
    options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
    if contents := list(fused.weights.values()):
        options.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
        options.add_external_initializers_from_files_in_memory(
            list(fused.weights), contents, list(map(len, contents))
        )
    session = onnxruntime.InferenceSession(fused.model, options, providers, enable_fallback=0)
    session.borrowed_weights = contents  # They must live as long as it does.
    return session


def _explain_refusal(filename: str, error: Exception) -> str:
    """Why onnxruntime refused a model, and what to change."""
    runtime, text = f"onnxruntime {onnxruntime.__version__}", str(error)
    if found := re.search(r"IR version: (\d+), max supported IR version: (\d+)", text):
        version, newest = found.groups()
        return (
            f"{filename} has IR version {version}, and {runtime} supports up to {newest}. Export "
            f"it with a lower opset and IR version: set `model.ir_version = {newest}` before "
            f"`onnx.save`, or pass `ir_version={newest}` to `make_model`."
        )
    if found := re.search(r"Opset (\d+) is .* for domain (\S+) is till opset (\d+)", text):
        version, domain, newest = found.groups()
        return (
            f"{filename} uses opset {version} of {domain}, and {runtime} supports up to {newest}. "
            f"Export it with a lower opset: {_opset_settings(domain, newest)}."
        )
    if found := re.search("Failed to construct locale with name:([^:]*)", text):
        return (
            f"{filename} changes the case of text, which needs the locale {found[1]}, and that is "
            "not installed. On Debian or Ubuntu, install the package locales, and run "
            f"`localedef --inputfile {found[1].partition('.')[0]} --charmap UTF-8 {found[1]}`. "
            "Modelet's images have en_US.UTF-8."
        )
    remedy = (
        "The model may need more memory than this pod or GPU has."
        if is_device_fault(error)
        else "Check that the export is valid, and uses only standard operators."
    )
    return f"{runtime} cannot load {filename}: {plain_words(error)}. {remedy}"


def _opset_settings(domain: str, newest: str) -> str:
    if domain != "ai.onnx":
        return (
            f'`target_opset={{"{domain}": {newest}}}` in skl2onnx, or `opset_imports` in '
            "`make_model`"
        )
    return (
        f"`opset_version={newest}` in `torch.onnx.export`, `target_opset={newest}` in skl2onnx, "
        f"`--opset {newest}` in tf2onnx and optimum-cli, or `opset_imports` in `make_model`"
    )


def cuda_provider(device: int, *, allow_tf32: bool) -> tuple[str, dict[str, str]]:
    return PROVIDER, {
        "device_id": str(device),
        "use_tf32": str(int(allow_tf32)),
        # The default searches long at each change of shape, and so at nearly every batch.
        "cudnn_conv_algo_search": "HEURISTIC",
    }


def require_gpus(count: int) -> None:
    """Proves that a GPU works before a model is put on it."""
    if PROVIDER not in onnxruntime.get_available_providers():
        raise GpuUnavailable(
            "A GPU was asked for, but this onnxruntime is built for the CPU only. Use the CUDA "
            "runtime image, or install onnxruntime-gpu in place of onnxruntime."
        )
    onnxruntime.preload_dlls()
    model = onnx.parser.parse_model(SELF_TEST).SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for device in range(count):
        providers = [cuda_provider(device, allow_tf32=False)]
        try:
            session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
            session.run(None, {"x": np.ones((1, 1, 1, 1), np.float32)})
        except Exception as error:  # onnxruntime's exceptions share no narrower base.
            raise _unusable(device, plain_words(error)) from error
        require_on_gpu(session, device)


def require_on_gpu(session: onnxruntime.InferenceSession, device: int) -> None:
    """When CUDA's libraries do not load, onnxruntime only warns, and takes the CPU."""
    if PROVIDER not in session.get_providers():
        raise _unusable(device, "the CUDA libraries or the NVIDIA driver did not load")


def _unusable(device: int, cause: str) -> GpuUnavailable:
    if "no kernel image" in cause:
        remedy = (
            f"onnxruntime {onnxruntime.__version__} is not built for this kind of GPU, as with a "
            "B200 or a V100. Ask for another in spec.gpu.products, or set spec.runtime.image to "
            "one that is built for it."
        )
    else:
        remedy = (
            f"The node needs an NVIDIA driver for CUDA {onnxruntime.cuda_version}, and "
            f"{found_driver()}. On GKE, give the node pool gpu-driver-version=latest. For a "
            "container to see the driver may take a runtimeClassName."
        )
    return GpuUnavailable(
        f"A GPU was asked for, but device {device} cannot be used: {cause}. {remedy}"
    )
