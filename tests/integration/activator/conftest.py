from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.activator.feed import feeding
from tests.support.activator.process import activating
from tests.support.activator.slices import EXPOSED_AT, pod_slice
from tests.support.models import constant
from tests.support.pods import free_ports, pod
from tests.support.waiting import eventually


class Pods:
    """`one` and `two` serve 'm', and add their names to x. `other` is another service's.

    `two` has an embedding model too.
    """

    def __init__(self, folders, running):
        ports = free_ports()
        self.ports = (ports["HTTP_PORT"], ports["GRPC_PORT"])

        def start(number, **settings):
            folder, host = folders.mktemp("pod"), f"127.0.7.{number}"
            started = pod(folder, host, ports, constant(number), model={"name": "m"}, **settings)
            return running.enter_context(started)

        self.one, self.two = start(1, exposedAt=EXPOSED_AT), start(2, embeds=True)
        self.other = start(100, name="other")

    def slice(self, *pods, **options):
        """A pod may also be a bare address."""
        return pod_slice([getattr(each, "host", each) for each in pods], self.ports, **options)


@pytest.fixture(scope="session")
def pods(tmp_path_factory):
    with ExitStack() as running:
        yield Pods(tmp_path_factory, running)


@pytest.fixture
def feed(tmp_path):
    with feeding(tmp_path / "account") as feed:
        yield feed


@pytest.fixture
def background():
    with ThreadPoolExecutor(16) as threads:
        yield threads.submit


@pytest.fixture
def start(tmp_path, feed, background):
    """Start an activator that finds these slices, and wait for the ports of so many `services`."""
    with ExitStack() as running:

        def start(*slices, flags=(), services=1):
            feed.put(*slices)
            started = activating(tmp_path / "activator.log", feed.port, feed.account, *flags)
            activator = running.enter_context(started)
            eventually(lambda: len(activator.demand().services) == services, interval=0.02)
            return activator

        yield start
