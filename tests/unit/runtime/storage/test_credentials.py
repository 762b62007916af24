import pytest

from modelet.spec import pod_api
from modelet.spec.model import Model
from modelet.storage import withheld_variables
from modelet.storage.stores.buckets.clients import CLOUDS

SECRETS = {
    "s3://b/m": "AWS_SECRET_ACCESS_KEY",
    "gs://b/m": "GOOGLE_APPLICATION_CREDENTIALS",
    "az://b/m": "AZURE_STORAGE_ACCESS_KEY",
    "hf://a/b": "HF_TOKEN",
    "oci://host.io/m": "DOCKER_CONFIG",
}
PLAIN_OPTIONS = {
    *("region", "endpoint", "base_url", "skip_signature"),
    *("account_name", "client_id", "tenant_id"),
}


@pytest.fixture(autouse=True)
def pod_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(pod_api, "SETTINGS_FILE", tmp_path / "settings.json")
    return tmp_path / "settings.json"


def withheld(uri, **fields):
    return withheld_variables(Model.parse({"uri": uri, **fields}))


@pytest.mark.parametrize("uri", SECRETS)
def test_only_the_credentials_of_the_models_own_store_are_withheld(uri):
    assert withheld(uri) & set(SECRETS.values()) == {SECRETS[uri]}


@pytest.mark.parametrize("scheme", CLOUDS)
def test_every_secret_that_a_client_is_given_is_withheld_and_no_plain_setting(scheme):
    names = withheld(f"{scheme}://b/m")

    for option, variables in CLOUDS[scheme].variables.items():
        assert names & set(variables) == (set() if option in PLAIN_OPTIONS else set(variables))


@pytest.mark.parametrize("uri", ["s3", "models/iris", "file:///m", "https://host.io/m.onnx"])
def test_a_model_that_needs_no_login_has_nothing_withheld(uri):
    assert not withheld(uri)


def test_a_model_that_polls_its_store_has_nothing_withheld():
    assert withheld("s3://b/m", versions={"latest": 2})
    assert not withheld("s3://b/m", versions={"pollSeconds": 60})


def test_in_a_pod_the_variables_are_the_adapters_own(pod_settings):
    pod_settings.write_text("{}")

    assert not withheld("s3://b/m")
