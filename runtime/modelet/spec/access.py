"""`spec.auth` and `spec.tls`. Their Secrets go from the kubelet to the pods."""

from pydantic import Field

from modelet.spec.base import Schema
from modelet.spec.storage import OBJECT_NAME


class BearerTokens(Schema):
    """Callers send one of these as `Authorization: Bearer TOKEN`."""

    secret_name: str = Field(
        max_length=253,
        pattern=OBJECT_NAME,
        description="A Secret in this namespace. Each line of each of its values is a token. Pods "
        "follow its changes with no restart.",
    )


class Auth(Schema):
    """Who may call. Probes and the admin port stay open."""

    bearer_tokens: BearerTokens = Field(
        description="Callers send one of these as `Authorization: Bearer TOKEN`."
    )


class Tls(Schema):
    """The pods speak only TLS on the HTTP and gRPC ports."""

    secret_name: str = Field(
        max_length=253,
        pattern=OBJECT_NAME,
        description="A Secret in this namespace, with tls.crt and tls.key. Pods follow its changes "
        "with no restart.",
    )
