"""Keys and workload identity, against token services that the tests play themselves."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from modelet.spec import pod_api
from tests.support.stores.fetching import fetch, refusal, write_files
from tests.support.stores.site import Reply, file_reply

POD_TOKEN = "the-pods-own-token"


@pytest.fixture
def store(start_site):
    """Gives the URL of a store that has every object, for requests with this in a header."""

    def store(header, word):
        def respond(request):
            if word not in request.headers.get(header, ""):
                return Reply(403)
            reply = file_reply(request, b"graph")
            reply.headers["Last-Modified"] = "Thu, 01 Jan 2026 00:00:00 GMT"
            return reply

        return start_site(respond).url

    return store


@pytest.fixture
def token_file(tmp_path):
    return write_files(tmp_path, {"token": POD_TOKEN.encode()}) / "token"


def test_amazon_exchanges_the_pods_token_for_keys(store, start_site, setenv, authority, token_file):
    def token_service(request):
        asked = parse_qs(urlsplit(request.target).query or request.body.decode())
        if asked["RoleArn"] != ["models"] or asked["WebIdentityToken"] != [POD_TOKEN]:
            return Reply(400, b"<Error><Code>InvalidIdentityToken</Code></Error>")
        granted = (
            "<R><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>a</AccessKeyId>"
            "<SecretAccessKey>b</SecretAccessKey><SessionToken>session</SessionToken>"
            "<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>"
            "</AssumeRoleWithWebIdentityResult></R>"
        )
        return Reply(200, granted.encode())

    service = start_site(token_service, certificate=authority[1])
    setenv(
        AWS_ENDPOINT_URL=store("x-amz-security-token", "session"),
        AWS_ENDPOINT_URL_STS=service.url,
        AWS_ROLE_ARN="models",
        AWS_WEB_IDENTITY_TOKEN_FILE=token_file,
        MODELET_CA_BUNDLE=authority[0],
    )
    assert fetch("s3://models/m.onnx").model.read_bytes() == b"graph"

    setenv(AWS_ROLE_ARN="another")
    said = refusal("AccessDenied", "s3://models/m.onnx")
    assert "InvalidIdentityToken" in said and POD_TOKEN not in said


def test_azure_exchanges_the_pods_token_for_its_own(store, start_site, setenv, token_file):
    def token_service(request):
        asked = parse_qs(request.body.decode())
        if asked["client_id"] != ["models"] or asked["client_assertion"] != [POD_TOKEN]:
            return Reply(400, b'{"error":"invalid_client"}')
        return Reply(200, b'{"access_token": "granted", "expires_in": 3600}')

    setenv(
        AZURE_STORAGE_ENDPOINT=store("Authorization", "Bearer granted"),
        AZURE_STORAGE_ACCOUNT_NAME="tests",
        AZURE_AUTHORITY_HOST=f"{start_site(token_service).url}/",
        AZURE_TENANT_ID="tenant",
        AZURE_CLIENT_ID="models",
        AZURE_FEDERATED_TOKEN_FILE=token_file,
    )
    assert fetch("az://models/m.onnx").model.read_bytes() == b"graph"

    setenv(AZURE_CLIENT_ID="another")
    said = refusal("AccessDenied", "az://models/m.onnx")
    assert "invalid_client" in said and POD_TOKEN not in said


def test_google_asks_the_metadata_server(store, start_site, setenv):
    setenv(GOOGLE_BASE_URL=store("Authorization", "Bearer granted"))
    assert "no valid credentials" in refusal("AccessDenied", "gs://models/m.onnx")

    server = start_site(lambda _: Reply(200, b'{"access_token": "granted", "expires_in": 3600}'))
    setenv(GCE_METADATA_HOST=server.host)
    assert fetch("gs://models/m.onnx").model.read_bytes() == b"graph"


def test_a_google_key_in_the_secret_signs_requests(store, setenv):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = {"type": "service_account", "client_email": "a@example.com", "private_key_id": "1"}
    name = "000/gcloud-application-credentials.json"
    setenv(GOOGLE_BASE_URL=store("Authorization", "Bearer eyJ"))

    write_files(
        pod_api.SECRETS_FOLDER, {name: json.dumps(key | {"private_key": pem.decode()}).encode()}
    )
    assert fetch("gs://models/m.onnx").model.read_bytes() == b"graph"

    write_files(pod_api.SECRETS_FOLDER, {name: json.dumps({"type": "hunter2"}).encode()})
    said = refusal("AccessDenied", "gs://models/m.onnx")
    assert "malformed" in said and "hunter2" not in said


class TestGooglesFederation:
    """The services answer as google-auth's external_account.py expects."""

    @pytest.fixture
    def account(self, store, start_site, setenv, token_file):
        def services(request):
            if request.path == "/subject":
                is_asked = request.headers["Metadata"] == "True"
                return (
                    Reply(200, json.dumps({"id": POD_TOKEN}).encode()) if is_asked else Reply(400)
                )
            if request.path == "/a:generateAccessToken":
                granted = {"accessToken": "granted-as-a", "expireTime": "2999-01-01T00:00:00Z"}
                is_known = request.headers["Authorization"] == "Bearer federated"
                assert json.loads(request.body)["scope"]
                return Reply(200, json.dumps(granted).encode()) if is_known else Reply(403)
            form = {name: value for name, (value,) in parse_qs(request.body.decode()).items()}
            assert form["grant_type"].endswith(":token-exchange") and form["scope"]
            if (form["audience"], form["subject_token"]) != ("pool", POD_TOKEN):
                return Reply(400, request.body)
            return Reply(200, b'{"access_token": "federated", "expires_in": 3600}')

        def account(token="federated", **changes):
            stated = {
                "type": "external_account",
                "audience": "pool",
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
                "token_url": "SITE/token",
                "credential_source": {"file": str(token_file)},
            }
            text = json.dumps(stated | changes).replace("SITE", site.url)
            key = {"000/gcloud-application-credentials.json": text.encode()}
            setenv(GOOGLE_BASE_URL=store("Authorization", f"Bearer {token}"))
            return write_files(pod_api.SECRETS_FOLDER, key) / next(iter(key))

        site = start_site(services)
        return account

    def test_a_pods_token_is_exchanged_for_googles(self, account):
        account()

        assert fetch("gs://models/m.onnx").model.read_bytes() == b"graph"

    def test_a_token_from_a_url_acts_as_a_service_account(self, account, setenv, tmp_path):
        form = {"type": "json", "subject_token_field_name": "id"}
        file = account(
            "granted-as-a",
            credential_source={
                "url": "SITE/subject",
                "headers": {"Metadata": "True"},
                "format": form,
            },
            service_account_impersonation_url="SITE/a:generateAccessToken",
        )
        setenv(GOOGLE_APPLICATION_CREDENTIALS=file.rename(tmp_path / "account.json"))

        assert fetch("gs://models/m.onnx").model.read_bytes() == b"graph"

    def test_a_token_service_that_is_down_is_asked_again(self, account, start_site, nowhere):
        granted = Reply(200, b'{"access_token": "federated", "expires_in": "3600"}')
        replies = iter([Reply(503), Reply(429), granted])
        account(token_url=start_site(lambda _: next(replies)).url)
        assert fetch("gs://models/m.onnx").model.read_bytes() == b"graph"

        account(token_url=f"http://{nowhere}")
        assert "no token service answers" in refusal("AccessDenied", "gs://models/m.onnx")

    @pytest.mark.parametrize(
        ("changes", "words"),
        [
            ({"audience": "another"}, "token service answered 400"),
            ({"credential_source": {"file": "/absent/token"}}, "Mount it there"),
            ({"credential_source": {"environment_id": "aws1", "url": "SITE/"}}, "source is AWS"),
            ({"credential_source": None}, "lacks a field"),
            ({"type": "impersonated_service_account"}, "of type impersonated_service_account"),
        ],
    )
    def test_a_failure_names_its_cause_and_shows_no_token(self, account, changes, words):
        account(**changes)

        said = refusal("AccessDenied", "gs://models/m.onnx")

        assert words in said and POD_TOKEN not in said


@pytest.mark.parametrize(
    ("uri", "variables", "reason", "words"),
    [
        ("az://models/m", {}, "InvalidSpec", "AZURE_STORAGE_ACCOUNT_NAME"),
        ("az://models/m", {"AZURE_STORAGE_ACCOUNT": "a"}, "AccessDenied", "no valid credentials"),
        ("s3://models/m", {"AWS_SECRET_ACCESS_KEY": "hunter2"}, "AccessDenied", "incomplete"),
        ("s3://models/m", {"AWS_ACCESS_KEY_ID": "hunter2\nx"}, "AccessDenied", "line break"),
        ("s3://models/m", {"AWS_ENDPOINT_URL": "http://hunter2:x"}, "InvalidSpec", "must be a URL"),
        ("s3://models/m", {"MODELET_CA_BUNDLE": "/absent/ca.crt"}, "InvalidSpec", "caBundle"),
    ],
)
def test_faulty_settings_are_explained_without_their_values(setenv, uri, variables, reason, words):
    setenv(**variables)
    said = refusal(reason, uri)
    assert words in said and "hunter2" not in said
