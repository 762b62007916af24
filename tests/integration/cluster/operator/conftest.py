"""The real operator, with only the chart's rights, on a real control plane."""

import itertools
from contextlib import ExitStack, closing

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.operator import pod_states
from tests.support.operator.admin_port import admin_port
from tests.support.operator.api import Api, add_node, path_of
from tests.support.operator.namespace import Namespace
from tests.support.operator.process import Operator
from tests.support.operator.proxy import Proxy
from tests.support.paths import CHART
from tests.support.waiting import eventually

_numbers = itertools.count()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Not the shared one: a cluster has room for one release, and these tests add nodes."""
    with ControlPlane.running(tmp_path_factory.mktemp("operator-cluster")) as plane:
        plane.helm("install", "modelet", CHART, "--namespace=system", "--create-namespace")
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield plane


@pytest.fixture(scope="session")
def api(cluster):
    with closing(Api(cluster.kubeconfig)) as api:
        add_node(api, "cpu")
        yield api


@pytest.fixture(scope="session")
def operator(cluster, tmp_path_factory):
    login = cluster.kubeconfig_for("system", "modelet-operator")
    process = Operator(login, tmp_path_factory.mktemp("operator") / "operator.log")
    process.start()
    yield process
    process.stop()


@pytest.fixture
def namespace(cluster, api, operator):
    """Admits only `restricted` pods. A test fails if the operator hits a bug or lacks a right."""
    name = f"test-{next(_numbers)}"
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    api.create(path_of("namespaces"), {"metadata": {"name": name, "labels": labels}})
    eventually(lambda: api.get(path_of("serviceaccounts", name, "default")))
    earlier = operator.log.stat().st_size

    yield Namespace(name, cluster, api)

    for plural in ("inferenceservices", "deployments", "replicasets", "pods"):
        api.delete(path_of(plural, name), gracePeriodSeconds=0)
    # A node that the test named after its namespace would take later tests' GPU pods.
    api.delete(path_of("nodes"), labelSelector=f"kubernetes.io/hostname={name}")
    log = operator.log.read_bytes()[earlier:].decode()
    print(log)
    assert "Traceback" not in log
    assert "system:serviceaccount:" not in log


@pytest.fixture
def start_pod(namespace, operator):
    """Makes the revision's next pod ready, at an address where this test answers for it."""
    with ExitStack() as servers:

        def start(revision, answer, **fetched):
            server = servers.enter_context(admin_port(answer))
            ready = pod_states.ready(None, **fetched)
            namespace.report_next(revision, ready | {"podIP": server.address})
            return server

        yield start
        # The operator must be done with these addresses before the servers let go of them.
        namespace.api.delete(namespace.path("inferenceservices"))
        eventually(lambda: not operator.metric("services") and operator.is_idle())


@pytest.fixture(scope="module")
def _shared_operator_away(operator):
    with operator.stopped():
        yield


@pytest.fixture
def new_operator(_shared_operator_away, cluster, tmp_path_factory):
    """Makes an operator, not yet started, and the proxy that it reaches the API server through."""

    def stop(process):
        if process.process:
            process.stop()
            print(process.log.read_text())

    with ExitStack() as stack:

        def make(login=None):
            folder = tmp_path_factory.mktemp("operator")
            login = login or cluster.kubeconfig_for("system", "modelet-operator")
            proxy = stack.enter_context(Proxy(login, folder).running())
            process = Operator(proxy.kubeconfig, folder / "operator.log")
            stack.callback(stop, process)
            return process, proxy

        yield make
    # One that could not hand over would keep the next test's waiting.
    cluster.kubectl("delete", "leases", "--all", "--namespace=system")
