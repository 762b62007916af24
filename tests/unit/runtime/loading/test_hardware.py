from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from modelet.backends.onnx.sessions import PROVIDER, SELF_TEST
from modelet.errors import GpuUnavailable
from modelet.loading.versions import manager
from modelet.spec.pod_api import GpuSettings
from modelet.workers.host import HostedModel
from modelet.workers.remote import Remote
from tests.support.models import DENSE, HALF_PLUS_TWO


@pytest.fixture
def in_this_process(monkeypatch):
    """Repeats here what each worker process is told to load, where onnxruntime can be watched."""
    opened, create, call = {}, Remote.create, Remote.call_blocking

    def creating(remote, factory, locate, *arguments):
        opened[remote] = HostedModel(locate(), *arguments)
        create(remote, factory, locate, *arguments)

    def calling(remote, method, *arguments, **keywords):
        if method == "load":
            opened[remote].load(*arguments)
            arguments = (arguments[0], replace(arguments[1], device="cpu"))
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
    assert load(HALF_PLUS_TWO, gpu=gpus(fallback=True)).hardware.device == "cpu"
    assert "Running on the CPU" in caplog.text


@pytest.fixture
def claims_cuda(monkeypatch, in_this_process):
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
