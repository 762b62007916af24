"""`~/.aws`, against a store that says who signed each request, and for which region."""

import json
import re
from pathlib import Path

import pytest

from modelet.spec import InferenceService
from modelet.spec.model import Model
from modelet.storage.stores.buckets.bucket import Bucket
from modelet.storage.stores.buckets.clients import host_of
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from tests.support.resources import a_service
from tests.support.stores.fetching import fetch, refusal, write_files
from tests.support.stores.site import Reply
from tests.support.waiting import eventually

DEFAULTS = PodDefaults(cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="d")
URI = "s3://models/m.onnx"
SOURCE = Model.parse({"uri": URI}).source
KEYS = "aws_access_key_id = {}\naws_secret_access_key = hunter2%\n"
SSO = "[default]\nsso_session = work\n"


@pytest.fixture
def store(start_site, setenv):
    headers = {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "ETag": '"1"'}
    site = start_site(lambda _: Reply(200, b"graph", headers))
    setenv(AWS_ENDPOINT_URL=site.url)
    return site


def signer(store):
    """The key and the region of the last request."""
    header = store.requests[-1].headers["Authorization"]
    return re.search(r"Credential=(\w+)/\d+/([-\w]+)/", header).groups()


def configure(**files):
    write_files(Path.home() / ".aws", {name: text.encode() for name, text in files.items()})


@pytest.fixture
def program(tmp_path, setenv):
    """The only one on the PATH."""

    def program(name, script):
        write_files(tmp_path, {name: f"#!/bin/sh\n{script}".encode()})
        (tmp_path / name).chmod(0o755)

    setenv(PATH=tmp_path)
    return program


def printing(key, **more):
    found = {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "hunter2", **more}
    return f"echo '{json.dumps(found)}'"


def test_the_default_profile_gives_way_to_a_named_one_and_that_to_variables(store, setenv):
    configure(
        credentials=f"[default]\n{KEYS.format('first')}[ml]\n{KEYS.format('second')}",
        config=f"[default]\nregion = eu-west-1\n[profile ml]\nregion = eu-north-1\n{KEYS}",
    )
    fetch(URI)
    assert signer(store) == ("first", "eu-west-1")

    setenv(AWS_PROFILE="ml")
    fetch(URI)
    assert signer(store) == ("second", "eu-north-1")

    setenv(AWS_ACCESS_KEY_ID="third", AWS_SECRET_ACCESS_KEY="x", AWS_REGION="us-west-2")
    fetch(URI)
    assert signer(store) == ("third", "us-west-2")


def test_the_older_variable_names_a_profile_too(store, setenv):
    configure(credentials=f"[default]\n{KEYS.format('first')}[ml]\n{KEYS.format('second')}")
    setenv(AWS_DEFAULT_PROFILE="ml")
    fetch(URI)

    assert signer(store)[0] == "second"


def test_a_mistyped_profile_is_refused_although_variables_have_the_keys(store, setenv):
    setenv(AWS_PROFILE="mino", AWS_ACCESS_KEY_ID="key", AWS_SECRET_ACCESS_KEY="x")
    fetch(URI)  # As in a container that got the variables and no files.

    configure(config=f"[profile minio]\nendpoint_url = {store.url}")
    assert "AWS_PROFILE names 'mino'" in refusal("AccessDenied", URI)


def test_a_file_that_cannot_be_read_is_not_passed_over(store, monkeypatch):
    configure(config=f"[default]\n{KEYS.format('other')}", credentials="")
    read = Path.read_text

    def as_another_user(path, *arguments, **keywords):  # No mode would stop root.
        if path.name == "credentials":
            raise PermissionError(13, "Permission denied")
        return read(path, *arguments, **keywords)

    monkeypatch.setattr(Path, "read_text", as_another_user)

    assert "credentials: Permission denied" in refusal("AccessDenied", URI) and not store.requests


def test_a_profiles_endpoint_is_ignored_on_request(setenv, nowhere):
    configure(config=f"[default]\nendpoint_url = http://{nowhere}")
    setenv(AWS_ENDPOINT_URL=None, AWS_IGNORE_CONFIGURED_ENDPOINT_URLS="true")

    assert host_of(SOURCE) == "S3"


