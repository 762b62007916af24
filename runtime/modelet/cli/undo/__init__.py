"""`modelet undo`."""

from typing import Annotated

from typer import Option

from modelet.cli.options import ContextOption, NamespaceOption, ServiceArgument, TimeoutOption

EXAMPLES = ("modelet undo iris --namespace ml", "modelet undo iris --to 7f3a9c1b")


def undo(
    name: ServiceArgument,
    to: Annotated[
        str | None,
        Option(
            metavar="REVISION",
            help="One that `modelet history` lists.",
            show_default="the last that served before the present spec",
        ),
    ] = None,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    with_access: Annotated[
        bool,
        Option(
            "--with-access", help="Go back even if that changes auth, tls, capture or expose.path."
        ),
    ] = False,
    timeout: TimeoutOption = "10m",  # type: ignore[assignment]  # Typer parses it.
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the resource, and change nothing.")
    ] = False,
) -> None:
    """Go back to a revision that has served, through kubectl.

    Restores the parts of the spec that pods are made from, and waits until that revision serves.
    Replicas, autoscaling, the Service and a canary stay as they are.
    """
    from modelet.cli.deploy.kubectl import Kubectl
    from modelet.cli.undo.steps import run

    kubectl = Kubectl(context, namespace)
    run(kubectl, name, to, with_access=with_access, timeout=timeout, dry_run=dry_run)
