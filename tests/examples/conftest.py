from pathlib import Path

import pytest
import sklearn
from PIL import Image


@pytest.fixture
def photos(tmp_path):
    """The two that scikit-learn ships, and an upright part of one."""
    files = sorted((Path(sklearn.__file__).parent / "datasets/images").glob("*.jpg"))
    Image.open(files[0]).crop((50, 0, 283, 427)).save(tmp_path / "upright.png")
    return [*map(str, files), str(tmp_path / "upright.png")]
