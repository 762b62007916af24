from contextlib import ExitStack

import pytest

from modelet.spec.files import dump_yaml
from tests.support.models import write_model
from tests.support.server import serving


@pytest.fixture
def start(tmp_path):
    """Start `modelet serve` with these arguments."""
    with ExitStack() as servers:
        yield lambda *arguments, **popen: servers.enter_context(
            serving(tmp_path / "server.log", *arguments, **popen)
        )


@pytest.fixture
def service_file(tmp_path):
    """Write a graph and, beside it, an InferenceService named 'm' that serves it."""

    def write(graph, *, model=None, **spec):
        write_model(tmp_path, graph)
        resource = {
            "apiVersion": "serving.modelet.dev/v1",
            "kind": "InferenceService",
            "metadata": {"name": "m"},
            "spec": {"model": {"uri": "model.onnx", **(model or {})}, **spec},
        }
        (tmp_path / "service.yaml").write_text(dump_yaml([resource]))
        return tmp_path / "service.yaml"

    return write
