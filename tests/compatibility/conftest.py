import pytest

from tests.support.release import running_stores


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MODELET_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def downloads(tmp_path, monkeypatch):
    """The URLs that are downloaded from the stores that the release knew."""
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    with running_stores() as (variables, downloads):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield downloads
