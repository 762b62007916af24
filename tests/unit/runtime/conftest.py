import pytest

from tests.support.in_process import manage, serve_in_process
from tests.support.models import write_model


@pytest.fixture
def load(tmp_path):
    """Load a graph under the name 'm', with these fields of spec.model."""

    def load(graph, **fields):
        return manage(write_model(tmp_path, graph), **fields).catalog.first

    return load


@pytest.fixture
def serve(tmp_path):
    def serve(graph, **fields):
        return serve_in_process(write_model(tmp_path, graph), **fields)

    return serve
