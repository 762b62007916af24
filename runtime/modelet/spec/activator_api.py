"""What passes between the operator and the activator, which holds requests for services at zero.

The operator gives each service that may sleep an EndpointSlice of its own. Its ports are the
service's pair on the activator, and an annotation holds its `Activation`. It has endpoints
only while requests should go to the activator. The activator watches these slices, and the ones
that list the services' pods. It is told nothing, so nothing needs a login.
"""

from typing import Literal

from pydantic import Field

from modelet.spec.base import Tolerant
from modelet.spec.group import GROUP

ACTIVATION_ANNOTATION = f"{GROUP}/route"
SERVICE_LABEL = "kubernetes.io/service-name"
MANAGER_LABEL = "endpointslice.kubernetes.io/managed-by"
MANAGER = f"operator.{GROUP}"

# A service's HTTP port on the activator. The next is its gRPC port. All are below the ports that
# Linux picks for outgoing connections.
ACTIVATOR_PORTS = range(10_000, 30_000, 2)

# On the admin port. With `?after=CURSOR`, the reply waits for news, but no longer than this.
DEMAND_PATH = "/demand"
DEMAND_WAIT_SECONDS = 2


class StartFailure(Tolerant):
    """A pod that requests were waiting for did not start. Callers are told only the reason."""

    reason: str
    at: int
    """In Unix time. It only tells one failure from the next."""


class Activation(Tolerant):
    """What the activator is told of a service."""

    format: Literal[1, 2] = 1
    """2 with `exposed_at` or `tls`. An activator that knows neither then opens no port."""
    timeout_seconds: int
    exposed_at: str | None = Field(default=None, exclude_if=lambda place: place is None)
    """As in the pods' settings."""
    tls: bool = Field(default=False, exclude_if=lambda tls: not tls)
    """Whether the pods speak TLS, so that connections must be passed on unread."""
    request_seconds: float | None = Field(default=None, exclude_if=lambda seconds: seconds is None)
    """With `tls`, how long a pod may take over a request. A longer silence means idleness."""
    revision: str | None = None
    models: dict[str, list[int]] = Field(default_factory=dict)
    """The versions that that revision last had available, to answer probes with. Maybe not all."""
    failure: StartFailure | None = Field(default=None, exclude_if=lambda failure: failure is None)
    """The last one. Each refuses the requests that are waiting, and none that come later."""


class ServiceDemand(Tolerant):
    port: int
    """The HTTP port of the pair that the activator is listening on for this service."""
    held: int
    """Requests that are waiting for a pod."""
    idle_seconds: float | None
    """Since the last request that wakes: 0 while one is unanswered, and None if none ever came."""


class Demand(Tolerant):
    format: Literal[1] = 1
    cursor: str
    """Changes when a service's ports open or close, and when it begins to hold requests."""
    services: dict[str, ServiceDemand] = Field(alias="routes")
    """By NAMESPACE/NAME."""
