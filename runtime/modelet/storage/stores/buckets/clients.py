"""A client for each cloud. obstore reads most variables itself, workload identity's included."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import AzureStore, GCSStore, S3Store

from modelet.errors import AccessDenied, InvalidSpec
from modelet.spec import pod_api
from modelet.spec.uri import BucketUri
from modelet.storage.credentials import GCS_KEY_FILE
from modelet.storage.remote import CONNECT_SECONDS, STALL_SECONDS, Transient
from modelet.storage.stores.buckets.aws_profile import Profile
from modelet.storage.stores.ca_bundle import extra_roots

if TYPE_CHECKING:
    from obstore.store import ClientConfig

Store = S3Store | GCSStore | AzureStore
_Credential = TypeVar("_Credential")

# With any of these, the environment says how to log in, and a file's login is passed over.
_AWS_LOGINS = ("access_key_id", "secret_access_key")
_GOOGLE_LOGINS = (
    "GOOGLE_BEARER_TOKEN",
    "GOOGLE_SERVICE_ACCOUNT",
    "GOOGLE_SERVICE_ACCOUNT_KEY",
    "GOOGLE_SERVICE_ACCOUNT_PATH",
)
_TRUE = ("1", "true", "on", "yes", "y")


@dataclass(frozen=True)
class Cloud:
    name: str
    variables: dict[str, tuple[str, ...]]
    """obstore's options that we read ourselves, each from the first of these that is set. That adds
    KServe's names, and drops the line break at the end of so many Secrets' values."""
    credentials: str
    anonymous: str
    endpoint: str

    @property
    def how_to_log_in(self) -> str:
        return (
            f"Credentials are {self.credentials}, in the Secret that spec.storage.secretName names "
            "or off the cluster in the environment; or the workload identity of "
            f"spec.pod.serviceAccountName. A public bucket needs {self.anonymous}=true."
        )


CLOUDS = {
    "s3": Cloud(
        "S3",
        {
            "access_key_id": ("AWS_ACCESS_KEY_ID", "awsAccessKeyID"),
            "secret_access_key": ("AWS_SECRET_ACCESS_KEY", "awsSecretAccessKey"),
            "session_token": ("AWS_SESSION_TOKEN",),
            "region": (*pod_api.REGION_VARIABLES, "AWS_REGION", "AWS_DEFAULT_REGION"),
            "endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT", "S3_ENDPOINT"),
            "skip_signature": ("AWS_SKIP_SIGNATURE", "awsAnonymousCredential"),
        },
        credentials="AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        anonymous="AWS_SKIP_SIGNATURE",
        endpoint="AWS_ENDPOINT_URL",
    ),
    "gs": Cloud(
        "Google Cloud Storage",
        {"base_url": ("GOOGLE_BASE_URL",), "bearer_token": ("GOOGLE_BEARER_TOKEN",)},
        credentials=f"a service account's key, as {GCS_KEY_FILE} or GOOGLE_APPLICATION_CREDENTIALS",
        anonymous="GOOGLE_SKIP_SIGNATURE",
        endpoint="GOOGLE_BASE_URL",
    ),
    "az": Cloud(
        "Azure Blob Storage",
        {
            "account_name": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
            "account_key": (
                "AZURE_STORAGE_ACCESS_KEY",
                "AZURE_STORAGE_ACCOUNT_KEY",
                "AZURE_STORAGE_KEY",
            ),
            "sas_key": ("AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"),
            "token": ("AZURE_STORAGE_TOKEN", "AZURE_ACCESS_TOKEN"),
            "client_id": ("AZURE_CLIENT_ID", "AZ_CLIENT_ID"),
            "client_secret": ("AZURE_CLIENT_SECRET", "AZ_CLIENT_SECRET"),
            "tenant_id": ("AZURE_TENANT_ID", "AZ_TENANT_ID"),
            "endpoint": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
        },
        credentials="AZURE_STORAGE_ACCESS_KEY, AZURE_STORAGE_SAS_TOKEN or a service principal's",
        anonymous="AZURE_SKIP_SIGNATURE",
        endpoint="AZURE_STORAGE_ENDPOINT",
    ),
}


def connect(source: BucketUri, *, uploading: bool = False) -> Store:
    """Asks nothing of the store yet, but may log in."""
    cloud = CLOUDS[source.scheme]
    config = _configuration(cloud)
    options: ClientConfig = {
        "connect_timeout": timedelta(seconds=CONNECT_SECONDS),
        # A download may take any time while it moves. A part's upload gets no answer until it ends.
        "timeout": timedelta(minutes=10) if uploading else timedelta(days=1),
        "allow_http": config.get("endpoint", config.get("base_url", "")).startswith("http://"),
    }
    if not uploading:
        options["read_timeout"] = timedelta(seconds=STALL_SECONDS)
    if roots := extra_roots() + (extra_roots("AWS_CA_BUNDLE") if source.scheme == "s3" else ""):
        options["root_certificate"] = roots
    # Downloads have retries of our own, which say so in the log.
    common: Any = {"client_options": options, "retry_config": {"max_retries": 5 * uploading}}
    try:
        match source.scheme:
            case "s3":
                # obstore would let this variable overrule the endpoint, line break and all.
                if "endpoint" in config:
                    config["aws_endpoint_url_s3"] = config["endpoint"]
                return S3Store(source.bucket, config=config, **_aws_login(config), **common)
            case "gs":
                for key in sorted(Path(pod_api.SECRETS_FOLDER).glob(f"*/{GCS_KEY_FILE}")):
                    config.setdefault("application_credentials", str(key))
                return GCSStore(source.bucket, config=config, **_google_login(config), **common)
            case _:
                if "account_name" not in config:
                    raise InvalidSpec(
                        f"{source} needs its storage account's name. Set "
                        "AZURE_STORAGE_ACCOUNT_NAME in the Secret or in spec.pod.env, or off the "
                        "cluster in the environment."
                    )
                return AzureStore(source.bucket, config=config, **common)
    except (BaseError, ValueError):
        # obstore's message may quote the value that it could not read.
        raise AccessDenied(
            f"The credentials or settings for {source} are incomplete or malformed. "
            f"{cloud.how_to_log_in}"
        ) from None


def _aws_login(config: dict[str, str]) -> dict[str, Any]:
    """In the order of AWS's own tools: variables, a pod's token, a profile, then the machine."""
    if (
        config.keys() & _AWS_LOGINS
        or config.get("skip_signature", "").lower() in _TRUE
        or os.environ.get("AWS_WEB_IDENTITY_TOKEN_FILE")
    ):
        return {}
    return _provider(profile.credential) if (profile := Profile()).logs_in else {}


def _google_login(config: dict[str, str]) -> dict[str, Any]:
    from modelet.storage.stores.buckets.google_federation import external_account, federated_token

    is_public = os.environ.get("GOOGLE_SKIP_SIGNATURE", "").strip().lower() in _TRUE
    if is_public or any(map(os.environ.get, _GOOGLE_LOGINS)):
        return {}
    path = config.get("application_credentials") or os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    account = external_account(path)
    return _provider(partial(federated_token, account)) if account else {}


def _provider(log_in: Callable[[], _Credential]) -> dict[str, Any]:
    """obstore calls it again before the last expires. It hides our errors, so we call first."""
    try:
        first = [log_in()]
    except Transient:  # That is for whoever uses the store to ride out.
        first = []
    return {"credential_provider": lambda: first.pop() if first else log_in()}


def host_of(source: BucketUri) -> str:
    """For messages, and to tell apart buckets of one name."""
    cloud = CLOUDS[source.scheme]
    config = _configuration(cloud)
    endpoint = urlsplit(config.get("endpoint", config.get("base_url", "")))
    host = endpoint.netloc.rpartition("@")[2] + endpoint.path
    account = f" (account {config['account_name']})" if "account_name" in config else ""
    return cloud.name + (f" at {host}" if host else account)


def _configuration(cloud: Cloud) -> Any:
    config = Profile().location() if cloud is CLOUDS["s3"] else {}
    for option, names in cloud.variables.items():
        values = (os.environ.get(name, "").strip() for name in names)
        if value := next(filter(None, values), None):
            config[option] = value
    for option in config.keys() & {"endpoint", "base_url"}:
        config[option] = _url(config[option], cloud)
    if not all(value.isascii() and value.isprintable() for value in config.values()):
        raise AccessDenied(
            f"A variable for {cloud.name} holds a line break or a character outside ASCII. Copy "
            f"its value again. {cloud.how_to_log_in}"
        )
    return config


def _url(endpoint: str, cloud: Cloud) -> str:
    """KServe writes an endpoint without its scheme."""
    if "://" not in endpoint:
        is_plain = os.environ.get("S3_USE_HTTPS", "").strip().lower() in ("0", "false")
        endpoint = f"{'http' if is_plain else 'https'}://{endpoint}"
    try:
        parts = urlsplit(endpoint)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or " " in endpoint:
        raise InvalidSpec(f"{cloud.endpoint} must be a URL such as https://storage.example.com.")
    return endpoint.rstrip("/")
