"""What the flags of `modelet deploy` ask for."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class DeployOptions:
    name: str | None = None
    file: str | None = None
    entrypoint: str | None = None
    allow_pickle: bool = False
    missing_value: float | None = None
    normalizer: str | None = None
    packages: tuple[str, ...] = ()
    cpu: str | None = None
    memory: str | None = None
    gpu: int | None = None
    replicas: int | None = None
    namespace: str | None = None
    context: str | None = None
    to: str | None = None
    secret: str | None = None
    storage_class: str | None = None
    earlier_class: str | None = None
    """That of the service's present claim, for want of `storage_class`."""
    access_mode: str | None = None
    keep_adapter: bool | None = None
    timeout: int = 600
    """In seconds, for each wait."""
    load: bool = True
