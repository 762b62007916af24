"""What a model or onnxruntime needs and the machine lacks is said in plain words."""

import ctypes
import re
import sys

import onnx
import onnxruntime
import pytest

from modelet.backends.onnx import open_model, sessions
from modelet.errors import GpuUnavailable, ModelLoadFailed
from modelet.model import Hardware
from tests.support.in_process import serve_in_process
from tests.support.models import HALF_PLUS_TWO, parse, write_model


def load_on_a_gpu(folder):
    backend = open_model(write_model(folder, HALF_PLUS_TWO))
    backend.load([backend.describe().whole], Hardware("cuda", 1, 1))


@pytest.fixture(
    params=[(None, "no NVIDIA driver was found"), (12040, "was found supports CUDA 12.4")],
    ids=["no driver", "an old driver"],
)
def driver(request, monkeypatch):
    """Stands in for the node's driver, and gives the words for it."""
    version, words = request.param

    class Driver:
        def __init__(self, library):
            if version is None:
                raise OSError(f"{library}: cannot open shared object file")

        def cuDriverGetVersion(self, result):
            result._obj.value = version

    monkeypatch.setattr(ctypes, "CDLL", Driver)
    return words


@pytest.fixture
def gpu_wheel_without_cuda(tmp_path, monkeypatch):
    package = tmp_path / "site/onnxruntime"
    (package / "capi").mkdir(parents=True)
    (package / "capi/build_and_package_info.py").write_text("cuda_version = '13.0'")
    (package / "__init__.py").write_text("raise ImportError('libcudart.so.13: cannot open it')")
    monkeypatch.syspath_prepend(package.parent)
    for name in ("onnxruntime", "modelet.backends.onnx.backend", "modelet.backends.onnx.runner"):
        monkeypatch.delitem(sys.modules, name, raising=False)


def test_a_gpu_wheel_that_cannot_be_imported_names_the_cuda_needed_and_found(
    tmp_path, gpu_wheel_without_cuda, driver
):
    with pytest.raises(GpuUnavailable, match=rf"libcudart\.so\.13.*CUDA 13\.0.*{driver}"):
        load_on_a_gpu(tmp_path)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_that_does_not_start_names_the_cuda_needed_and_found(tmp_path, monkeypatch, driver):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [sessions.PROVIDER])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0")
    with pytest.raises(GpuUnavailable, match=rf"CUDA 13\.0.*{driver}"):
        load_on_a_gpu(tmp_path)


def stamped(*, ir_version=9, opset=20, ml_opset=3):
    model = parse(HALF_PLUS_TWO)
    model.ir_version = ir_version
    model.opset_import[0].version, model.opset_import[1].version = opset, ml_opset
    return model


@pytest.mark.parametrize(
    ("field", "has", "setting"),
    [
        ("ir_version", "IR version 99", "model.ir_version = {}"),
        ("opset", "opset 99 of ai.onnx,", "opset_version={}"),
        ("ml_opset", "opset 99 of ai.onnx.ml", 'target_opset={{"ai.onnx.ml": {}}}'),
    ],
)
def test_a_model_that_is_too_new_gets_a_setting_that_makes_it_load(load, field, has, setting):
    with pytest.raises(ModelLoadFailed, match=has) as raised:
        load(stamped(**{field: 99}))

    supported = int(re.search(r"supports up to (\d+)", str(raised.value))[1])
    assert setting.format(supported) in str(raised.value)
    assert load(stamped(**{field: supported})).version == 1


def test_status_says_why_a_version_is_too_new_while_the_old_one_answers(tmp_path):
    write_model(tmp_path / "1", HALF_PLUS_TWO)
    write_model(tmp_path / "2", stamped(opset=onnx.defs.onnx_opset_version() + 1))
    client = serve_in_process(tmp_path)

    new, old = client.get("/status").json()["models"][0]["versions"]

    assert re.search(r"uses opset \d+ .* up to \d+.*opset_version=", new["message"])
    assert (old["state"], client.answer("predict", instances=[[2]])) == ("AVAILABLE", [[3]])


def test_a_missing_locale_is_named_with_the_command_that_installs_it(load):
    lower = 'StringNormalizer<case_change_action = "LOWER", locale = "xx_YY.UTF-8">(x)'
    with pytest.raises(ModelLoadFailed, match=r"locale xx_YY\.UTF-8.*localedef --inputfile xx_YY"):
        load(f"(string[N] x) => (string[N] y) {{ y = {lower} }}")
