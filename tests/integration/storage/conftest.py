import pytest

from tests.support.stores.fixtures import (  # noqa: F401
    authority,
    cache,
    nowhere,
    setenv,
    start_site,
)
from tests.support.stores.hub import hub  # noqa: F401
from tests.support.stores.seaweed import running_seaweed


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    with running_seaweed(tmp_path_factory.mktemp("seaweed")) as seaweed:
        yield seaweed.wait()
