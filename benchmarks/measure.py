"""Takes the samples: rounds of launches, each in a new order."""

import random
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from benchmarks import commands, in_process, load, tables
from benchmarks.errors import VoidRun
from benchmarks.grpc_wire import GrpcCall
from benchmarks.machine import Cores, StealMeter, pinned, proportional_mib
from benchmarks.overload import overload
from benchmarks.paths import SCRATCH
from benchmarks.plan import LIMIT, Case, Launch, Measure
from benchmarks.process import Server, running
from benchmarks.samples import Sample
from benchmarks.wire import GRPC_PORT, HOST, Format, HttpCall, http_call
from benchmarks.workloads import MINILM, TABLES, Workload

_BODY = SCRATCH / "body"
_WARM_UP_SECONDS = 0.3
_FEWEST_TURNS = 4  # A slow sample lasts until each caller could have had this many answers.
# Only MiniLM's limit is a target. The others are far out of reach, and need no precision.
_ROUGH_LIMIT_SECONDS = 0.3
_LOG_LINES = 15

# Figures by metric, and the steal while they were taken.
_Reading = tuple[dict[str, float], float]


@dataclass(frozen=True)
class Bench:
    modelet: Path
    cores: Cores
    duration_scale: float

    def run(self, launches: Sequence[Launch], *, rounds: int) -> Iterator[Sample]:
        with pinned(self.cores.load):
            # An untimed start compiles a server's byte code, and reads its files into the cache.
            for launch in {launch.server: launch for launch in reversed(launches)}.values():
                list(self._readings(replace(launch, cases=())))
            for number in range(1, rounds + 1):
                for launch in random.sample(launches, len(launches)):
                    for figures, steal in self._readings(launch):
                        for metric, value in figures.items():
                            setting = launch.setting.name
                            yield Sample(metric, launch.server, setting, number, value, steal)

    def _readings(self, launch: Launch) -> Iterator[_Reading]:
        if launch.server == LIMIT:
            yield from (self._limit(case, launch.setting.batch) for case in launch.cases)
            return
        shutil.rmtree(SCRATCH, ignore_errors=True)
        SCRATCH.mkdir(parents=True)
        log = SCRATCH / "server.log"
        try:
            yield from self._serve(launch, log)
        except VoidRun as error:
            which = " ".join(filter(None, [launch.server, launch.setting.name]))
            tail = "\n".join(log.read_text(errors="replace").splitlines()[-_LOG_LINES:])
            raise VoidRun(
                f"{which} on {launch.workload.name}: {error}\nThe end of {log}:\n{tail}"
            ) from error

    def _limit(self, case: Case, batch: int) -> _Reading:
        seconds = case.seconds if case.workload is MINILM else _ROUGH_LIMIT_SECONDS
        steal = StealMeter(self.cores)
        with pinned(self.cores.server):
            rate = in_process.rows_per_second(
                case.workload, batch=batch, seconds=seconds * self.duration_scale
            )
        return {case.name: rate}, steal.read()

    def _serve(self, launch: Launch, log: Path) -> Iterator[_Reading]:
        command = commands.prepare(launch, SCRATCH, modelet=self.modelet)
        cores = [self.cores.server, self.cores.load][: launch.cores]
        first_call, steal = _call(launch.workload, Format.JSON, 1), StealMeter(self.cores)
        with running(command, cores=cores, log=log) as server:
            seconds = server.await_answer(first_call)
            start = {"start-seconds": seconds, "start-mib": proportional_mib(server.process.pid)}
            peak = 0.0
            for case in launch.cases:
                is_bare = launch.server == "mosec" and case.form is Format.BINARY
                call = _call(case.workload, Format.BARE if is_bare else case.form, case.rows)
                if case.measure is Measure.START:
                    yield start, steal.read()
                elif case.measure is Measure.OVERLOAD:
                    yield self._overload(case, call, server, peak=peak)
                else:
                    value, stolen = self._closed_loop(case, call, server)
                    peak = value
                    yield {case.name: value}, stolen

    def _closed_loop(
        self, case: Case, call: HttpCall | GrpcCall, server: Server
    ) -> tuple[float, float]:
        """The case's figure, and the steal."""
        _BODY.write_bytes(call.body)
        _apply_load(case, call, reply_size=call.check(), seconds=_WARM_UP_SECONDS)
        call.check()  # This waits behind the requests that the load abandoned.

        began = time.perf_counter()
        reply_size = call.check()
        seconds = case.seconds * self.duration_scale
        if case.is_slow:
            one_turn = (time.perf_counter() - began) * case.callers
            seconds = max(seconds, one_turn * _FEWEST_TURNS)

        meter = StealMeter(self.cores)
        result = _apply_load(case, call, reply_size=reply_size, seconds=seconds)
        steal = meter.read()
        call.check()
        if case.measure is Measure.MEMORY:
            return proportional_mib(server.process.pid), steal
        if not isinstance(result, load.WrkReport):
            return result, steal
        rate = result.rate(case.callers)
        return result.median_ms if case.measure is Measure.LATENCY else rate, steal

    def _overload(
        self, case: Case, call: HttpCall | GrpcCall, server: Server, *, peak: float
    ) -> _Reading:
        assert isinstance(call, HttpCall)
        steal, seconds = StealMeter(self.cores), case.seconds * self.duration_scale
        figures = overload(call, peak=peak, seconds=seconds, pid=server.process.pid)
        return {f"{case.name}-{name}": value for name, value in figures.items()}, steal.read()


def _apply_load(
    case: Case, call: HttpCall | GrpcCall, *, reply_size: int, seconds: float
) -> load.WrkReport | float:
    if isinstance(call, GrpcCall):
        url = f"http://{HOST}:{GRPC_PORT}{call.path}"
        return load.h2load(url, _BODY, streams=case.callers, seconds=seconds, reply_size=reply_size)
    url = f"http://{HOST}:{call.port}{call.path}"
    return load.wrk(
        url, call.headers, _BODY, connections=case.callers, seconds=seconds, timed=case.is_slow
    )


@cache
def _call(workload: Workload, form: Format, rows: int) -> HttpCall | GrpcCall:
    if workload in TABLES:
        return tables.call(workload)
    x = workload.input(rows)
    expected = in_process.answer(workload, x)
    if form is Format.GRPC:
        return GrpcCall(x, datatype=workload.datatype, expected=expected)
    return http_call(form, x, datatype=workload.datatype, expected=expected)
