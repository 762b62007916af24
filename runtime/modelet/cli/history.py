"""`modelet history`."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Option

from modelet.cli.options import ContextOption, NamespaceOption, ServiceArgument
from modelet.logs import printable

if TYPE_CHECKING:
    from modelet.spec.status import HistoryEntry

EXAMPLES = ("modelet history iris --namespace ml", "modelet history iris --json")


def history(
    name: ServiceArgument,
    namespace: NamespaceOption = None,
    context: ContextOption = None,
    as_json: Annotated[bool, Option("--json", help="Print status.history as it is.")] = False,
) -> None:
    """List the last revisions that served on a cluster, and why each ended."""
    from modelet.cli.deploy.kubectl import Kubectl, say
    from modelet.spec.status import Status

    status = Status.parse(Kubectl(context, namespace).service(name).get("status", {}))
    if as_json:
        print(json.dumps([each.as_written() for each in status.history], indent=2))
    elif status.history:
        print("\n\n".join("\n".join(map(printable, _lines(each))) for each in status.history))
    elif status.serving_revision:
        say(f"{name} has no history yet. Revision {status.serving_revision} serves.")
    else:
        say(f"No revision of {name} has served yet.")


def _lines(entry: "HistoryEntry") -> Iterator[str]:
    start = f"from {entry.since}" if entry.since else "from before history was kept"
    yield f"{entry.revision}  {start} until {entry.until or 'now'}"
    for model in entry.models:
        yield f"  {model.name}: {model.uri}"
        if model.digest:
            yield f"    {model.digest}"
    if entry.omitted_models:
        yield f"  and {entry.omitted_models} more"
    if entry.end_reason:
        yield f"  {entry.end_reason}: {entry.end_message}"
