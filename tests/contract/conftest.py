import shutil

import pytest

from modelet.formats import FORMATS
from modelet.spec.formats import SUPPORT, FormatSupport
from tests.support.formats import MADE_UP, SAMPLES
from tests.support.paths import ROOT
from tests.support.stores.fixtures import cache, nowhere, setenv, start_site  # noqa: F401
from tests.support.stores.hub import hub  # noqa: F401


# A Python model is not known by its files, so tests/unit/runtime/test_python_backend.py has it.
@pytest.fixture(params=[name for name in [*FORMATS, *MADE_UP] if name != "Python"])
def name(request, monkeypatch):
    """Each format of the table, and each made-up one, registered as a real one would be."""
    if request.param in MADE_UP:
        monkeypatch.setenv("PYTHONPATH", str(ROOT))  # For the worker process that imports it.
        monkeypatch.setitem(FORMATS, request.param, MADE_UP[request.param])
        monkeypatch.setitem(SUPPORT, request.param, FormatSupport(image=None, can_use_gpu=True))
    return request.param


@pytest.fixture(scope="session")
def builds(tmp_path_factory):
    return tmp_path_factory.mktemp("builds")


@pytest.fixture(autouse=True)
def shared_builds(cache, builds):  # noqa: F811
    """A sample is built once for each layout, and not for each test."""
    (cache / "v1").mkdir(parents=True)
    (cache / "v1/builds").symlink_to(builds)


@pytest.fixture
def sample(name):
    assert name in SAMPLES, f"Add a sample of {name} to tests/support/formats.py."
    return SAMPLES[name]


@pytest.fixture(scope="session")
def written():
    return {}


@pytest.fixture
def write(sample, name, written, tmp_path_factory):
    """Copies the sample into a folder, and gives the model's file or folder."""
    if name not in written:
        folder = tmp_path_factory.mktemp(name)
        written[name] = folder, sample.write(folder).relative_to(folder)
    original, model = written[name]
    return lambda folder: shutil.copytree(original, folder) / model
