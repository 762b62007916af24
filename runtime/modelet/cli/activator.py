"""`modelet activator`, which the chart runs. `modelet.spec.activator_api` is the contract."""

from pathlib import Path
from typing import Annotated

from typer import Option

from modelet.spec.pod_api import ADMIN_PORT

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def activator(
    namespace: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A namespace to serve; may be repeated.", show_default="all"),
    ] = None,
    host: Annotated[
        str, Option(help="The address to listen on; :: is every one, with or without IPv6.")
    ] = "127.0.0.1",
    admin_port: Annotated[
        int, Option(min=0, max=65535, help="The port for probes, metrics and the operator.")
    ] = ADMIN_PORT,
    max_held_requests: Annotated[
        int, Option(min=1, help="How many requests may wait for one service.")
    ] = 1024,
    max_held_mib: Annotated[
        int, Option(min=1, help="How large one service's waiting requests may be together.")
    ] = 64,
    max_total_mib: Annotated[
        int, Option(min=1, help="How large all services' requests may be together.")
    ] = 256,
    service_account: Annotated[
        Path, Option(metavar="FOLDER", help="Holds token and ca.crt, for the API server.")
    ] = _ACCOUNT,
) -> None:
    """Hold the requests of services that have no pod, and forward them once there is one."""
    from modelet.activator.budget import HoldLimits
    from modelet.activator.run import run

    limits = HoldLimits(max_held_requests, max_held_mib * 2**20, max_total_mib * 2**20)
    run(namespace or [], host=host, admin_port=admin_port, limits=limits, account=service_account)
