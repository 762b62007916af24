"""One worker process, as the server sees it, from its start to its exit."""

import asyncio
import itertools
import math
import os
import signal
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import replace
from pathlib import Path
from shutil import rmtree
from subprocess import TimeoutExpired
from tempfile import gettempdir
from time import monotonic
from typing import Any

from modelet.budget import PREPAID_REPLY_BYTES, current_account
from modelet.errors import RequestError, WorkerLost, WorkerUnavailable
from modelet.offload import reserve
from modelet.paths import scratch_prefix
from modelet.shared_memory import SHARED_MEMORY
from modelet.timeline import waiting_for_worker
from modelet.workers import asks, exits
from modelet.workers.admission import Admission, Call
from modelet.workers.channel import COMMAND, Channel, Command
from modelet.workers.codec import Message, decode_reply, encode_call
from modelet.workers.environment import Environment
from modelet.workers.exits import Exit
from modelet.workers.forked import FIRST_WORKER
from modelet.workers.launch import spawn
from modelet.workers.loans import Lender
from modelet.workers.stalls import Stalls

_TICK_SECONDS = 0.1
# The longest that the event loop stands still for a call that was expected to be quick.
_HOLD_SECONDS = 0.001
# How long a run gets to stop once it is interrupted, and a process to exit once it has hung up.
_GRACE_SECONDS = 1
# A channel holds a thread and some megabytes, which a burst of calls should not leave behind.
_IDLE_SECONDS = 5
# A message of this size is copied on a thread, as it would hold up the event loop.
BULKY_BYTES = 2**22

# Told, on the caller's event loop, if a call that was cancelled goes on to crash its process.
on_late_crash = ContextVar[Callable[[WorkerLost], object] | None]("on_late_crash", default=None)


def event() -> "Future[Any]":
    """A future that any thread's event loop can wait for, and that none of them can cancel."""
    future = Future[Any]()
    future.set_running_or_notify_cancel()
    return future


