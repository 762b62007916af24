import os
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from modelet.backends.onnx.sessions import PROVIDER, SELF_TEST
from modelet.cgroups import usable_cpus
from modelet.errors import GpuUnavailable
from modelet.loading.versions import manager
from modelet.spec.pod_api import GpuSettings
from tests.support.models import DENSE, HALF_PLUS_TWO

V1 = "4:memory:/other\n2:cpu,cpuacct:/kubepods/pod\n0::/"


@pytest.mark.skipif(sys.platform != "linux", reason="cgroups are Linux's")
@pytest.mark.parametrize(
    ("cgroup", "files", "cores", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 64, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 64, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 64, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64, 64),
        ("0::/", {"cpu.max": "800000 100000"}, 1, 1),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 64, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 64, 4),
        (V1, {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 8, 8),
        ("", {}, 8, 8),
    ],
)
def test_cpus_are_the_smaller_of_quota_and_affinity(
    tmp_path, monkeypatch, cgroup, files, cores, expected
):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **tree}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(cores)))
    assert usable_cpus(tmp_path) == expected


@pytest.fixture
def sessions(monkeypatch):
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
    assert load(HALF_PLUS_TWO, gpu=gpus(fallback=True)).hardware.device == "cpu"
    assert "Running on the CPU" in caplog.text


@pytest.fixture
def claims_cuda(monkeypatch):
    """The CPU build, when asked for CUDA, does what the GPU build does without its libraries."""
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [PROVIDER])


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_quietly_took_the_cpu_is_refused(load, claims_cuda):
    with pytest.raises(GpuUnavailable, match="did not load"):
        load(HALF_PLUS_TWO, gpu=gpus())


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(("inference", "tf32"), [({}, "0"), ({"allowTF32": True}, "1")])
def test_each_gpu_is_asked_for_a_session_with_no_fallback(
    load, claims_cuda, monkeypatch, inference, tf32, request
):
    monkeypatch.setattr(onnxruntime.InferenceSession, "get_providers", lambda _: [PROVIDER])
    sessions = request.getfixturevalue("sessions")
    model = load(HALF_PLUS_TWO, gpu=gpus(2), inference=inference)

    assert (model.hardware.device, model.hardware.workers) == ("cuda", 2)
    assert [providers[0] for _, providers, _ in sessions[-2:]] == [
        (PROVIDER, {"device_id": device, "use_tf32": tf32}) for device in "01"
    ]
    assert all(keywords == {"enable_fallback": 0} for *_, keywords in sessions)


def test_the_gpu_self_test_is_a_model_that_runs():
    model = onnx.parser.parse_model(SELF_TEST).SerializeToString()
    (y,) = onnxruntime.InferenceSession(model).run(None, {"x": np.full((1, 1, 1, 1), 2, "f")})
    assert y.item() == 10
