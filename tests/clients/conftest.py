"""These run in the clients' environment, started by tests/conformance/."""

import os
from importlib import import_module

import pytest
from tritonclient.utils import np_to_triton_dtype


class Triton:
    """One of tritonclient's two clients, whose modules have the same classes."""

    def __init__(self, transport):
        # Not imported at the top, as kserve's messages clash with those of tritonclient.grpc.
        self.module = import_module(f"tritonclient.{transport}")
        self.client = self.module.InferenceServerClient(os.environ[f"MODELET_{transport.upper()}"])
        self.is_http = transport == "http"

    def infer(self, model, tensors, **options):
        inputs = [
            self.module.InferInput(
                name, list(tensor.shape), np_to_triton_dtype(tensor.dtype)
            ).set_data_from_numpy(tensor)
            for name, tensor in tensors.items()
        ]
        return self.client.infer(model, inputs, **options)

    def document(self, method, *arguments):
        options = {} if self.is_http else {"as_json": True}
        return getattr(self.client, method)(*arguments, **options)


@pytest.fixture(scope="session")
def http():
    triton = Triton("http")
    with triton.client:
        yield triton


@pytest.fixture(scope="session")
def grpc():
    triton = Triton("grpc")
    with triton.client:
        yield triton


@pytest.fixture(scope="session", params=["http", "grpc"])
def triton(request):
    return request.getfixturevalue(request.param)
