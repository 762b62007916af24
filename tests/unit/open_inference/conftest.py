import pytest

from tests.support.in_process import serve_in_process


@pytest.fixture
def client_of():
    """A client that, like tritonclient, does not ask for compression."""

    def client_of(path, **fields):
        client = serve_in_process(path, **fields)
        del client.headers["Accept-Encoding"]
        return client

    return client_of
