"""What the tests of stores share. Their conftest.py files import it."""

import os
from contextlib import ExitStack

import pytest
import trustme

from modelet.spec import pod_api
from modelet.storage import remote
from tests.support.stores.site import closed_port, running_site

_PREFIXES = ("AWS_", "S3_", "GOOGLE_", "AZURE_", "AZ_", "HF_", "IDENTITY_", "MODELET_")
_UNRELATED_ROOT = trustme.CA().cert_pem.bytes()


@pytest.fixture
def nowhere():
    with closed_port() as host:
        yield host


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch, nowhere):
    """An empty cache, none of the developer's credentials, and no way to a real store or to a
    cloud's metadata service."""
    for name in [name for name in os.environ if name.startswith(_PREFIXES)]:
        monkeypatch.delenv(name)
    for name in ("AWS_ENDPOINT_URL", "GOOGLE_BASE_URL", "AZURE_STORAGE_ENDPOINT", "HF_ENDPOINT"):
        monkeypatch.setenv(name, f"http://{nowhere}")
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", f"https://{nowhere}")
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", f"http://{nowhere}")
    monkeypatch.setenv("AZURE_MSI_ENDPOINT", f"http://{nowhere}/metadata/identity/oauth2/token")
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        monkeypatch.setenv(name, nowhere)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("DOCKER_CONFIG", str(home))
    monkeypatch.setenv("MODELET_CACHE_DIR", str(home / "cache"))
    # Each client would read the system's roots anew, which takes most of a test's time.
    (home / "roots").mkdir()
    (home / "roots/ca.pem").write_bytes(_UNRELATED_ROOT)
    monkeypatch.setenv("SSL_CERT_DIR", str(home / "roots"))
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "roots/ca.pem"))
    monkeypatch.setattr(pod_api, "SECRETS_FOLDER", home / "secrets")
    monkeypatch.setattr(remote, "_RETRY_DELAYS", (0, 0, 0))
    return home / "cache"


@pytest.fixture
def setenv(monkeypatch):
    """None removes a variable."""

    def setenv(**variables):
        for name, value in variables.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, str(value))

    return setenv


@pytest.fixture
def start_site():
    with ExitStack() as stack:
        yield lambda respond, **options: stack.enter_context(running_site(respond, **options))


@pytest.fixture
def authority(tmp_path):
    """A private authority's bundle, and a certificate of its for loopback."""
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    return tmp_path / "ca.crt", ca.issue_cert("127.0.0.1")
