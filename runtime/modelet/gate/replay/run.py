"""Sends a record through the route table with no socket, and sums up what came of many."""

import heapq
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

from modelet.errors import InvalidSpec, RequestError
from modelet.gate.answers import Describe
from modelet.gate.compare import Comparison, compare
from modelet.protocols.captures import CapturedRequest
from modelet.protocols.classes import class_outputs
from modelet.protocols.table import RouteTable
from modelet.serving.catalog import Catalog
from modelet.spec.checks import Tolerance

EXAMPLES = 10


@dataclass(frozen=True)
class Outcome:
    """With `reply`, the request was answered. Otherwise `error` may quote the caller's data."""

    record: CapturedRequest
    reply: bytes | None = None
    comparison: Comparison | None = None
    error: str = ""

    @property
    def agrees(self) -> bool:
        return bool(self.comparison and self.comparison.agrees)


@dataclass
class Tally:
    """Its size does not grow with the number of requests."""

    requests: int = 0
    agreed: int = 0
    failed: int = 0
    changed_labels: Counter[tuple[str, str]] = field(default_factory=Counter)
    failures: list[tuple[str, str]] = field(default_factory=list)
    """A request's id and its error, for the first few."""
    differences: list[tuple[float, str, str]] = field(default_factory=list)
    """The largest among the requests that disagree, with its id and the first one in words."""

    def add(self, outcome: Outcome) -> None:
        request_id, found = outcome.record.request_id, outcome.comparison
        self.requests += 1
        if not found:
            self.failed += 1
            self.failures = [*self.failures, (request_id, outcome.error)][:EXAMPLES]
        elif found.difference is None:
            self.agreed += 1
        else:
            self.changed_labels.update(found.changed_labels)
            own = (found.largest, request_id, found.difference)
            self.differences = heapq.nlargest(EXAMPLES, [*self.differences, own], lambda e: e[0])

    def reaches(self, min_agreement: float) -> bool:
        return not self.requests or self.agreed / self.requests >= min_agreement


def require_no_state(name: str, has_state: bool) -> None:
    if has_state:
        raise InvalidSpec(
            f"Model {name!r} has state, so its answers depend on earlier requests, and replay "
            "would change it. Use checks in place of replay."
        )


async def replay_here(
    record: CapturedRequest, table: RouteTable, catalog: Catalog, tolerance: Tolerance
) -> Outcome | None:
    """None for a request that names a version or a label which the catalog lacks."""
    call = record.as_call()
    try:
        reply = await table.answer(catalog, call)
    except RequestError as error:
        if not call.leases and await names_version(record, table):
            return None
        return Outcome(record, error=str(error))
    except Exception as error:  # As in a server, it is that request's failure alone.
        return Outcome(record, error=f"{type(error).__name__}: {error}")
    finally:
        for leases in call.leases:
            leases.release()
    return judge(record, reply, table, partial(class_outputs, call.model), tolerance)


async def names_version(record: CapturedRequest, table: RouteTable) -> bool:
    call = record.as_call()
    try:
        match = table.find(call.method, call.path)
        call.params = match.params
        if match.route.parse:
            await match.route.parse(call)
    except (KeyError, RequestError):
        return False
    return match.route.names_version(call)


def judge(
    record: CapturedRequest,
    reply: bytes,
    table: RouteTable,
    describe: Describe,
    tolerance: Tolerance,
) -> Outcome:
    if not record.ok:
        return Outcome(record, reply, Comparison("it failed when it was recorded."))
    match, old = table.find(record.method, record.path), bytes(record.response)
    return Outcome(record, reply, compare(match, record.as_call(), old, reply, describe, tolerance))


def is_inference(record: CapturedRequest, table: RouteTable) -> bool:
    """Capture records nothing else, but a file may come from anywhere."""
    try:
        return table.find(record.method, record.path).route.kind == "inference"
    except KeyError:
        return False
