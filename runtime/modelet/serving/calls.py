"""`call`: users' Python has another model of the service answer items, through that model's queue.

Why no call waits for ever: a full queue refuses at once; an adapter holds nothing while it waits;
and a Python model, which does hold its worker, may not wait for one that is waiting for it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from copy import copy
from time import perf_counter
from typing import TYPE_CHECKING

from modelet.budget import current_account
from modelet.errors import (
    BadRow,
    InferenceFailed,
    InvalidRequest,
    NotFound,
    RequestError,
    RunTimeout,
    WorkerCrashed,
    listed,
    quoted,
)
from modelet.timeline import MAX_SPANS, Outcome, StepSpan, Timeline, current_timeline
from modelet.workers.asks import Ask, Items, Results, on_ask

if TYPE_CHECKING:
    from modelet.serving.model import ServedModel

Find = Callable[[str], "ServedModel"]

MAX_DEPTH = 8
# Any other error keeps its kind, and so its status.
_KINDS = {BadRow: InvalidRequest, NotFound: InferenceFailed, WorkerCrashed: InferenceFailed}

_chain = ContextVar[tuple["ServedModel", ...]]("chain", default=())


class Peers:
    """The models that one version may call. The manager and the gate fill it in."""

    find: Find
    load: Find
    """As `find`, for a self-test. It blocks, and loads a model whose turn has not come yet."""
    send: Callable[["ServedModel", Items], Awaitable[Results]]

    def __init__(self) -> None:
        self.waits_for: list[ServedModel] = []
        """The Python models that its calls are at, if it is a Python model."""
        self._twins: dict[str, ServedModel] | None = None
        """In a self-test, the models that it has called. All of those share this."""
        self._loading = asyncio.Lock()
        """They share this too, as a self-test may send several requests at once."""

    def for_self_test(self) -> "Peers":
        twin = copy(self)
        twin.waits_for, twin._twins, twin._loading = [], {}, asyncio.Lock()
        return twin

    async def lease(self, name: str, own: "ServedModel") -> "ServedModel":
        """A model's own name means the same version."""
        if name == own.name:
            own.leases.count += 1  # Its request holds it, even if it has been retired since.
            return own
        if (twins := self._twins) is None:
            while not (model := self.find(name)).leases.acquire():
                continue
            return model
        twins[own.name] = own
        async with self._loading:
            if name not in twins:
                found = await asyncio.to_thread(Context().run, self.load, name)
                twins[name] = found.for_self_test()
                twins[name].peers._twins, twins[name].peers._loading = twins, self._loading
        twins[name].leases.acquire()
        return twins[name]


class _Calls:
    """Those that one request makes from one model. Its batch has a context of its own."""

    def __init__(self, model: "ServedModel") -> None:
        self.unanswered = ""
        self._model = model
        self._context = copy_context()

    async def answer(self, ask: Ask) -> Results:
        context = self._context.copy()
        context.run(current_account.set, current_account.get())
        self.unanswered = ask.name
        try:
            results = await asyncio.create_task(self._call(ask), context=context)
        except RequestError as error:
            self.unanswered = ""
            kind = _KINDS.get(type(error), type(error))
            raise kind(f"Model {self._model.name!r} called {quoted(ask.name)}: {error}") from None
        self.unanswered = ""
        return results

    async def _call(self, ask: Ask) -> Results:
        _chain.set(chain := (*_chain.get(), self._model))
        if len(chain) > MAX_DEPTH:
            raise InferenceFailed(f"Calls may go only {MAX_DEPTH} deep. Look for a circle.")
        request = current_timeline.get() or Timeline(0, None)  # Its stages are of its own model.
        own = Timeline(perf_counter(), request.request_id, lambda: request.caller())
        own.steps = request.steps
        current_timeline.set(own)
        peers = self._model.peers
        model = await peers.lease(ask.name, self._model)
        try:
            with _traced(model, own), _waiting_for(model, chain):
                model.require_room()
                return await peers.send(model, ask.items)
        finally:
            model.leases.release()


@contextmanager
def may_call(model: "ServedModel") -> Iterator[None]:
    """Around all that a request does in the model's Python."""
    calls = _Calls(model)
    token = on_ask.set(calls.answer)
    try:
        yield
    except RunTimeout as error:
        if calls.unanswered:
            error.args = (f"{error} It was waiting for model {quoted(calls.unanswered)}.",)
        raise
    finally:
        on_ask.reset(token)


@contextmanager
def _traced(model: "ServedModel", call: Timeline) -> Iterator[None]:
    outcome: Outcome = "cancelled"
    try:
        yield
        outcome = "answered"
    except Exception:
        outcome = "failed"
        raise
    finally:
        if call.steps is not None and len(call.steps) < MAX_SPANS:
            moments = call.arrived, 0, perf_counter()
            call.steps.append(StepSpan("", "", model.name, model.version, outcome, *moments))


@contextmanager
def _waiting_for(model: "ServedModel", chain: tuple["ServedModel", ...]) -> Iterator[None]:
    holder = next((each for each in reversed(chain) if each.takes_items), None)
    if not (holder and model.takes_items):
        yield
        return
    if circle := _path(model, holder):
        raise InferenceFailed(
            f"That closes a circle of Python models that wait for each other: {listed(circle)}. "
            "An instance takes one call at a time, so make calls in one direction only."
        )
    holder.peers.waits_for.append(model)
    try:
        yield
    finally:
        holder.peers.waits_for.remove(model)


def _path(start: "ServedModel", end: "ServedModel") -> list[str] | None:
    """The names of Python models, each of which waits for the next."""
    paths = {start: [start.name]}
    pending = [start]
    for model in pending:
        for each in set(model.peers.waits_for) - paths.keys():
            paths[each] = [*paths[model], each.name]
            pending.append(each)
    return paths.get(end)
