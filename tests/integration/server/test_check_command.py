import pytest

from modelet.errors import ModelLoadFailed
from modelet.spec.files import dump_yaml
from tests.support import savedmodels
from tests.support.cli import modelet
from tests.support.resources import a_service


def test_a_saved_model_passes_only_if_its_pod_would_have_tensorflow(tmp_path):
    savedmodels.identity(tmp_path / "model")
    file = tmp_path / "service.yaml"

    file.write_text(dump_yaml([a_service(uri="model")]))
    with pytest.raises(ModelLoadFailed, match="format to SavedModel"):
        modelet("check", file)

    file.write_text(dump_yaml([a_service(uri="model", model={"format": "SavedModel"})]))
    assert "passes" in modelet("check", file).stdout
