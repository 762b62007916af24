"""How the operator's process is set up. What it puts in pods is in `defaults`."""

from dataclasses import dataclass

from modelet_operator.manifests.names import Key


@dataclass(frozen=True, kw_only=True)
class Options:
    # Empty for the whole cluster.
    namespaces: tuple[str, ...]
    lease: Key
    identity: str
    # Finds the activator's pods, in the Lease's namespace.
    activator_selector: str | None
    lease_seconds: int
    watch_seconds: int
    resync_seconds: float
    health_host: str
    health_port: int
