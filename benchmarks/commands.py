"""How each server is configured and started, with access logs off and its metrics left on."""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.environments import peer_python
from benchmarks.errors import SetupError
from benchmarks.paths import PEERS, ROOT
from benchmarks.plan import Launch
from benchmarks.wire import HOST
from benchmarks.workloads import PIPELINE, XGBOOST

_MLSERVER_RUNTIMES = {
    XGBOOST: "mlserver_xgboost.XGBoostModel",
    PIPELINE: "mlserver_sklearn.SKLearnModel",
}
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Command:
    arguments: list[str | Path]
    variables: dict[str, str] = field(default_factory=dict)


def prepare(launch: Launch, folder: Path, *, modelet: Path, port: int) -> Command:
    """Writes any configuration into the empty `folder`, which the server is to start in.

    It gets `port` for HTTP, the next for gRPC, and the one after for metrics.
    """
    if launch.server == "modelet":
        return _modelet(launch, folder, modelet, port)
    peers = {"mosec": _mosec, "triton": _triton, "mlserver": _mlserver, "kserve": _kserve}
    command = peers[launch.server](launch, folder, port)
    shared = {
        "PYTHONPATH": str(ROOT),
        "BENCH_MODEL": str(launch.workload.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return Command(command.arguments, shared | command.variables)


def _modelet(launch: Launch, folder: Path, modelet: Path, port: int) -> Command:
    target = launch.workload.path
    if launch.setting.workers:
        inference = {"workers": launch.setting.workers, "threadsPerWorker": 1}
        service = {
            "apiVersion": "serving.modelet.dev/v1",
            "kind": "InferenceService",
            "metadata": {"name": "m"},
            "spec": {"model": {"uri": target.as_uri(), "inference": inference}},
        }
        target = folder / "service.yaml"
        target.write_text(json.dumps(service))
    ports = ["--port", str(port), "--grpc-port", str(port + 1)]
    flags = ["--drain-seconds", "0", *["--allow-pickle"] * (launch.workload is PIPELINE)]
    return Command([modelet, "serve", target, "--name", "m", *ports, *flags])


def _mosec(launch: Launch, folder: Path, port: int) -> Command:
    setting = launch.setting
    flags = [
        f"--address={HOST}",
        f"--port={port}",
        f"--path={tempfile.mkdtemp(dir='/dev/shm')}",  # For its sockets, whose paths must be short.
        "--log-level=warning",
        "--timeout=30000",
    ]
    return Command(
        [peer_python("mosec"), "-m", "benchmarks.peers.mosec_adapter", *flags],
        {"BENCH_BATCH": str(setting.batch), "BENCH_WAIT_MS": str(setting.wait_ms)},
    )


def _triton(launch: Launch, folder: Path, port: int) -> Command:
    packages = PEERS / "triton" / "lib" / f"python{_PYTHON}" / "site-packages"
    triton = packages / "pytriton" / "tritonserver"
    stubs = triton / "python_backend_stubs" / _PYTHON
    if not stubs.exists():
        raise SetupError(
            f"Triton has no backend for Python {_PYTHON}. Leave it out with --servers."
        )
    backend = shutil.copytree(triton / "backends" / "python", folder / "backends" / "python")
    for stub in stubs.iterdir():
        Path(shutil.copy(stub, backend)).chmod(0o755)

    version = folder / "models" / "m" / "1"
    version.mkdir(parents=True)
    (version.parent / "config.pbtxt").write_text(_triton_config(launch))
    # The backend's interpreter takes no notice of PYTHONPATH.
    (version / "model.py").write_text(
        f"import sys\nsys.path[:0] = {[str(ROOT), str(packages)]!r}\n"
        "from benchmarks.peers.triton_adapter import TritonPythonModel\n"
    )
    flags = [
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={folder / 'backends'}",
        *(f"--{service}-address={HOST}" for service in ("http", "grpc", "metrics")),
        f"--http-port={port}",
        f"--grpc-port={port + 1}",
        f"--metrics-port={port + 2}",
        "--http-thread-count=1",  # On one core, its default of 8 is slower.
        "--disable-auto-complete-config",
        "--allow-gpu-metrics=false",
        "--log-info=false",
    ]
    libraries = f"{packages / 'nvidia_pytriton.libs'}:{sys.base_prefix}/lib"
    return Command(
        [triton / "bin" / "tritonserver", *flags],
        {"LD_LIBRARY_PATH": libraries, "PYTHONHOME": sys.base_prefix},
    )


def _triton_config(launch: Launch) -> str:
    workload, setting = launch.workload, launch.setting
    batching = f"dynamic_batching {{ max_queue_delay_microseconds: {setting.wait_ms * 1000} }}"
    return f"""
        backend: "python"
        max_batch_size: {setting.batch}
        input {{ name: "x" data_type: TYPE_{workload.datatype} dims: {list(workload.row_shape)} }}
        output {{ name: "y" data_type: TYPE_FP32 dims: [{workload.output_width}] }}
        instance_group {{ count: 1 kind: KIND_CPU }}
        {batching if setting.batch > 1 else ""}
    """


def _mlserver(launch: Launch, folder: Path, port: int) -> Command:
    server = {
        "debug": False,
        "parallel_workers": 0,  # On one core, a pool of processes only adds copying.
        "gzip_enabled": False,
        "host": HOST,
        "http_port": port,
        "grpc_port": port + 1,
        "metrics_port": port + 2,
    }
    model = {
        "name": "m",
        "implementation": _MLSERVER_RUNTIMES.get(
            launch.workload, "benchmarks.peers.mlserver_adapter.Model"
        ),
        "parameters": {"uri": str(launch.workload.path)},
        "max_batch_size": launch.setting.batch,
        "max_batch_time": launch.setting.wait_ms / 1000,
    }
    (folder / "settings.json").write_text(json.dumps(server))
    (folder / "model-settings.json").write_text(json.dumps(model))
    return Command([peer_python("mlserver").with_name("mlserver"), "start", folder])


def _kserve(launch: Launch, folder: Path, port: int) -> Command:
    flags = [
        f"--http_port={port}",
        f"--grpc_port={port + 1}",
        "--enable_latency_logging=false",
    ]
    return Command([peer_python("kserve"), "-m", "benchmarks.peers.kserve_adapter", *flags])
