"""The observers of each answered request, if they are turned on: the access log and traces."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from modelet.errors import InvalidSpec
from modelet.logs import choice
from modelet.protocols.routes import VersionId
from modelet.serving.model import ServedModel
from modelet.timeline import Timeline

_access = logging.getLogger("modelet.access")

_ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


class RequestRecord(NamedTuple):
    protocol: str
    operation: str
    model: ServedModel | VersionId | None
    status: int | str
    """An HTTP status, or the name of a gRPC one."""
    timeline: Timeline
    ended: float
    header: Callable[[str], str]
    """One of the request's, or nothing."""


RequestObserver = Callable[[RequestRecord], None]


@contextmanager
def open_observers(revision: str | None) -> Iterator[list[RequestObserver]]:
    found: list[RequestObserver] = []
    with ExitStack() as stack:
        if choice("MODELET_ACCESS_LOG", ("true", "false"), "false") == "true":
            _access.setLevel(logging.INFO)
            found.append(_log)
        is_disabled = os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true"
        if any(map(os.environ.get, _ENDPOINT_VARIABLES)) and not is_disabled:
            try:
                from modelet.server.telemetry.traces import Traces
            except ModuleNotFoundError as error:
                raise InvalidSpec(
                    "An OTEL_EXPORTER_OTLP variable asks for traces, which need an extra. Run "
                    "`pip install '.[tracing]'` in Modelet's folder, or set OTEL_SDK_DISABLED=true."
                ) from error
            traces = Traces(revision)
            stack.callback(traces.close)
            found.append(traces.observe)
        yield found


def _log(record: RequestRecord) -> None:
    model = record.model
    fields = {
        "protocol": record.protocol,
        "operation": record.operation,
        **({"model": model.name, "version": model.version} if model else {}),
        "code": str(record.status),
        "seconds": round(record.ended - record.timeline.arrived, 6),
    }
    _access.info("Answered.", extra={"fields": fields})
