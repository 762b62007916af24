"""What a command decides about the server, beside its models and ports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from ssl import SSLContext
from typing import Any

from modelet.server.identity import PodIdentity
from modelet.server.tokens import Tokens
from modelet.spec.tensorflow import TensorflowServing
from modelet.spec.uri import BucketUri
from modelet.transport.certificate import Certificate


@dataclass(frozen=True)
class CaptureSettings:
    place: Path | BucketUri
    percent: float = 100


@dataclass(frozen=True)
class ServerSettings:
    drain_seconds: int
    revision: str | None = None
    tensorflow: TensorflowServing = field(default_factory=TensorflowServing)
    reload_config: Callable[[Any], None] | None = None
    """Applies a `ModelServerConfig` that came over gRPC. It blocks, and raises a StartupError."""
    wait_for_models: bool = False
    """Whether a model that is not there yet delays the start, rather than failing it."""
    replay_warmup: bool = True
    tensorflow_metrics_path: str | None = None
    grpc_tls: SSLContext | None = None
    """For gRPC alone, where there is no `certificate`."""
    certificate: Certificate | None = None
    tokens: Tokens | None = None
    capture: CaptureSettings | None = None
    exposed_at: str | None = None
    """HOST/PATH, where it shares a host with other services."""
    connection_seconds: float | None = None
    """Set where other replicas stand behind the same address."""
    identity: PodIdentity | None = None
    """Set in a pod."""
