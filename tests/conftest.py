import gc
import os
import sys

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.skips import fail_if_skipped
from tests.support.stores.site import closed_port

# onnxruntime starts a telemetry client on import. Processes that tests start inherit this.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# By default, kubectl, Kubernetes' servers and the tests themselves spend a good part of their CPU
# time on looking for garbage.
os.environ.setdefault("GOGC", "400")
gc.set_threshold(10_000)

# The tests of each folder share a fixture that is slow to start, so one worker runs them all.
_TOGETHER = (
    "tests/conformance/tensorflow_serving",
    "tests/integration/activator",
    "tests/integration/server/pages",
    "tests/integration/storage",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, but for end-to-end tests. The long ones start first."""
    groups = {}
    for item in items:
        file = item.nodeid.partition("::")[0]
        if not file.startswith("tests/e2e/"):
            groups[item] = next(filter(file.startswith, _TOGETHER), file)
            item.add_marker(pytest.mark.xdist_group(groups[item]))
    items.sort(
        key=lambda item: not (groups.get(item) in _TOGETHER or item.get_closest_marker("long"))
    )


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.fixture(scope="session", autouse=True)
def _cache_of_downloads(tmp_path_factory):
    """Never the user's own."""
    os.environ["MODELET_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _model_hub(request):
    """It is out of reach unless the run has a test that is marked for it."""
    with closed_port() as nowhere:
        if not any(item.get_closest_marker("hub") for item in request.session.items):
            os.environ["HF_ENDPOINT"] = f"http://{nowhere}"
        yield


@pytest.fixture(scope="module", autouse=True)
def _models_end_with_their_file():
    """A model stays in its worker process until it is closed, which tests seldom do."""

    def loaded():
        pool = sys.modules.get("modelet.workers.pool")
        return set(pool.WORKERS.remotes() if pool else ())

    earlier = loaded()
    yield
    for remote in loaded() - earlier:
        remote.close()


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """Even an idle one takes CPU, so it ends with the file that asked for it."""
    with ControlPlane.running(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane
