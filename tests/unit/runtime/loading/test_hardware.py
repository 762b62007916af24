import ctypes.util
import warnings
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest

from modelet.backends.onnx.devices import PROVIDER
from modelet.backends.onnx.sessions import SELF_TEST
from modelet.errors import GpuUnavailable
from modelet.loading.versions import manager
from modelet.server.status import status_document
from modelet.spec.pod_api import GpuSettings
from modelet.workers.host import HostedModel
from modelet.workers.remote import Remote
from tests.support.in_process import sources_at
from tests.support.models import DENSE, HALF_PLUS_TWO, write_model


@pytest.fixture
def in_this_process(monkeypatch):
    """Repeats here what each worker process is told to load, where onnxruntime can be watched."""
    opened, create, call = {}, Remote.create, Remote.call_blocking

    def creating(remote, factory, locate, *arguments):
        opened[remote] = HostedModel(locate(), *arguments)
        create(remote, factory, locate, *arguments)

    def calling(remote, method, *arguments, **keywords):
        if method == "load":
            as_asked = opened[remote].load(*arguments)
            call(remote, method, arguments[0], replace(arguments[1], device="cpu"), **keywords)
            return as_asked
        return call(remote, method, *arguments, **keywords)

    monkeypatch.setattr(Remote, "create", creating)
    monkeypatch.setattr(Remote, "call_blocking", calling)


@pytest.fixture
def sessions(monkeypatch, in_this_process):
    """The options and providers of each session that is started."""
    started, real = [], onnxruntime.InferenceSession

    def start(model, options, providers, **keywords):
        started.append((options, providers, keywords))
        return real(model, options, providers, **keywords)

    monkeypatch.setattr(onnxruntime, "InferenceSession", start)
    return started


def test_the_session_gets_that_many_threads_and_status_says_so(serve, sessions, monkeypatch):
    monkeypatch.setattr(manager, "usable_cpus", lambda: 3)
    (model,) = serve(DENSE).get("/status").json()["models"][0]["versions"]
    assert (model["workers"], model["threadsPerWorker"]) == (1, 3)
    assert [options.intra_op_num_threads for options, *_ in sessions] == [3]


def test_workers_share_one_session_and_so_its_weights(load, sessions):
    assert load(DENSE, inference={"workers": 4}).hardware.workers == 4
    assert len(sessions) == 1


def test_signatures_share_one_session(load, sessions):
    load(HALF_PLUS_TWO, signatures=[{"name": "inner", "outputs": [{"name": "halved"}]}])
    assert len(sessions) == 1


def gpus(count=1, *, fallback=False):
    return GpuSettings(count=count, allowCpuFallback=fallback)


def test_the_cpu_build_refuses_a_gpu_service(load):
    with pytest.raises(GpuUnavailable, match=r"CPU only.*allowCpuFallback"):
        load(HALF_PLUS_TWO, gpu=gpus())


def test_the_cpu_is_taken_on_request_and_said_so(load, caplog):
    hardware = load(HALF_PLUS_TWO, gpu=gpus(fallback=True)).hardware
    assert hardware.device == "cpu" and "built for the CPU only" in hardware.cpu_fallback
    assert "Running on the CPU" in caplog.text


@pytest.fixture
def claims_cuda(monkeypatch, in_this_process):
    """The CPU build, when asked for CUDA, does what the GPU build does without its libraries."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [PROVIDER])


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_quietly_took_the_cpu_is_refused(load, claims_cuda):
    with pytest.raises(GpuUnavailable, match="did not load"):
        load(HALF_PLUS_TWO, gpu=gpus())


@pytest.fixture
def seems_cuda(claims_cuda, monkeypatch):
    """The real record of a session's nodes, dealt out as the GPU build has kernels for them."""
    lacking = ("TreeEnsemble", "LinearClassifier", "DynamicQuantizeLinear", "ConvInteger", "Shape")
    record = onnxruntime.InferenceSession.get_provider_graph_assignment_info

    def dealt_out(session):
        return [
            SimpleNamespace(
                ep_name=part.ep_name
                if node.op_type.startswith(lacking) or node.name == "small"
                else PROVIDER,
                get_nodes=lambda node=node: [node],
            )
            for part in record(session)
            for node in part.get_nodes()
        ]

    session = onnxruntime.InferenceSession
    monkeypatch.setattr(session, "get_providers", lambda _: [PROVIDER])
    monkeypatch.setattr(session, "get_provider_graph_assignment_info", dealt_out)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Specified provider")
        yield


@pytest.mark.parametrize(("inference", "tf32"), [({}, "0"), ({"allowTF32": True}, "1")])
def test_each_gpu_is_asked_for_a_session_with_no_fallback_and_no_long_search(
    load, seems_cuda, sessions, inference, tf32
):
    model = load(HALF_PLUS_TWO, gpu=gpus(2), inference=inference)

    assert (model.hardware.device, model.hardware.workers) == ("cuda", 2)
    assert model.hardware.cpu_fallback is None
    assert [providers[0] for _, providers, _ in sessions[-2:]] == [
        (PROVIDER, {"device_id": device, "use_tf32": tf32, "cudnn_conv_algo_search": "HEURISTIC"})
        for device in "01"
    ]
    assert all(keywords == {"enable_fallback": 0} for *_, keywords in sessions)


