"""Answers probes for a service that has no pod.

The protocols' own routes do it, from a catalog that has only the states of the service's versions.
So the replies are a pod's. A page opens too, and wakes the service once it asks for the models.
"""

from collections.abc import Mapping, Sequence

from modelet.errors import NotFound, RequestError
from modelet.pages.routes import answer_file
from modelet.protocols.registry import route_table
from modelet.protocols.routes import Call, ProtocolSettings
from modelet.serving.catalog import Catalog, Entry, VersionStatus
from modelet.transport.http.call import HttpCall

ROUTE_TABLE = route_table(ProtocolSettings(), files=answer_file)


async def answer_probe(models: Mapping[str, Sequence[int]], call: Call) -> bytes | None:
    """None, with the call as it was, if only a pod can tell."""
    catalog, match = Catalog(), ROUTE_TABLE.find(call.method, call.path)
    catalog.entries = {name: _entry(name, each) for name, each in models.items() if each}
    try:
        body = await ROUTE_TABLE.answer(catalog, call)
    except NotFound:
        return None
    except RequestError as error:
        return match.error_reply(call, error)
    if call.model:
        call.add_header(b"modelet-model-version", b"%d" % call.model.version)
    elif match.route.operation == "ready":  # It says no, but a pod may have what was asked about.
        if isinstance(call, HttpCall):
            call.reply_status = 200
        return None
    return body


def _entry(name: str, versions: Sequence[int]) -> Entry:
    highest_first = sorted(set(versions), reverse=True)
    statuses = tuple(VersionStatus(each, "AVAILABLE") for each in highest_first)
    return Entry(name, default=highest_first[0], statuses=statuses)
