"""Which of the environment's variables a model's own Python must not be given."""

from pathlib import Path

from modelet.spec import pod_api
from modelet.spec.model import Model

GCS_KEY_FILE = "gcloud-application-credentials.json"
"""A key of the store's Secret."""

# By a URI's scheme: keys, tokens, and where to find them. A region or an endpoint is no secret.
_VARIABLES = {
    "s3": (
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_SHARED_CREDENTIALS_FILE",
        "AWS_TOKEN",
        "AWS_SSE_CUSTOMER_KEY_BASE64",
        "AWS_ROLE_ARN",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "awsAccessKeyID",
        "awsSecretAccessKey",
    ),
    "gs": (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_BEARER_TOKEN",
        "GOOGLE_SERVICE_ACCOUNT",
        "GOOGLE_SERVICE_ACCOUNT_KEY",
        "GOOGLE_SERVICE_ACCOUNT_PATH",
        "SERVICE_ACCOUNT",
    ),
    "az": (
        "AZURE_STORAGE_ACCESS_KEY",
        "AZURE_STORAGE_ACCOUNT_KEY",
        "AZURE_STORAGE_KEY",
        "AZURE_STORAGE_MASTER_KEY",
        "AZURE_STORAGE_SAS_KEY",
        "AZURE_STORAGE_SAS_TOKEN",
        "AZURE_STORAGE_TOKEN",
        "AZURE_ACCESS_TOKEN",
        "AZURE_CLIENT_SECRET",
        "AZURE_STORAGE_CLIENT_SECRET",
        "AZ_CLIENT_SECRET",
        "AZURE_ENCRYPTION_KEY",
        "AZURE_FABRIC_SESSION_TOKEN",
        "AZURE_FEDERATED_TOKEN_FILE",
        "IDENTITY_HEADER",
    ),
    "hf": ("HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN"),
    "oci": ("DOCKER_CONFIG",),
}


# What a pickle's process lacks. Unlike an adapter, a pickle has no use for any of them.
STORE_VARIABLES = frozenset(name for names in _VARIABLES.values() for name in names)


def withheld_variables(model: Model) -> frozenset[str]:
    """The credentials of the stores that its URIs name, unless it polls its own.

    None in a pod. The operator keeps the store's from the server's container, so whatever is
    there was put in spec.pod.env for the adapter.
    """
    if model.polls_bucket or Path(pod_api.SETTINGS_FILE).exists():
        return frozenset()
    return variables_for(model.uri) | variables_for(model.replay.uri if model.replay else "")


def variables_for(uri: str) -> frozenset[str]:
    scheme, separator, _ = uri.partition("://")
    return frozenset(_VARIABLES.get(scheme, ()) if separator else ())
