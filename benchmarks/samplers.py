"""The ways to take one sample of one server."""

import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from pathlib import Path

from benchmarks import commands, in_process, load, tables
from benchmarks.errors import VoidRun
from benchmarks.grpc_wire import GrpcCall, grpc_call
from benchmarks.machine import Cores, cpu_seconds, pinned, proportional_mib
from benchmarks.overload import overload
from benchmarks.plan import LIMIT, Case, Launch, Measure
from benchmarks.process import Server, running
from benchmarks.samples import Sampler
from benchmarks.wire import HOST, HTTP_PORT, TIMEOUT_SECONDS, Format, HttpCall, http_call
from benchmarks.workloads import MINILM, TABLES, Workload

# A turn is an answer to each caller. With few turns, the ones that the start and the end of a
# sample cut short would matter, so each reply is timed.
_FEWEST_TURNS, _TURNS_TO_COUNT = 4, 150
_PORTS = count(HTTP_PORT, 3)


@dataclass
class Stage:
    """One comparison's servers. They stay up, and each is paused except in its own turn."""

    modelet: Path
    cores: Cores
    folder: Path
    stack: ExitStack
    _kept: dict[Launch, tuple[Server, int]] = field(default_factory=dict)
    _peaks: dict[Launch, "_ClosedLoop"] = field(default_factory=dict)

    def sampler(self, launch: Launch, case: Case) -> Sampler:
        if launch.server == LIMIT:
            return partial(self._limit, launch)
        if case.measure in (Measure.START, Measure.MEMORY):
            return partial(self._afresh, launch, case)
        if launch not in self._kept:
            server, port, _ = self.stack.enter_context(self._started(launch))
            self._kept[launch] = server, port
        loop = self._closed_loop(launch, case, *self._kept[launch])
        peak = self._peaks.setdefault(launch, loop)  # That of the server's first case.
        return partial(_overload, peak, []) if case.measure is Measure.OVERLOAD else loop

    @contextmanager
    def _started(self, launch: Launch) -> Iterator[tuple[Server, int, float]]:
        """The server, its first port, and the seconds until it answered."""
        port = next(_PORTS)
        folder = self.folder / f"{launch.server}-{port}"
        folder.mkdir(parents=True)
        command = commands.prepare(launch, folder, modelet=self.modelet, port=port)
        call = replace(_call(launch.workload, Format.JSON, 1), port=port)
        cores = [self.cores.server, self.cores.load][: launch.cores]
        with running(command, cores=cores, log=folder / "server.log") as server:
            seconds = server.await_answer(call)
            server.pause()
            yield server, port, seconds

    def _closed_loop(self, launch: Launch, case: Case, server: Server, port: int) -> "_ClosedLoop":
        form = case.form
        if launch.server == "mosec" and form is Format.BINARY:
            form = Format.BARE
        call = replace(_call(launch.workload, form, case.rows), port=port + (form is Format.GRPC))
        body = self.folder / f"{case.name}-{form.name}"
        body.write_bytes(call.body)
        return _ClosedLoop(server, call, body, case.connections or launch.workload.connections)

    def _afresh(self, launch: Launch, case: Case, seconds: float) -> dict[str, float]:
        """With no other server up, as that would take a share of the pages that both map."""
        with self._started(launch) as (server, port, took):
            if case.measure is Measure.START:
                return {"": took, "-mib": proportional_mib(server.process.pid)}
            self._closed_loop(launch, case, server, port)(seconds)
            return {"": proportional_mib(server.process.pid)}

    def _limit(self, launch: Launch, seconds: float) -> dict[str, float]:
        # Only MiniLM's is within a server's reach. The others need no precision.
        seconds /= 1 if launch.workload is MINILM else 8
        with pinned(self.cores.server):
            return {"": in_process.rows_per_second(launch.workload, launch.setting.batch, seconds)}


@dataclass
class _ClosedLoop:
    server: Server
    call: HttpCall | GrpcCall
    body: Path
    callers: int
    rate: float = 0  # In the last sample.

    def __call__(self, seconds: float) -> dict[str, float]:
        if self.rate:
            seconds = max(seconds, _FEWEST_TURNS * self.callers / self.rate)
        with self.server.resumed():
            while not (figures := self._sample(seconds)):
                if (seconds := 2 * seconds) > TIMEOUT_SECONDS:
                    raise VoidRun("Too few requests were answered under load.")
        return figures

    def _sample(self, seconds: float) -> dict[str, float] | None:
        """None if it was too short to give a rate."""
        pid, url = self.server.process.pid, f"http://{HOST}:{self.call.port}{self.call.path}"
        size = self.call.check() if isinstance(self.call, GrpcCall) else 0
        server_before, load_before = cpu_seconds(pid), _load_seconds()
        if isinstance(self.call, GrpcCall):
            rate = load.h2load(
                url, self.body, streams=self.callers, seconds=seconds, reply_size=size
            )
            report = load.WrkReport(round(rate * seconds), seconds, 0, [])
        else:
            timed = self.rate * seconds < _TURNS_TO_COUNT * self.callers
            report = load.wrk(
                url,
                self.call.headers,
                self.body,
                connections=self.callers,
                seconds=seconds,
                timed=timed,
            )
        server_busy = (cpu_seconds(pid) - server_before) / report.seconds
        load_busy = (_load_seconds() - load_before) / report.seconds
        self.call.check()  # It also waits behind the requests that the load abandoned.
        if report.replies < 2 * self.callers:
            return None
        self.rate = report.rate(self.callers)
        own = report.median_ms if self.callers == 1 else self.rate
        return {"": own, "-cpu": 1e6 * server_busy / self.rate, "-load": load_busy}


def _overload(peak: _ClosedLoop, memory: list[float], seconds: float) -> dict[str, float]:
    """On the server whose peak was just measured. `memory` gathers its size in each sample."""
    assert isinstance(peak.call, HttpCall)
    rate = peak.rate or peak(seconds)[""]
    with peak.server.resumed():
        figures = overload(peak.call, peak=rate, seconds=seconds, pid=peak.server.process.pid)
        peak.call.check()
    memory.append(figures["-mib"])
    return figures | {"-growth": memory[-1] / memory[0]}


def _load_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@cache
def _call(workload: Workload, form: Format, rows: int) -> HttpCall | GrpcCall:
    if workload in TABLES:
        return tables.call(workload)
    x = workload.input(rows)
    expected = in_process.answer(workload, x)
    if form is Format.GRPC:
        return grpc_call(x, datatype=workload.datatype, expected=expected)
    return http_call(form, x, datatype=workload.datatype, expected=expected)
