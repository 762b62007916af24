"""`spec.storage`: how pods log in to the stores that hold the models, and whom they trust."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from modelet.spec.base import Schema

OBJECT_NAME = "^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$"
# For CEL as well as for Python.
DOWNLOADED_URI = "^(s3|gs|az|hf|oci|https?)://"
STORE_WITH_LOGIN_URI = "^(s3|gs|az|hf|oci)://"


def storage_in_use(
    storage: dict[str, Any], uris: Sequence[str], *, has_packages: bool
) -> dict[str, Any]:
    """Those of its fields, as written, that a model at one of `uris` or a package has a use for."""
    uses = {"secretName": STORE_WITH_LOGIN_URI, "caBundle": "" if has_packages else DOWNLOADED_URI}
    return {key: storage[key] for key in storage if any(re.match(uses[key], uri) for uri in uris)}


class CaBundle(Schema):
    """Certificates in a ConfigMap."""

    config_map_name: str = Field(
        max_length=253, pattern=OBJECT_NAME, description="A ConfigMap in this namespace."
    )
    key: str = Field(
        "ca.crt",
        max_length=253,
        pattern="^[-._a-zA-Z0-9]+$",
        description="Its key that holds the certificates, as PEM. Default: ca.crt.",
    )


class Storage(Schema):
    """How pods log in to the stores that hold the models, and whom they trust."""

    secret_name: str | None = Field(
        None,
        max_length=253,
        pattern=OBJECT_NAME,
        description="A Secret in this namespace, with a store's usual variables as its keys, or "
        "gcloud-application-credentials.json, or a pull Secret for oci://. It reaches the pods "
        "directly. Default: the workload identity of pod.serviceAccountName.",
    )
    ca_bundle: CaBundle | None = Field(
        None,
        description="Authorities to trust beside the system's, for every store, https:// and the "
        "package index.",
    )
