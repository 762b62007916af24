"""Real images, installed by `make install`, on a throwaway node or on E2E_KUBECONFIG's cluster.

Several workers run tests on the one cluster, which belongs to pytest's first process.
"""

import os
import pickle
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.e2e.harness.installation import CRD, Installation
from tests.e2e.harness.namespace import Namespace
from tests.e2e.harness.site import site
from tests.e2e.harness.turns import Turns
from tests.support.waiting import eventually

_SHARED = pytest.StashKey[tuple]()
_TO_DESCRIBE = pytest.StashKey[list]()


def pytest_configure(config):
    config.addinivalue_line("markers", "alone: changes what tests share, so none runs beside it")


def pytest_xdist_auto_num_workers():
    """The tests mostly wait, so this many keep two cores busy."""
    return 4


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_collection_modifyitems(items):
    """Those that are alone stay in their order, on one worker, so the uninstall comes last."""
    for item in filter(_is_alone, items):
        item.add_marker(pytest.mark.xdist_group("alone"))
    yield
    # After every other sorting, as all the rest wait for the one that installs.
    items.sort(key=lambda item: (_is_alone(item), not _installs(item)))


def pytest_configure_node(node):
    """xdist's node is a worker."""
    node.workerinput["shared"] = pickle.dumps(_shared(node.config))


def _shared(config) -> tuple[Installation, Path]:
    """The installation and a folder, the same in every process."""
    if hasattr(config, "workerinput"):
        return pickle.loads(config.workerinput["shared"])
    if _SHARED not in config.stash:
        folder = config._tmp_path_factory.mktemp("node")
        stack = ExitStack()
        config.add_cleanup(stack.close)
        config.stash[_SHARED] = stack.enter_context(site(folder)), folder
    return config.stash[_SHARED]


def _is_alone(item) -> bool:
    return item.get_closest_marker("alone") is not None


def _installs(item) -> bool:
    return "first_install" in item.fixturenames


def _variants(session) -> list[str]:
    fixtures = {name for item in session.items for name in item.fixturenames}
    return [each for each in ("tabular", "tensorflow") if f"{each}_image" in fixtures]


@pytest.fixture(scope="session")
def installation(pytestconfig):
    return _shared(pytestconfig)[0]


@pytest.fixture(scope="session")
def _turns(pytestconfig):
    with closing(Turns(_shared(pytestconfig)[1])) as turns:
        yield turns


@pytest.fixture(autouse=True)
def _turn(request, installation, _turns):
    """Installing restarts the operator, so one test does it for them all."""
    if _installs(request.node):
        _turns.take(alone=False)
        request.addfinalizer(_turns.open)  # Even if it fails before it gets to install.
        return
    if any(map(_installs, request.session.items)):
        _turns.wait_until_open()
    _turns.take(alone=_is_alone(request.node))
    with _turns.one_at_a_time():
        installation.ensure(_variants(request.session))
        if _turns.is_first_to("pull"):
            installation.pull(_variants(request.session))
    # `.ci/run` makes the first file once the machine is free, and waits for the second.
    if file := os.environ.get("E2E_WAIT_FOR"):
        eventually(Path(file).exists, timeout=3600)
    if _is_alone(request.node) and (file := os.environ.get("E2E_TOUCH_WHEN_ALONE")):
        Path(file).touch()


@pytest.fixture
def first_install(request, installation, _turns):
    """Installs on a cluster that has never had Modelet. The test that asks for it runs first."""
    assert not installation.cluster.kubectl("get", CRD, "--ignore-not-found").stdout
    installation.ensure(_variants(request.session))
    _turns.open()


@pytest.fixture
def namespace(installation, request):
    """A new namespace that enforces `restricted`."""
    with Namespace.created(installation) as namespace:
        request.node.stash[_TO_DESCRIBE] = [namespace, installation]
        yield namespace


@pytest.fixture
def tensorflow_image(installation):
    """A run that has a test which asks for this installs it at its start."""
    return installation.image("tensorflow")


@pytest.fixture
def tabular_image(installation):
    """As `tensorflow_image`."""
    return installation.image("tabular")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The cluster is gone by the time anyone reads a failure, so the report says what was there."""
    report = yield
    if report.failed and report.when != "teardown":
        for part in item.stash.get(_TO_DESCRIBE, []):
            report.sections.append((type(part).__name__, part.describe()))
    return report
