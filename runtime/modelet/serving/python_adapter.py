"""A user's Python adapter, as the server calls it in its worker process."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from modelet.adapters.python import Caller, Finish, has_caller
from modelet.adapters.python_api import Context
from modelet.errors import WorkerCrashed
from modelet.serving.crashes import OFFENDERS
from modelet.spec.adapter import Adapter
from modelet.tensors import Tensor
from modelet.timeline import Timeline, current_timeline
from modelet.workers.process import on_late_crash
from modelet.workers.remote import Remote, retrying

_Result = TypeVar("_Result")

# In the server's copy of a context: the number of the worker's own, and the process that has it.
_KEPT = "kept"


class PythonAdapter:
    def __init__(self, remote: Remote, spec: Adapter, example_request: str | None) -> None:
        self.remote = remote
        self.example_request = example_request
        """The JSON that the class gives as its example."""
        self.reads = bool(spec.python or (spec.input and spec.input.python))
        self.writes = bool(spec.python or (spec.output and spec.output.python))
        self._numbers = itertools.count(1)
        self._unwanted: list[int] = []

    async def read(self, context: Context) -> Sequence[Tensor]:
        """If Python also writes, the worker keeps its context, whose state may hold anything."""

        async def attempt() -> Sequence[Tensor]:
            number = next(self._numbers) if self.writes else 0
            context.state[_KEPT] = (number, await self.remote.ready())
            tensors: Sequence[Tensor] = await self._call("read", number, _as_sent(context))
            return tensors

        return await self._in_turn(attempt)

    async def write(
        self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], context: Context, finish: Finish
    ) -> Any:
        """Raises ContextLost."""

        async def attempt() -> Any:
            if not self.reads:
                return await self._call("write", outputs, _as_sent(context), finish)
            number, process = context.state[_KEPT]
            if process is not await self.remote.ready():
                return await self._call(
                    "read_and_write", inputs, outputs, _as_sent(context), finish
                )
            return await self._call("write", outputs, number, finish)

        result = await self._in_turn(attempt)
        context.state.clear()
        return result

    def forget(self, contexts: Iterable[Context]) -> None:
        """Those that were read and never written go with the next call."""
        if self.reads and self.writes:
            self._unwanted += [each.state[_KEPT][0] for each in contexts if each.state]

    async def _in_turn(self, attempt: Callable[[], Awaitable[_Result]]) -> _Result:
        request = current_timeline.get() or Timeline(0, None)

        async def when_due() -> _Result:
            if OFFENDERS.recent:
                OFFENDERS.note_request(request.caller())
                while seconds := OFFENDERS.seconds_to_wait(request.caller()):  # noqa: ASYNC110
                    await asyncio.sleep(seconds)
            return await attempt()

        token = on_late_crash.set(lambda loss: OFFENDERS.note_crash(request.caller(), loss))
        try:
            return await retrying(when_due)
        except WorkerCrashed as crash:
            OFFENDERS.note_crash(request.caller(), crash)
            raise
        finally:
            on_late_crash.reset(token)

    async def _call(self, method: str, *arguments: object) -> Any:
        request = current_timeline.get() or Timeline(0, None)
        unwanted, self._unwanted = self._unwanted, []
        caller = Caller(request.request_id, is_real=has_caller.get())
        try:
            request.request_id, outcome = await self.remote.call(
                "answer", caller, unwanted, method, arguments, is_bulky=True
            )
        except BaseException:
            self._unwanted += unwanted
            raise
        if isinstance(outcome, Exception):
            try:
                raise outcome
            finally:
                del outcome  # Its traceback holds this frame.
        return outcome


def _as_sent(context: Context) -> Context:
    return replace(context, state={})