TREE = """(float[N, 1] x) => (float[N, 1] y) {
    doubled = Add(x, x)
    y = ai.onnx.ml.TreeEnsembleRegressor<
        n_targets = 1, nodes_treeids = [0], nodes_nodeids = [0], nodes_featureids = [0],
        nodes_modes = ["LEAF"], nodes_values = [0.0], nodes_truenodeids = [0],
        nodes_falsenodeids = [0], target_treeids = [0], target_nodeids = [0], target_ids = [0],
        target_weights = [7.0]
    >(doubled)
}"""
PARTLY_QUANTISED = """(float[N, 1, 1, 1] x) => (float[N, 1, 1, 1] y) <uint8[1, 1, 1, 1] w = {2}> {
    small, scale, zero = DynamicQuantizeLinear(x)
    sums = ConvInteger(small, w)
    floats = Cast<to = 1>(sums)
    y = MatMul(floats, x)
}"""


def test_a_model_that_would_leave_the_gpu_idle_is_refused_or_said_to_be_on_the_cpu(
    load, seems_cuda
):
    with pytest.raises(GpuUnavailable, match=r"TreeEnsembleRegressor.*remove spec.gpu"):
        load(TREE, gpu=gpus())

    hardware = load(TREE, gpu=gpus(fallback=True)).hardware
    assert hardware.device == "cpu" and "TreeEnsembleRegressor" in hardware.cpu_fallback


def test_status_names_the_heavy_operators_that_the_cpu_runs_beside_the_gpu(tmp_path, seems_cuda):
    loader = manager.ModelManager(gpu=gpus())
    loader.apply(sources_at(write_model(tmp_path, PARTLY_QUANTISED)))

    (model,) = status_document(loader.catalog, None)["models"][0]["versions"]
    assert model["device"] == "cuda"
    assert "leaves 'ConvInteger', 'DynamicQuantizeLinear' to the CPU" in model["cpuFallback"]


def test_a_model_with_no_work_for_the_gpu_is_served_beside_one_that_has(tmp_path, seems_cuda):
    for name, graph in (("net", DENSE), ("tree", TREE)):
        (tmp_path / name / "1").mkdir(parents=True)
        write_model(tmp_path / name / "1", graph)
    loader = manager.ModelManager(gpu=gpus())
    loader.apply(sources_at(tmp_path))

    net, tree = (each["versions"][0] for each in status_document(loader.catalog, None)["models"])
    assert (net["device"], net["cpuFallback"], tree["device"]) == ("cuda", None, "cpu")
    assert "TreeEnsembleRegressor" in tree["cpuFallback"]


def test_a_gpu_that_does_not_work_is_refused_for_several_models_too(tmp_path):
    for name in "ab":
        (tmp_path / name / "1").mkdir(parents=True)
        write_model(tmp_path / name / "1", DENSE)

    with pytest.raises(GpuUnavailable, match="built for the CPU only"):
        manager.ModelManager(gpu=gpus()).apply(sources_at(tmp_path))


@pytest.mark.skipif(bool(ctypes.util.find_library("cuda")), reason="There is a driver.")
def test_a_python_model_is_not_said_to_be_on_a_gpu_that_it_cannot_see(tmp_path):
    code = "import modelet\nclass M(modelet.Model):\n def predict(self, items): return items"
    (tmp_path / "echo.py").write_text(code)
    sources = sources_at(tmp_path, entrypoint="echo:M")
    with pytest.raises(GpuUnavailable, match="no NVIDIA driver"):
        manager.ModelManager(gpu=gpus()).apply(sources)

    loader = manager.ModelManager(gpu=gpus(fallback=True))
    loader.apply(sources)
    (model,) = status_document(loader.catalog, None)["models"][0]["versions"]
    assert model["device"] == "cpu" and "no NVIDIA driver" in model["cpuFallback"]


def test_a_small_product_that_the_cpu_keeps_is_no_fallback(load, seems_cuda):
    graph = "(float[N, 2, 2] x) => (float[N, 2, 2] y) { [small] s = MatMul(x, x) y = MatMul(s, x) }"

    assert load(graph, gpu=gpus()).hardware.cpu_fallback is None


def test_sums_on_shapes_are_no_fallback(load, seems_cuda):
    graph = "(float[N, 2, 2] x) => (float[N, 2, 2] y, int64[3] s) { y = MatMul(x, x) s = Shape(x) }"

    assert load(graph, gpu=gpus()).hardware.cpu_fallback is None


@pytest.mark.parametrize(
    ("failure", "remedy"),
    [
        ("209: no kernel image is available for execution on the device", "not built for this"),
        ("35: CUDA driver version is insufficient", "gpu-driver-version=latest"),
    ],
)
def test_a_failed_self_test_tells_an_unfit_gpu_from_an_old_driver(
    load, seems_cuda, monkeypatch, failure, remedy
):
    failing = Mock(side_effect=RuntimeError(f"CUDA failure {failure} ; GPU=0"))
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", failing)

    with pytest.raises(GpuUnavailable, match=remedy) as raised:
        load(HALF_PLUS_TWO, gpu=gpus())
    assert ("driver" in str(raised.value)) == ("driver" in failure)


def test_the_gpu_self_test_is_a_model_that_runs():
    model = onnx.parser.parse_model(SELF_TEST).SerializeToString()
    (y,) = onnxruntime.InferenceSession(model).run(None, {"x": np.full((1, 1, 1, 1), 2, "f")})
    assert y.item() == 10