def test_a_public_bucket_needs_no_login_to_a_profile(store, setenv, program):
    configure(config=SSO)
    setenv(AWS_SKIP_SIGNATURE="true")

    assert fetch(URI).model.read_bytes() == b"graph"


@pytest.mark.parametrize(
    "setting",
    [
        "endpoint_url = {url}",
        "endpoint_url = http://{other}\nservices = s\n[services s]\ns3 =\n  endpoint_url = {url}",
    ],
)
def test_a_profile_in_another_file_names_its_own_server(store, setenv, nowhere, tmp_path, setting):
    text = f"[default]\n{KEYS.format('key')}{setting.format(url=store.url, other=nowhere)}"
    write_files(tmp_path, {"aws": text.encode()})
    setenv(AWS_ENDPOINT_URL=None, AWS_CONFIG_FILE=tmp_path / "aws")

    assert host_of(SOURCE) == f"S3 at {store.host}"  # First, or a fault would send it to Amazon.
    assert fetch(URI).model.read_bytes() == b"graph"


def test_a_credential_process_is_asked_again_when_its_keys_expire(store, program):
    configure(config='[default]\ncredential_process = "my keys" --for models\n')
    program("my keys", printing("old", Expiration="2020-01-01T00:00:00Z", SessionToken="session"))
    bucket = Bucket(SOURCE)
    bucket.head("m.onnx")
    assert (signer(store)[0], store.requests[-1].headers["x-amz-security-token"]) == (
        "old",
        "session",
    )

    program("my keys", printing("new"))
    eventually(lambda: bucket.head("m.onnx") and signer(store)[0] == "new")


@pytest.mark.parametrize("login", ["sso_session = work", f"role_arn = r\n{KEYS.format('source')}"])
def test_a_role_or_single_sign_on_is_left_to_the_aws_cli(store, setenv, program, login):
    configure(config=f"[profile 'my ml']\n{login}")
    setenv(AWS_PROFILE="my ml")
    asked = '[ "$*" = "configure export-credentials --format=process --profile=my ml" ]'
    program("aws", f"{asked} && {printing('exported')}")

    fetch(URI)

    assert signer(store)[0] == "exported"


@pytest.mark.parametrize(
    ("config", "aws", "words"),
    [
        ("[profile other]\n", None, "in neither ~/.aws/config"),
        ("hunter2\n", None, "cannot be read as AWS's"),
        ("[default]\naws_secret_access_key = hunter2\n", None, "incomplete"),
        ("[default]\ncredential_process = aws\n", "echo hunter2", "Run its credential_process"),
        (SSO, None, "AWS CLI on the PATH"),
        (SSO, "echo hunter2; exit 1", "aws sso login"),
    ],
)
def test_a_profile_that_cannot_log_in_is_explained(store, setenv, program, config, aws, words):
    configure(config=config)
    setenv(AWS_PROFILE="default")
    if aws:
        program("aws", aws)

    said = refusal("AccessDenied", URI)

    assert words in said and "hunter2" not in said and not store.requests


def test_the_secrets_region_beats_the_one_that_ekss_webhook_adds(store, setenv):
    """By its handler.go, it adds both of its variables unless `env` has one."""

    def region(secret, **pod):
        service = a_service(uri=URI, storage={"secretName": "login"}, pod=pod)
        template = build_pod_template(InferenceService.parse(service), "r", DEFAULTS)
        env = {}
        for each in template["spec"]["initContainers"][0].get("env", ()):
            key = each.get("valueFrom", {}).get("secretKeyRef", {}).get("key")
            env[each["name"]] = secret.get(key) if key else each["value"]
        added = dict.fromkeys(("AWS_REGION", "AWS_DEFAULT_REGION"), "the-clusters")
        given = secret | env | ({} if env.keys() & added else added)
        setenv(**given)
        fetch(URI)
        setenv(**dict.fromkeys(given))
        return signer(store)[1]

    setenv(AWS_ACCESS_KEY_ID="key", AWS_SECRET_ACCESS_KEY="x")
    own = [{"name": "AWS_REGION", "value": "the-pods"}]

    assert region({"AWS_REGION": "the-secrets"}) == "the-secrets"
    assert region({"AWS_DEFAULT_REGION": "the-secrets"}) == "the-secrets"
    assert region({}) == "the-clusters"
    assert region({"AWS_REGION": "the-secrets"}, env=own) == "the-pods"
