"""Requests that crash or hang a worker process, and kills from outside. Others must not notice."""

import os
import platform
import random
import signal
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import islice

from benchmarks.machine import process_tree
from tests.soak import echo, inference, model
from tests.soak.caller import TIMEOUT, VERSION, refusal
from tests.soak.judge import require
from tests.support.waiting import eventually

_COMPANY = 8
_RAN_TOO_LONG = "did not finish within"


class Troubles:
    """Each lane brings one trouble at a time, and the lanes run side by side."""

    def __init__(self, server_pid, folder, judge, tally):
        self._server_pid, self._judge, self._tally = server_pid, judge, tally
        self._pid_file = folder / "waiting.pid"

    def lanes(self, *, is_brief):
        python = [
            self.python_exits,
            self.python_segfaults,
            self.python_waits,
            self.python_holds_gil,
        ]
        if not is_brief:  # It keeps a core busy for the whole time limit.
            python.append(self.model_loops_before_others)
        lanes = [python, [self.model_loops], [self.worker_is_killed] * 2]
        if platform.machine() == "x86_64":  # Other processors do not trap on the division.
            lanes.append([self.model_crashes_over_http, self.model_crashes_over_grpc])
        self._tally.expect(*(_name(trouble) for lane in lanes for trouble in lane))
        return lanes

    def cause(self, connect, stop, *, lane, rest):
        """Until `stop`, with about `rest` seconds between rounds."""
        while True:
            for trouble in random.sample(lane, len(lane)):
                if stop.is_set():
                    return
                # The server holds back an address that keeps crashing it, so each has its own.
                with closing(connect(trouble.__name__)) as caller:  # noqa: SIM117
                    with self._tally.trying(_name(trouble)):
                        trouble(caller)
            stop.wait(rest * random.uniform(0.5, 1.5))

    def model_crashes_over_http(self, caller):
        request = inference.binary_request(model.crashing_rows())
        with self._company(caller) as send_some:
            send_some()
            _require_crash("signal 8", caller.http, inference.INFER, *request)

    def model_crashes_over_grpc(self, caller):
        """It has good requests on both sides, so that it joins their batch."""
        request = inference.infer_request(model.crashing_rows())
        send = caller.channel.unary_unary(inference.GRPC_INFER).future
        with self._company(caller) as send_some:
            send_some()
            call = send(request, timeout=TIMEOUT, metadata=caller.metadata)
            send_some()
            _require_crash("signal 8", call.result)

    def model_loops(self, caller):
        # During a restart, its second may be up before it has begun.
        _until(lambda: _RAN_TOO_LONG in refusal(504, echo.loop_for_ever, caller, echo.HASTY))

    def model_loops_before_others(self, caller):
        refusal(504, echo.loop_for_ever, caller, echo.NAME)

    def python_exits(self, caller):
        _require_crash("exited with status 3", echo.misbehave, caller, "exit")

    def python_segfaults(self, caller):
        _require_crash("signal 11", echo.misbehave, caller, "segfault")

    def python_waits(self, caller):
        def waiting_process():
            self._pid_file.write_text("")
            refusal(504, echo.misbehave, caller, "wait", echo.HASTY, pid_file=str(self._pid_file))
            return self._pid_file.read_text()

        pid = int(_until(waiting_process))
        eventually(lambda: pid not in self._workers())

    def python_holds_gil(self, caller):
        _require_crash("held Python's GIL", echo.misbehave, caller, "hold the GIL")

    def worker_is_killed(self, _):
        time.sleep(random.uniform(0, 2))
        _until(self._kill_a_worker)

    @contextmanager
    def _company(self, caller):
        """Gives a function that sends some good requests, whose answers are judged at the end."""
        send, newest = caller.channel.unary_unary(inference.GRPC_INFER), self._judge.newest
        rows, calls = [model.unique_rows(2) for _ in range(2 * _COMPANY)], []
        requests = map(partial(send.future, timeout=TIMEOUT), [*map(inference.infer_request, rows)])
        caller.grpc("/grpc.health.v1.Health/Check", b"")  # So that it is connected.
        yield lambda: calls.extend(islice(requests, _COMPANY))
        for x, call in zip(rows, calls, strict=False):
            version = dict(call.trailing_metadata()).get(VERSION)
            self._judge.answer(x, *inference.infer_reply(call.result(), version), at_least=newest)

    def _workers(self):
        return process_tree(self._server_pid)[1:]

    def _kill_a_worker(self):
        with suppress(IndexError, ProcessLookupError):
            handle = os.pidfd_open(pid := random.choice(self._workers()))
            try:
                if pid in self._workers():  # Or the id may have passed to another's process.
                    signal.pidfd_send_signal(handle, signal.SIGKILL)
                    return True
            finally:
                os.close(handle)
        return False


def _name(trouble):
    return trouble.__name__.replace("_", " ")


def _require_crash(cause, send, *arguments):
    said = refusal(500, send, *arguments)
    require(cause in said, f"The error does not say {cause!r}: {said}")


def _until(attempt):
    """Unlike `eventually`, it lets a fault through."""
    deadline = time.monotonic() + TIMEOUT
    while not (outcome := attempt()):
        require(time.monotonic() < deadline, f"It could not be brought about in {TIMEOUT} s.")
    return outcome
