import sys

import pytest

from modelet.backends.onnx.kernels.library import LIBRARY, has_avx512
from tests.support.skips import skip_as_forbidden


@pytest.fixture(autouse=True)
def runnable_kernels(monkeypatch):
    if sys.platform != "linux" or not has_avx512():
        skip_as_forbidden("AVX-512")
    if not LIBRARY.is_file():
        pytest.skip("The kernels are not compiled. Install gcc, and then Modelet again.")
    monkeypatch.delenv("MODELET_STANDARD_KERNELS", raising=False)
