"""`spec.expose`: the way in from outside the cluster. It is no part of a revision."""

from pydantic import Field

from modelet.spec.base import Schema


class Expose(Schema):
    """Makes the service reachable from outside the cluster."""

    host: str = Field(description="The host name that callers use.")
