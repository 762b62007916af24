import pytest

from modelet.backends.onnx.kernels.library import usable_libraries


@pytest.fixture(params=usable_libraries(), ids=lambda path: path.stem)
def library(request):
    """Each build that this processor runs. With none the tests skip, which fails CI."""
    return request.param