class WorkerProcess:
    def __init__(
        self,
        admission: Admission,
        stalls: Stalls,
        environment: Environment,
        *,
        on_exit: Callable[["WorkerProcess", Exit], None],
    ) -> None:
        """Raises OSError."""
        self.admission = admission
        self.is_alive = True
        self.ended: Future[Exit] = event()
        self._stalls = stalls
        self._on_exit = on_exit
        self._killed_for: Exit | None = None
        self._idle: deque[tuple[Channel, float]] = deque()
        """Each with when it was last used, oldest first."""
        self._numbers = itertools.count(1)
        launched, self.head_start_seconds = FIRST_WORKER.take(environment) or (
            spawn(environment),
            0.0,
        )
        self._child, self._control, self._ours = launched
        self._control.settimeout(_TICK_SECONDS)
        self.pid = self._child.pid
        self.lender = Lender(self._control)
        threading.Thread(target=self._watch, name="worker-watch", daemon=True).start()

    async def call(
        self, call: Call, message: Message, *, is_bulky: bool = False, lingers: bool = False
    ) -> Any:
        """Raises what the worker raised, or WorkerLost.

        Cancelling this interrupts the run, and kills the process if it goes on past its time limit.
        If `lingers`, the cancellation takes effect only once the run has ended.
        """
        channel: Channel | None = None
        is_abandoned = is_answered = False
        held = (account := current_account.get()).bytes
        try:
            while True:
                if turn := self.admission.enter(call):
                    with waiting_for_worker():
                        await asyncio.wrap_future(turn)
                if not call.started:
                    raise EOFError
                channel, is_answered = channel or self._take_channel(), False
                if is_bulky:  # Shielded, so that there is always a reply to wait for.
                    await asyncio.shield(asyncio.to_thread(_send_if_open, channel, message))
                else:
                    channel.send(encode_call(message))
                is_ready = call.is_quick and channel.wait(_HOLD_SECONDS)
                if not is_ready or (size := channel.read_header()) is None:
                    size = await _read_header(channel)
                is_answered = True
                if size > PREPAID_REPLY_BYTES:  # If it is refused, the reply goes with its channel.
                    await reserve(size)
                if size < BULKY_BYTES:
                    reply = _receive(channel)
                else:
                    reply = await asyncio.to_thread(_receive, channel)
                if type(reply) is not asks.Ask:
                    break
                self.admission.leave(call)
                call = replace(call, started=0, resumes=True)
                message, is_bulky = (0, "", (await self._answer(reply),)), True
                account.give_back(account.bytes - held)
            self._idle.append((channel, monotonic()))
            channel = None
        except (EOFError, OSError) as error:
            if self.is_alive and not isinstance(error, EOFError | ConnectionError):
                raise WorkerUnavailable(f"Cannot reach the worker process: {error}.") from error
            raise await self._loss(call) from None
        except asyncio.CancelledError:
            if channel:
                is_abandoned, stopped = True, event()
                arguments = (call, channel, is_answered, stopped, _late_crash_reporter())
                threading.Thread(target=self._abandon, args=arguments, daemon=True).start()
                if lingers:
                    await asyncio.wrap_future(stopped)
            raise
        finally:
            if not is_abandoned:
                if channel:
                    channel.close()
                self.admission.leave(call)
            if not self.is_alive:
                self._close_idle()
        if isinstance(reply, Exception):
            try:
                raise reply
            finally:
                del reply  # Its traceback holds this frame.
        return reply

    def kill(self, why: Exit) -> None:
        self._killed_for = self._killed_for or why
        self.is_alive = False
        self.admission.close()
        if self._child.returncode is None:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def _take_channel(self) -> Channel:
        try:
            return self._idle.pop()[0]
        except IndexError:
            return Channel.open(self._control, next(self._numbers))

    async def _answer(self, ask: asks.Ask) -> asks.Results | RequestError:
        outcome = await asks.answer(ask)
        if isinstance(outcome, RequestError) and not self.is_alive:
            raise outcome  # The called model may have crashed this process, and would again.
        return outcome

    async def _loss(self, call: Call) -> WorkerLost:
        self.admission.close()  # Or the next call would enter, and take the blame.
        ran_for = monotonic() - call.started if call.started else 0 if call.resumes else None
        ended = asyncio.wrap_future(self.ended)
        with waiting_for_worker():
            try:
                await asyncio.wait([ended], timeout=2 * _GRACE_SECONDS)
                if self.is_alive:
                    self.kill(exits.GARBLED)
                why = await ended
            finally:
                ended.cancel()
        return self._as_loss(call, why, ran_for)

    def _as_loss(self, call: Call, why: Exit, ran_for: float | None) -> WorkerLost:
        is_culprit = why.has_culprit and self.admission.alone is call
        is_fault = why.reason == "crashed"
        loss = WorkerLost(
            why.description, ran_for=ran_for, is_culprit=is_culprit, is_fault=is_fault
        )
        loss.restart_seconds = call.restart_seconds
        return loss

    def _abandon(
        self,
        call: Call,
        channel: Channel,
        is_answered: bool,
        done: Future[None],
        report: Callable[[WorkerLost], None],
    ) -> None:
        """A caller that hangs up early costs no process. The channel is not used again."""
        if not is_answered:
            with suppress(OSError):
                self._control.send(COMMAND.pack(Command.INTERRUPT, channel.number))
            left = min(call.started + call.time_limit - monotonic(), 10**6)
            if not channel.wait(max(0, left) + _GRACE_SECONDS):
                self.kill(exits.TIMED_OUT)
            elif channel.has_ended():
                self.admission.close()
                if not wait([self.ended], 2 * _GRACE_SECONDS).done and self.is_alive:
                    self.kill(exits.GARBLED)
                loss = self._as_loss(call, self.ended.result(), monotonic() - call.started)
                if loss.is_culprit:
                    report(loss)
        channel.close()
        self.admission.leave(call)
        done.set_result(None)

    def _watch(self) -> None:
        # The count of a moment ago, as the kernel's is for the whole machine.
        oom_kills, counted_at = deque([exits.oom_kills()], maxlen=3), monotonic()
        pinged_at = stalled_for = 0.0
        with suppress(OSError):
            while self._child.poll() is None:
                try:
                    if not self._control.recv(1):
                        break
                    self._stalls.note_answer(monotonic() - pinged_at, self.admission.running)
                    pinged_at = stalled_for = 0
                    self.admission.pass_slow_call()
                    continue
                except TimeoutError:
                    now = monotonic()
                if now - counted_at > 1:
                    oom_kills.append(exits.oom_kills())
                    counted_at = now
                    self._close_idle(unused_since=now - _IDLE_SECONDS, keep=1)
                    SHARED_MEMORY.drop_idle(unused_since=now - _IDLE_SECONDS)
                    self.lender.recall()
                if self.admission.demand < 2:
                    pinged_at = pinged_at and now
                elif not pinged_at:
                    self._control.send(COMMAND.pack(Command.PING, 0))
                    pinged_at = now
                elif (stalled_for := now - pinged_at) > self._stalls.allowed(self.admission):
                    self.kill(exits.STALLED)
        self._end(oom_kills[0], stalled_for)

    def _end(self, oom_kills_before: int, stalled_for: float) -> None:
        self.is_alive = False
        self.admission.close()
        try:
            status = self._child.wait(_GRACE_SECONDS)
        except TimeoutExpired:  # Freeing a large model takes a while, too.
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
            status = self._child.wait()
        why = self._killed_for or exits.exit_of(status, oom_kills_before=oom_kills_before)
        self._ours.close()
        with suppress(OSError):
            for folder in Path(gettempdir()).glob(f"{scratch_prefix(self.pid)}*"):
                rmtree(folder)
        self._close_idle()
        found_call = why is exits.STALLED and self.admission.alone is not None
        self._stalls.note_exit(stalled_for, self.admission, found_call=found_call)
        self._on_exit(self, why)
        self.ended.set_result(why)

    def _close_idle(self, *, unused_since: float = math.inf, keep: int = 0) -> None:
        with suppress(IndexError):
            while len(self._idle) > keep and self._idle[0][1] < unused_since:
                self._idle.popleft()[0].close()


def _late_crash_reporter() -> Callable[[WorkerLost], None]:
    """Lets another thread tell `on_late_crash`."""
    loop, listener = asyncio.get_running_loop(), on_late_crash.get()

    def report(loss: WorkerLost) -> None:
        if listener:
            with suppress(RuntimeError):  # The loop may have closed.
                loop.call_soon_threadsafe(listener, loss)

    return report


def _send_if_open(channel: Channel, message: Message) -> None:
    with suppress(BrokenPipeError, ConnectionResetError):  # Waiting for the reply shows that.
        channel.send(encode_call(message))


async def _read_header(channel: Channel) -> int:
    loop, descriptor = asyncio.get_running_loop(), channel.socket.fileno()
    while True:
        readable: asyncio.Future[None] = loop.create_future()
        loop.add_reader(descriptor, _set_once, readable)
        try:
            await readable
        finally:
            loop.remove_reader(descriptor)
        if (size := channel.read_header()) is not None:
            return size


def _set_once(readable: "asyncio.Future[None]") -> None:
    if not readable.done():
        readable.set_result(None)


def _receive(channel: Channel) -> Any:
    return decode_reply(channel.receive())
