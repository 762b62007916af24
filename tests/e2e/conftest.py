"""Real images, installed by `make install`, on a throwaway node or on E2E_KUBECONFIG's cluster."""

import os
from pathlib import Path

import pytest

from tests.e2e.harness.installation import Installation
from tests.e2e.harness.namespace import Namespace
from tests.support.cluster import Cluster
from tests.support.images import build_images
from tests.support.node import Node

_TO_DESCRIBE = pytest.StashKey[list]()


@pytest.fixture(scope="session")
def installation(tmp_path_factory):
    # Never KUBECONFIG or the current context, which may well be production.
    if kubeconfig := os.environ.get("E2E_KUBECONFIG"):
        cluster = Cluster(Path(kubeconfig).expanduser().resolve(strict=True))
        with Installation.on(cluster, settings={}) as installation:
            yield installation
        return

    if os.geteuid() != 0:
        pytest.exit("A node needs root. Use sudo, or name a cluster with E2E_KUBECONFIG=FILE.", 2)
    # The node cannot reach a package index, so its builds live on the layers of this one.
    builder = build_images()
    with (
        Node.running(tmp_path_factory.mktemp("node")) as node,
        Installation.on(node, settings=builder | node.push_settings) as installation,
    ):
        yield installation


@pytest.fixture
def bare_namespace(installation, request):
    """A new namespace that enforces `restricted`."""
    with Namespace.created(installation) as namespace:
        request.node.stash[_TO_DESCRIBE] = [namespace, installation]
        yield namespace


@pytest.fixture
def namespace(installation, bare_namespace):
    """The same, with Modelet sure to be installed."""
    installation.ensure()
    return bare_namespace


@pytest.fixture
def tensorflow_image(installation):
    installation.ensure_tensorflow()
    return installation.image("tensorflow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The cluster is gone by the time anyone reads a failure, so the report says what was there."""
    report = yield
    if report.failed and report.when != "teardown":
        for part in item.stash.get(_TO_DESCRIBE, []):
            report.sections.append((type(part).__name__, part.describe()))
    return report
